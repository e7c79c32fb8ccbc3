"""Making and cancelling bookings. Locks: the fleet, bookings, the sessions in the way, and last a wallet."""

from collections.abc import Sequence

from django.db import transaction
from django.utils import timezone

from apps.accounts import workplaces
from apps.accounts.models import User
from apps.accounts.services import personal_group
from apps.audit import services as audit
from apps.core import suspension
from apps.core.errors import Forbidden, Refusal
from apps.core.tasks import nudge
from apps.core.wording import listed
from apps.credits import services as credits
from apps.credits.models import Hold
from apps.fleet.services import inventory
from apps.notifications.services import notify
from apps.sessions.bookings import admission
from apps.sessions.bookings.models import Booking, BookingState
from apps.sessions.bookings.services import metering, warnings
from apps.sessions.capacity import Fleet
from apps.sessions.lessons.services import lessons


class BookingOver(Refusal):
    code = "wrong_state"


@transaction.atomic
def book(drafts: Sequence[Booking]) -> list[Booking]:
    """Save all of the drafts from `orders.draft_bookings`, or none, and tell the running work that has to make way."""
    suspension.refuse_if_suspended()
    inventory.lock_fleet()
    owner, group = drafts[0].owner, drafts[0].group
    if group._state.adding:  # A request beside this one may have made it since.
        group = workplaces.own_group(owner)
        for draft in drafts:
            draft.group = group
    admission.admit(drafts, Fleet.load())
    group, wallet = personal_group(owner) if group._state.adding else group, credits.wallet_of(owner)
    for draft in drafts:
        draft.group, draft.wallet = group, wallet
        audit.create(draft, actor=owner)
    if drafts[0].lesson_if_any:
        lessons.keep([draft.lesson for draft in drafts])
    warnings.review({node_id for draft in drafts for node_id in draft.node_ids}, is_newly_booked=True)
    holds = [Hold(reference=d.pk, wallet=wallet, group_id=group.pk, amount_micros=d.full_hold_micros) for d in drafts]
    credits.open_holds(holds, purpose=admission.HOLD_PURPOSE)
    if drafts[0].opens_at <= timezone.now():
        metering.open_up(drafts[0])
    return list(drafts)


def check_may_cancel(booking: Booking, actor: User) -> None:
    if actor.pk != booking.owner_id and not actor.administers(booking.group):
        raise Forbidden(f"Only its owner, or an admin of {booking.group}, can cancel a booking.")


@transaction.atomic
def cancel(booking: Booking, *, actor: User | None, following: bool = False, reason: str = "") -> None:
    """With `following`, the later weeks of its series too. Only its owner's own late cancellation costs anything."""
    if actor:
        check_may_cancel(booking, actor)
    suspension.refuse_if_suspended()
    inventory.lock_fleet()
    rows = Booking.objects.filter(pk=booking.pk)
    if following and booking.series:
        rows = Booking.objects.filter(series=booking.series, starts_at__gte=booking.starts_at)
    if not (standing := list(rows.upcoming().with_related().locked().order_by("starts_at"))):
        if (state := Booking.objects.get(pk=booking.pk).state) != BookingState.CANCELLED:
            raise BookingOver("This booking is over, so it cannot be cancelled.", state=state)
        return
    is_own_act = actor == booking.owner
    reason = reason or f"Cancelled by {'its owner' if is_own_act else actor or 'an operator'}."
    warnings.review({node_id for each in standing for node_id in each.node_ids}, without=standing)
    for each in standing:
        metering.count(each)
        if is_own_act:
            each.unused_time += each.cancellation_time(timezone.now())
        metering.end(each, BookingState.CANCELLED, reason, actor=actor)
    if not is_own_act:
        body = f"{reason} It was for {listed([each.slot for each in standing], 5)}. The time to come costs nothing."
        notify(booking.owner, f"The booking “{booking}” was cancelled", body, path=booking.get_absolute_url())
    nudge("place_queued")
