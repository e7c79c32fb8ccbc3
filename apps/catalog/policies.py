from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from datetime import timedelta
from functools import cached_property
from typing import Any, Self

from django.db.models import Q

from apps.accounts.models import Group, User
from apps.catalog.models import AllowedRegistry, Boost, Policy

PARK_AFTER = timedelta(minutes=15)
PARKED_TIMEOUT = timedelta(days=1)


@dataclass(frozen=True)
class Limits:
    """The policies that apply to one person in one group, merged. None is no limit."""

    max_concurrent_sessions: int | None = None
    max_gpu_milli: int | None = None
    max_cpu_millis: int | None = None
    max_memory_mib: int | None = None
    max_workspace_gib: int | None = None
    max_storage_gib: int | None = None
    max_group_storage_gib: int | None = None
    max_paused_seconds: int | None = None
    idle_timeout_seconds: int | None = None
    unused_gpu_timeout_seconds: int | None = None
    park_after_seconds: int | None = None
    parked_timeout_seconds: int | None = None
    max_keep_running_seconds: int | None = None
    max_runtime_seconds: int | None = None
    # `apps.sessions.bookings.terms` has the defaults for these.
    max_booked_hours: int | None = None
    max_group_booked_hours: int | None = None
    max_booked_gpus: int | None = None
    max_booking_days_ahead: int | None = None
    booking_notice_seconds: int | None = None
    unused_booking_percent: int | None = None
    no_show_seconds: int | None = None
    free_cancellation_seconds: int | None = None
    spill_over: bool | None = None
    move_off_faulty_devices: bool | None = None
    priority: int | None = None
    max_own_images: int | None = None  # Unlike the other limits, None allows none.

    @property
    def park_after(self) -> timedelta:
        """Zero is never, here and in `parked_timeout`. Unlike the other limits, these two have defaults."""
        return PARK_AFTER if self.park_after_seconds is None else timedelta(seconds=self.park_after_seconds)

    @property
    def parked_timeout(self) -> timedelta:
        seconds = self.parked_timeout_seconds
        return PARKED_TIMEOUT if seconds is None else timedelta(seconds=seconds)


class Rulebook:
    """Policies and boosts, read once so that they can be asked about many people."""

    def __init__(self, policies: Iterable[Policy], boosts: Iterable[Boost] = ()) -> None:
        self._policies = {p.user_id or p.group_id or p.organization_id or Policy.Scope.GLOBAL: p for p in policies}
        self._boosts = defaultdict(list)
        for boost in boosts:
            self._boosts[boost.user_id].append(boost)
        self._merged: dict[tuple[str, str], Limits] = {}
        self._by_policies: dict[tuple[str | None, ...], Limits] = {}

    @classmethod
    def for_everyone(cls) -> Self:
        return cls(Policy.objects.all(), Boost.objects.active())

    @classmethod
    def for_one(cls, user: User, group: Group) -> Self:
        return cls(Policy.objects.filter(Q(user=user) | _applying_to(group)), Boost.objects.active().filter(user=user))

    @classmethod
    def for_group(cls, group: Group) -> Self:
        return cls(Policy.objects.filter(_applying_to(group)))

    @cached_property
    def allowed_registries(self) -> list[str]:
        """Read when the first own image is asked about, since most starts have none."""
        return AllowedRegistry.objects.prefixes()

    def limits_for(self, user: User, group: Group) -> Limits:
        if (key := (user.pk, group.pk)) not in self._merged:
            limits = self._merge([user.pk, group.pk, group.organization_id, Policy.Scope.GLOBAL])
            for boost in self._boosts[user.pk]:
                limits = _boosted(limits, boost)
            self._merged[key] = limits
        return self._merged[key]

    def limits_of_group(self, group: Group) -> Limits:
        return self._merge([group.pk, group.organization_id, Policy.Scope.GLOBAL])

    def _merge(self, subjects: list[str | None]) -> Limits:
        """Take each field from the narrowest policy that sets it."""
        applying = tuple(subject for subject in subjects if subject in self._policies)

        def narrowest(name: str) -> Any:
            values = (getattr(self._policies[subject], name) for subject in applying)
            return next((value for value in values if value is not None), None)

        if applying not in self._by_policies:  # Most people have the same few.
            self._by_policies[applying] = Limits(**{field.name: narrowest(field.name) for field in fields(Limits)})
        return self._by_policies[applying]


def limits_for(user: User, group: Group) -> Limits:
    return Rulebook.for_one(user, group).limits_for(user, group)


def _applying_to(group: Group) -> Q:
    return (
        Q(group=group.pk)
        | Q(scope=Policy.Scope.ORGANIZATION, organization=group.organization_id)
        | Q(scope=Policy.Scope.GLOBAL)
    )


def _boosted(limits: Limits, boost: Boost) -> Limits:
    def raised(limit: int | None, extra: int) -> int | None:
        return None if limit is None else limit + extra

    return replace(
        limits,
        priority=(limits.priority or 0) + boost.extra_priority,
        max_concurrent_sessions=raised(limits.max_concurrent_sessions, boost.extra_sessions),
        max_gpu_milli=raised(limits.max_gpu_milli, boost.extra_gpu_milli),
        max_cpu_millis=raised(limits.max_cpu_millis, boost.extra_cpu_millis),
        max_memory_mib=raised(limits.max_memory_mib, boost.extra_memory_mib),
    )
