"""Starting students' sessions for them, under `rules.WHO_PAYS`. Locks: the fleet, an outcome, a session."""

import logging
import time
from collections.abc import Collection, Sequence
from datetime import datetime

from django.core.exceptions import ValidationError
from django.db import OperationalError, connection, transaction
from django.utils import timezone

from apps.accounts.models import Group, Membership, User
from apps.audit import services as audit
from apps.audit.models import AuditEntry
from apps.core import suspension
from apps.core.amounts import format_credits
from apps.core.errors import Refusal, describe
from apps.core.tasks import for_each, nudge
from apps.core.wording import format_moment
from apps.credits import holdings
from apps.credits.errors import InsufficientCredit
from apps.credits.services.wallets import peek
from apps.fleet.services import inventory
from apps.sessions.admission import QuotaInUse
from apps.sessions.lessons import audience
from apps.sessions.lessons.limits import STARTS_AHEAD, TIME_TO_COME
from apps.sessions.lessons.models import ClassStart, Lesson, OptOut, PlannedPause, Result, StartOutcome, students_of
from apps.sessions.models import Session
from apps.sessions.pricing import HOLD_WINDOW
from apps.sessions.services import timeline
from apps.sessions.session_templates.models import SessionTemplate
from apps.sessions.session_templates.services import opening
from apps.sessions.states import ACTIVE_STATES

logger = logging.getLogger(__name__)

TOO_LITTLE_CREDIT = "They have too little of the group's credit, and their own is never spent for them."
NOT_JOINED = "They have not yet accepted their invitation, or opened a template's link."
OPTED_OUT = "They have asked to start their sessions themselves."
NO_SEAT = "The booking has no seat left."
RUNS_ANOTHER = "They are running another GPU session in the group."
TERMINATED = "They have terminated their session. Opening the template's link brings it back, or starts afresh."
_TURN_FOR_OTHERS_SECONDS = 0.02
_QUOTA_IN_USE = "Their other sessions use up their limit."
_TOO_LATE = "gShare did not get to it in time."
_OUR_FAULT = "gShare failed to start it. The cause is in the server's log."


@transaction.atomic
def start(group: Group, template: SessionTemplate, students: Collection[str] | None, *, actor: User) -> ClassStart:
    actor.check_administers(group)
    suspension.refuse_if_suspended()
    if template.group_id != group.pk or template.owner_id:
        raise ValidationError({"template": f"Name a template of {group}."})
    order = ClassStart(group=group, template=template, actor=actor, come_by=timezone.now() + TIME_TO_COME)
    return _begin(order, audience.chosen(group, students))


def begin_due_lessons() -> None:
    now, lessons = timezone.now(), Lesson.objects.upcoming().filter(starts_sessions=True, start=None)
    due = lessons.filter(booking__starts_at__range=(now - TIME_TO_COME, now + STARTS_AHEAD))
    for_each(due.values_list("pk", flat=True), _begin_lesson)


def nudge_unfinished() -> None:
    pending = StartOutcome.objects.filter(result=Result.PENDING).order_by()
    for start_id in pending.values_list("start", flat=True).distinct():
        nudge("start_class", start_id)


def work_through(start_id: str) -> None:
    """Each student in a transaction of their own, so that one's refusal stalls nobody."""
    for pk in list(StartOutcome.objects.filter(start=start_id, result=Result.PENDING).values_list("pk", flat=True)):
        _settle(pk)
        if connection.vendor == "sqlite":  # It has one writer, and no queue for those who wait.
            time.sleep(_TURN_FOR_OTHERS_SECONDS)


@transaction.atomic
def choose_to_be_started(group: Group, user: User, *, is_wanted: bool) -> None:
    if is_wanted:
        has_changed = bool(OptOut.objects.filter(group=group, user=user).delete()[0])
    else:
        _, has_changed = OptOut.objects.get_or_create(group=group, user=user)
    if has_changed:
        audit.record("class.choose_start", user, actor=user, after={"start_for_me": is_wanted}, scope=group)


@transaction.atomic
def _begin_lesson(booking_id: str) -> None:
    lesson = Lesson.objects.upcoming().with_related().locked().filter(pk=booking_id).first()
    if lesson is None or ClassStart.objects.filter(lesson=lesson).exists():
        return
    booking, regulars = lesson.booking, set(lesson.template.sessions.exclude(agreed_at=None).values_list("user"))
    come_by = min(booking.starts_at + TIME_TO_COME, booking.ends_at)
    order = ClassStart(group=booking.group, template=lesson.template, lesson=lesson, come_by=come_by)
    # If the seats are too few, they go to those who have come before.
    _begin(order, sorted(students_of(booking.group), key=lambda user: (user.pk,) not in regulars))


def _begin(order: ClassStart, students: Sequence[User]) -> ClassStart:
    order.save(force_insert=True)
    StartOutcome.objects.bulk_create(StartOutcome(start=order, user=user) for user in students)
    after = {"template": str(order.template), "students": len(students)}
    audit.record("class.start", order.group, actor=order.actor, after=after)
    nudge("start_class", order.pk)
    return order


@transaction.atomic
def _settle(outcome_id: int) -> None:
    inventory.lock_fleet()
    pending = StartOutcome.objects.filter(pk=outcome_id, result=Result.PENDING)
    if (outcome := pending.select_related("user", "start__template", "start__group", "start__actor").first()) is None:
        return
    result, reason = Result.REFUSED, ""
    try:
        with transaction.atomic():
            result = _start_one(outcome)
    except InsufficientCredit:  # Its own words say what is in their wallet, as the next one's do of their other work.
        reason = TOO_LITTLE_CREDIT
    except QuotaInUse:
        reason = _QUOTA_IN_USE
    except (Refusal, ValidationError) as refusal:
        reason = describe(refusal)
    except OperationalError:
        raise  # The database's trouble is no student's, and the sweep tries again.
    except Exception:
        logger.exception("Could not start the session of %s for %s", outcome.user_id, outcome.start_id)
        reason = _OUR_FAULT
    pending.update(result=result, reason=reason)


def _start_one(outcome: StartOutcome) -> Result:
    order, user = outcome.start, outcome.user
    active = user.sessions.filter(group=order.group, state__in=ACTIVE_STATES)
    running = active.filter(from_template__template=order.template).locked().first()
    awaited = PlannedPause.objects.filter(session=running, cause=PlannedPause.Cause.NOT_COME)
    if running and not awaited.exists():
        return Result.RUNNING
    _check_may_start(order, user)
    if not running and active.filter(gpu_count__gt=0).exists():
        raise Refusal(RUNS_ANOTHER)
    spare_micros = _spare_credit_of_group(user, order.group)
    former = user.sessions.filter(from_template__template=order.template).locked().first()
    if former and former.can_restore and _was_terminated_by_owner(former):
        raise Refusal(TERMINATED)
    session = opening.start_for(order.template, user, actor=order.actor)
    if session.state not in ACTIVE_STATES:
        raise Refusal(session.reason)
    come_by = max([order.come_by, *awaited.values_list("at", flat=True)])
    if session.asking_price.cost_of(come_by - timezone.now() + HOLD_WINDOW) > spare_micros:
        raise Refusal(TOO_LITTLE_CREDIT)
    _await_owner(session, outcome, come_by)
    if former and (hourly := session.asking_price.hourly_micros) > former.asking_price.hourly_micros:
        # The link shows no price for a session that runs already.
        details = f"It was started for you at its template's size, which costs {format_credits(hourly)} credits/h."
        timeline.tell_owner(session, "costs more now", details)
    return Result.STARTED


def _check_may_start(order: ClassStart, user: User) -> None:
    if order.come_by <= timezone.now():
        raise Refusal(_TOO_LATE)
    if not Membership.objects.agreed().filter(user=user, group=order.group).exists():
        raise Refusal(NOT_JOINED)
    if OptOut.objects.filter(group=order.group, user=user).exists():
        raise Refusal(OPTED_OUT)
    if order.lesson:
        booking = order.lesson.booking
        if not booking.is_standing:
            raise Refusal(f"The booking is {booking.state}.")
        if (
            order.outcomes.filter(result__in=[Result.STARTED, Result.RUNNING]).count()
            >= booking.seats - booking.seats_lost
        ):
            raise Refusal(NO_SEAT)


def _was_terminated_by_owner(session: Session) -> bool:
    terminations = AuditEntry.objects.filter(action="session.terminate", target_id=session.pk)
    return terminations.values_list("actor_id", flat=True).first() == session.owner_id


def _spare_credit_of_group(user: User, group: Group) -> int:
    wallet = peek(user)
    return holdings.funds_of([wallet])[wallet.pk].left_of_grants(group.pk)


def _await_owner(session: Session, outcome: StartOutcome, come_by: datetime) -> None:
    facts = {"at": come_by, "cause": PlannedPause.Cause.NOT_COME, "outcome": outcome}
    PlannedPause.objects.update_or_create(session=session, defaults=facts)
    who = f"by {outcome.start.actor}" if outcome.start.actor else f"for the lesson “{outcome.start.lesson}”"
    when = format_moment(come_by, outcome.start.group.zone)
    timeline.note(session, f"Started {who}. It pauses at {when} unless its owner has opened it.")
