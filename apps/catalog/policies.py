"""Which limits apply to whom: the policies, with boosts, and what groups and organizations take off them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from datetime import timedelta
from functools import cached_property
from typing import Any, Self

from django.db.models import FilteredRelation, IntegerField, Q, Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from apps.accounts.models import ADMIN_ROLES, Group, Organization, Role, User
from apps.catalog.models import RESTRICTABLE, AllowedRegistry, Boost, Policy, Restriction
from apps.catalog.models.restrictions import TIMES

PARK_AFTER = timedelta(minutes=15)
PARKED_TIMEOUT = timedelta(days=1)
BOOKED_HOURS = 72


@dataclass(frozen=True)
class Limits:
    """What applies to one person in one group. None is no limit."""

    max_concurrent_sessions: int | None = None
    max_gpu_milli: int | None = None
    max_cpu_millis: int | None = None
    max_memory_mib: int | None = None
    max_workspace_gib: int | None = None
    max_storage_gib: int | None = None
    max_group_storage_gib: int | None = None
    max_organization_storage_gib: int | None = None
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


_NAMES = [field.name for field in fields(Limits)]


@dataclass(frozen=True)
class Layer:
    """The limits that one level has set. Work has to pass every layer, and each counts only the work in its scope."""

    limits: Limits
    set_by: str = Role.SUPER_ADMIN
    who: str = "a super_admin"
    scope_id: str | None = None  # None is the whole site.
    scope_name: str = ""

    @property
    def where(self) -> str:
        return f" in {self.scope_name}" if self.scope_id else ""

    @property
    def way_to_more(self) -> str:
        return f"ask {self.who} to raise the limit"

    def covers(self, group: Group) -> bool:
        return self.scope_id in (None, group.pk, group.organization_id)

    def bound(self, name: str) -> int | None:
        """One of `RESTRICTABLE`, with a policy's default and its 0 for "never" read, so that less is stricter."""
        value: int | None = getattr(self.limits, name)
        if value is None and name == "max_booked_hours" and self.scope_id is None:
            return BOOKED_HOURS
        return (value or None) if name in TIMES else value


def strictest(layers: Sequence[Layer], name: str) -> Layer:
    """The one whose limit applies. Of equal ones it is the widest, since raising any other would not help."""
    bounded = [(bound, layer) for layer in reversed(layers) if (bound := layer.bound(name)) is not None]
    return min(bounded, key=lambda pair: pair[0])[1] if bounded else layers[-1]


class Rulebook:
    """Policies, restrictions and boosts, read once so that they can be asked about many people."""

    def __init__(self, policies: Iterable[Policy] = (), boosts: Iterable[Boost] = ()) -> None:
        self._policies = {
            p.user_id or p.group_id or p.organization_id or Policy.Scope.GLOBAL: Limits(
                *(getattr(p, name) for name in _NAMES)
            )
            for p in policies
        }
        self._restrictions: dict[tuple[str | None, str], tuple[Limits, str]] = {}  # With the organization's name.
        self._leads: set[tuple[str | None, str]] = set()  # Person and group, where the group has a restriction.
        self._boosts = defaultdict(list)
        for boost in boosts:
            self._boosts[boost.user_id].append(boost)
        self._layers: dict[tuple[str | None, str], list[Layer]] = {}
        self._merged: dict[tuple[str, str], Limits] = {}
        self._by_policies: dict[tuple[str | None, ...], Limits] = {}

    @classmethod
    def for_everyone(cls) -> Self:
        return cls(boosts=Boost.objects.active())._read(Q(), Q())

    @classmethod
    def for_one(cls, user: User, group: Group) -> Self:
        rules = cls(boosts=Boost.objects.active().filter(user=user))
        return rules._read(Q(user=user) | Q(scope=Policy.Scope.GLOBAL) | _over(group), _over(group))

    @classmethod
    def for_group(cls, group: Group) -> Self:
        return cls()._read(Q(scope=Policy.Scope.GLOBAL) | _over(group), _over(group))

    @cached_property
    def allowed_registries(self) -> list[str]:
        """Read when the first own image is asked about, since most starts have none."""
        return AllowedRegistry.objects.prefixes()

    def limits_for(self, user: User, group: Group) -> Limits:
        if (key := (user.pk, group.pk)) not in self._merged:
            self._merged[key] = _tightened(self.layers_for(user, group))
        return self._merged[key]

    def limits_of_group(self, group: Group) -> Limits:
        return _tightened(self.layers_for(None, group))

    def layers_for(self, user: User | None, group: Group) -> list[Layer]:
        """From the narrowest to the policies. Without a person, those of any member who has nothing of their own."""
        user_id = user.pk if user else None
        if (key := (user_id, group.pk)) not in self._layers:
            limits = self._merge([user_id, group.pk, group.organization_id, Policy.Scope.GLOBAL])
            for boost in self._boosts.get(user_id or "", ()):
                limits = _boosted(limits, boost)
            self._layers[key] = [*self._restrictions_over(group, is_lead=key in self._leads), Layer(limits)]
        return self._layers[key]

    def _restrictions_over(self, group: Group, *, is_lead: bool) -> Iterable[Layer]:
        """Leads could lift their own limits at any time, and need more than their class to prepare for it."""
        if not is_lead and (own := self._restrictions.get((group.pk, Role.GROUP_ADMIN))):
            yield Layer(own[0], Role.GROUP_ADMIN, f"the leads of {group}", group.pk, group.name)
        for scope_id in (group.pk, group.organization_id):
            if found := self._restrictions.get((scope_id, Role.ORG_ADMIN)):
                limits, organization = found
                who = f"the admins of {organization}" if organization else "a super_admin"
                yield Layer(limits, Role.ORG_ADMIN, who, scope_id, group.name if scope_id == group.pk else organization)

    def _read(self, policies: Q, restrictions: Q) -> Self:
        """Both tables in one query, since every admission waits for it. A restriction comes once for each lead."""
        current = Q(group__memberships__expires_at=None) | Q(group__memberships__expires_at__gt=timezone.now())
        leads = FilteredRelation("group__memberships", condition=current & Q(group__memberships__role=Role.GROUP_ADMIN))
        name = Coalesce("organization__name", "group__organization__name", Value(""))
        rows: Any = Policy.objects.filter(policies).values_list(
            "scope", "user", "group", "organization", Value(""), *_NAMES
        )
        others: Any = Restriction.objects.filter(restrictions).annotate(lead=leads)
        others = others.values_list("set_by", "lead__user", "group", "organization", name, *_RESTRICTION_COLUMNS)
        for kind, user_id, group_id, organization_id, organization, *values in rows.union(others, all=True):
            if kind not in ADMIN_ROLES:
                self._policies[user_id or group_id or organization_id or kind] = Limits(*values)
            else:
                self._restrictions[group_id or organization_id, kind] = Limits(*values), organization
                self._leads.update([(user_id, group_id)] if user_id else [])
        return self

    def _merge(self, subjects: list[str | None]) -> Limits:
        """Take each field from the narrowest policy that sets it."""
        applying = tuple(subject for subject in subjects if subject in self._policies)

        def narrowest(name: str) -> Any:
            values = (getattr(self._policies[subject], name) for subject in applying)
            return next((value for value in values if value is not None), None)

        if applying not in self._by_policies:  # Most people have the same few.
            self._by_policies[applying] = Limits(*map(narrowest, _NAMES))
        return self._by_policies[applying]


_RESTRICTION_COLUMNS = [name if name in RESTRICTABLE else Value(None, IntegerField()) for name in _NAMES]


def limits_for(user: User, group: Group) -> Limits:
    return Rulebook.for_one(user, group).limits_for(user, group)


def layers_for(user: User, group: Group) -> list[Layer]:
    return Rulebook.for_one(user, group).layers_for(user, group)


def layers_over(scope: Group | Organization) -> list[Layer]:
    """For a member who has no policy or boost. For an organization, in a group that has no limits of its own."""
    group = scope if isinstance(scope, Group) else Group(organization=scope)
    return Rulebook.for_group(group).layers_for(None, group)


def _over(group: Group) -> Q:
    return Q(group=group.pk) | Q(organization=group.organization_id) if group.organization_id else Q(group=group.pk)


def _tightened(layers: Sequence[Layer]) -> Limits:
    if len(layers) == 1:
        return layers[0].limits
    return replace(layers[-1].limits, **{name: getattr(strictest(layers, name).limits, name) for name in RESTRICTABLE})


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
