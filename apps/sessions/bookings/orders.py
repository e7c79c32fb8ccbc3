"""Turning what someone asks for into drafts of bookings, one for each week."""

from collections.abc import Collection
from datetime import date, datetime

from django.core.exceptions import ValidationError
from django.utils import timezone

from apps.accounts.models import Group, User
from apps.accounts.workplaces import default_group
from apps.catalog.models import Preset
from apps.core.limits import MAX_NAME_LENGTH
from apps.core.wording import listed
from apps.fleet.models import Cluster
from apps.sessions.bookings import times
from apps.sessions.bookings.models import Booking
from apps.sessions.bookings.terms import Terms
from apps.sessions.models import Session
from apps.sessions.orders import GpuOrder, NotOffered
from apps.sessions.pricing import Price


def draft_bookings(
    owner: User,
    *,
    gpu: GpuOrder,
    starts_at: datetime,
    ends_at: datetime,
    name: str = "",
    group: Group | None = None,
    is_shared: bool = False,
    seats: int = 1,
    preset: Preset | None = None,
    cluster: Cluster | None = None,
    session: Session | None = None,
    weeks: int = 1,
    skip: Collection[date] = (),
) -> list[Booking]:
    """Unsaved, in order, and without places. A time without an offset is on the clock of the group's organization."""
    if len(gpu.offerings) > 1:
        raise ValidationError(
            {"gpu": f"A booking is for one model. Name one of: {listed(list(map(str, gpu.offerings)))}."}
        )
    if session:
        _check_session(session, owner, group, seats)
        group, preset = session.group, preset or session.preset
    # An unsaved group stands for their own, which they are about to get.
    group, (offering,) = group or default_group(owner), gpu.offerings
    if (preset := preset or Preset.objects.enabled().first()) is None:
        raise NotOffered("The catalogue has no enabled preset. An admin has to add one.")
    now, terms = timezone.now().replace(microsecond=0), Terms.of(owner, group)
    slots = times.weekly(times.first_slot(starts_at, ends_at, group.zone, now), weeks, skip, group.zone)
    is_by_lead = is_shared and books_as_lead(owner, group)
    seat_milli = gpu.count * max(gpu.memory_milli, gpu.cores_milli)
    name = (
        name
        or str(session or (is_shared and group.name) or owner.name or owner.email.partition("@")[0])[:MAX_NAME_LENGTH]
    )
    drafts = [
        Booking(
            name=name,
            owner=owner,
            group=group,
            is_shared=is_shared,
            is_by_lead=is_by_lead,
            starts_at=(start := max(slot.starts_at, now)),
            ends_at=slot.ends_at,
            offering=offering,
            gpu_count=gpu.count,
            gpu_memory_milli=gpu.memory_milli,
            gpu_cores_milli=gpu.cores_milli,
            preset=preset,
            cpu_millis=preset.cpu_millis,
            memory_mib=preset.memory_mib,
            seats=seats,
            cluster=cluster,
            session=session,
            gpu_rate_micros=offering.hourly_rate_micros,
            unused_percent=terms.unused_percent,
            starting_micros=Price(offering.hourly_rate_micros, seat_milli, preset.hourly_rate_micros).hold_micros,
            free_cancellation_until=start - terms.free_cancellation,
            no_show_after=terms.no_show_after,
            metered_until=start,
            posted_until=start,
        )
        for slot in slots
    ]
    for draft in drafts if len(drafts) > 1 else []:
        draft.series = drafts[0].pk
    return drafts


def books_as_lead(user: User, group: Group) -> bool:
    """When they book for the whole group."""
    return not group.personal_for_id and user.administers(group)


def _check_session(session: Session, owner: User, group: Group | None, seats: int) -> None:
    if session.owner_id != owner.pk or session.is_ended:
        raise ValidationError({"session": "Name a session of your own that is not terminated."})
    if group and group.pk != session.group_id:
        raise ValidationError({"session": f"“{session}” is in {session.group}, not in that group."})
    if seats > 1:
        raise ValidationError({"session": "A booking for one session has one seat."})
