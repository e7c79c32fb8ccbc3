"""Pausing students' sessions: on a lead's word, since they never came, or since the lesson is over."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from apps.accounts.models import Group, User
from apps.audit import services as audit
from apps.core.errors import Refusal
from apps.core.tasks import for_each
from apps.core.wording import format_moment
from apps.credits import holdings
from apps.credits.models import Wallet
from apps.sessions.bookings.models import OPENS_AHEAD, BookingState
from apps.sessions.lessons import audience
from apps.sessions.lessons.limits import OVERRUN, TIME_TO_FINISH
from apps.sessions.lessons.models import Lesson, PlannedPause, Result, StartOutcome, students_of
from apps.sessions.models import Run, Session, SessionQuerySet
from apps.sessions.services import lifecycle, timeline
from apps.sessions.states import ACTIVE_STATES, ENDED_STATES, RESTING_STATES

NOTHING_RUNNING = "They have no session running."
RUNS_A_JOB = "They are running a job, which a pause would cancel."
CREDIT_ENDS = "They have too little of the group's credit. They can press “Keep it running” themselves."
_LATEST_WINDING_UP = timedelta(hours=1)  # After a longer outage, what runs may have nothing to do with the lesson.
_REASONS = {
    PlannedPause.Cause.NOT_COME: "It was started for a class, and its owner did not open it.",
    PlannedPause.Cause.LESSON_OVER: "Its lesson is over.",
}


@dataclass(frozen=True)
class Paused:
    sessions: int
    left: list[audience.Reason]


@dataclass(frozen=True)
class PutOff:
    sessions: int
    until: datetime
    left: list[audience.Reason]


def pausable(group: Group, students: Iterable[User]) -> SessionQuerySet:
    return Session.objects.filter(group=group, owner__in=students, state__in=ACTIVE_STATES, job=None)


def pause(group: Group, students: Collection[str] | None, *, actor: User) -> Paused:
    """Each of their sessions in the group, in a transaction of its own."""
    actor.check_administers(group)
    people = audience.chosen(group, students)
    active = list(Session.objects.filter(group=group, owner__in=people, state__in=ACTIVE_STATES).with_related())
    owners = {session.owner_id for session in active}
    left, count = [(user, NOTHING_RUNNING) for user in people if user.pk not in owners], 0
    for session in active:
        try:
            _pause_for_lead(session.pk, actor)
            count += 1
        except Refusal as refusal:
            left.append((session.owner, refusal.message))
    audit.record("class.pause", group, actor=actor, after={"students": len(people), "sessions paused": count})
    return Paused(count, audience.by_reason(dict.fromkeys(left)))


@transaction.atomic
def _pause_for_lead(session_id: str, actor: User) -> None:
    session = timeline.lock_session(session_id)
    if session.job_id or not session.can_pause:
        raise Refusal(RUNS_A_JOB if session.job_id else NOTHING_RUNNING)
    PlannedPause.objects.filter(session=session).delete()
    lifecycle.pause(session, actor=actor)


def winding_up(group: Group) -> SessionQuerySet:
    """The sessions that are about to pause since their lesson is over."""
    cause = PlannedPause.Cause.LESSON_OVER
    return Session.objects.filter(group=group, state__in=ACTIVE_STATES, class_pause__cause=cause)


@transaction.atomic
def put_off(group: Group, *, actor: User) -> PutOff:
    """For a lesson that overruns. A student may have left, counting on the pause, so the group's credit has to pay."""
    actor.check_administers(group)
    if not (sessions := list(winding_up(group).with_related().prefetch_related("other_offerings"))):
        raise Refusal("No session is about to be paused at the end of a lesson.")
    wallets = list(Wallet.objects.filter(owner__in=[session.owner_id for session in sessions]))
    funds, until = holdings.funds_of(wallets), timezone.now() + OVERRUN
    spare = {each.owner_id: funds[each.pk].left_of_grants(group.pk) for each in wallets}
    covered = {s for s in sessions if s.asking_price.cost_of(OVERRUN) <= spare.get(s.owner_id, 0)}
    count = PlannedPause.objects.filter(session__in=covered).update(at=until)
    audit.record("class.put_off_pause", group, actor=actor, after={"sessions": count, "pause_at": until})
    return PutOff(count, until, audience.by_reason((s.owner, CREDIT_ENDS) for s in sessions if s not in covered))


def wind_up_lessons() -> None:
    now, lessons = timezone.now(), Lesson.objects.filter(pauses_sessions=True, is_wound_up=False)
    over = lessons.filter(booking__state=BookingState.FINISHED, booking__ends_at__gt=now - _LATEST_WINDING_UP)
    for_each(over.values_list("pk", flat=True), _wind_up)


@transaction.atomic
def _wind_up(booking_id: str) -> None:
    """What was running before the lesson is no part of it, and goes on."""
    if not Lesson.objects.filter(pk=booking_id, is_wound_up=False).update(is_wound_up=True):
        return
    lesson, now = Lesson.objects.with_related().get(pk=booking_id), timezone.now()
    group = lesson.booking.group
    if lesson.template.lessons.upcoming().filter(booking__starts_at__lte=now + OPENS_AHEAD).exists():
        return  # The first half of a double period.
    older = Run.objects.unsettled().filter(session__group=group, created_at__lt=_first_opening(lesson))
    sessions = pausable(group, students_of(group)).filter(from_template__template=lesson.template, class_pause=None)
    due = list(sessions.exclude(pk__in=older.values("session")).select_related("owner"))
    at, cause = now + TIME_TO_FINISH, PlannedPause.Cause.LESSON_OVER
    PlannedPause.objects.bulk_create([PlannedPause(session=s, at=at, cause=cause) for s in due], ignore_conflicts=True)
    details = "The lesson is over. To go on, press “Keep it running”. Otherwise, what is in memory is lost."
    news = f"will pause at {format_moment(at, group.zone)}"
    timeline.tell_owners(dict.fromkeys(due, f"{details} Your files are kept."), news)


def _first_opening(lesson: Lesson) -> datetime:
    """Of this lesson, or of those that it followed without a break."""
    opens_at, earlier = lesson.booking.opens_at, lesson.template.lessons.filter(booking__state=BookingState.FINISHED)
    for starts_at, ends_at in earlier.order_by("-booking__ends_at").values_list(
        "booking__starts_at", "booking__ends_at"
    ):
        if ends_at >= opens_at:
            opens_at = min(opens_at, starts_at - OPENS_AHEAD)
    return opens_at


def carry_out_due() -> None:
    """A session that has come to rest, or been given a job, is its owner's to start from then on."""
    PlannedPause.objects.filter(Q(session__state__in=RESTING_STATES | ENDED_STATES) | ~Q(session__job=None)).delete()
    for_each(PlannedPause.objects.filter(at__lte=timezone.now()).values_list("pk", flat=True), _carry_out)


@transaction.atomic
def _carry_out(session_id: str) -> None:
    session = timeline.lock_session(session_id)
    due = PlannedPause.objects.filter(session=session, at__lte=timezone.now())
    # The deletion is the check, against an owner who comes at this moment.
    if (planned := due.first()) is None or not due.delete()[0] or session.is_ended or session.job_id:
        return
    if planned.cause == PlannedPause.Cause.NOT_COME:
        StartOutcome.objects.filter(pk__in=[planned.outcome_id]).update(result=Result.ABSENT)
        # However late this comes, as after an outage, they pay for no more than they were told.
        session.runs.unsettled().exclude(limit_at__lt=planned.at).update(limit_at=planned.at)
    lifecycle.pause(session, actor=None, reason=_REASONS[PlannedPause.Cause(planned.cause)])
