"""What the staff see of each student, in a number of queries that does not grow with the class. Nothing is written."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum

from django.db.models import F, Sum
from django.utils import timezone

from apps.accounts.models import Group, User
from apps.credits.models import Share
from apps.runtimes.relay import APP
from apps.sessions.lessons import audience
from apps.sessions.lessons.models import ClassStart, Hand, Result, StartOutcome
from apps.sessions.models import Session, SessionShare, Visit
from apps.sessions.states import ACTIVE_STATES, RESTING_STATES, RunPhase, State
from apps.sessions.usage.models import UsageReading

READING_LASTS = timedelta(minutes=2)  # A sweep takes one every 30 seconds.
START_IS_SHOWN_FOR = timedelta(hours=12)


class Presence(StrEnum):
    IN_SESSION = "in_session"  # They have opened a session of theirs that still runs, and have not signed out since.
    SIGNED_IN = "signed_in"  # At some time.
    NEVER_SIGNED_IN = "never_signed_in"


@dataclass(frozen=True)
class Work:
    session: Session
    gpu_percent: float | None  # None is no data, which is not idleness.
    may_enter: bool


@dataclass(frozen=True)
class Student:
    user: User
    presence: Presence
    work: list[Work]  # Their sessions in the group that are under way or, if none is, the one that last was.
    credit_micros: int  # What is left of the group's own grants. The rest of their wallet is not the staff's to know.
    hand: Hand | None

    @property
    def is_running(self) -> bool:
        return any(work.session.is_open for work in self.work)

    @property
    def way_in(self) -> Session | None:
        return next((work.session for work in self.work if work.may_enter), None)


@dataclass(frozen=True)
class StartReport:
    start: ClassStart
    counts: dict[str, int]  # By `Result`.
    refusals: list[audience.Reason]


def roster_of(group: Group, people: Sequence[User], *, viewer: User) -> list[Student]:
    sessions = Session.objects.filter(group=group, owner__in=people).exclude(state=State.TERMINATED)
    own_visits = Visit.objects.allowed().filter(run__session__group=group, user=F("run__session__owner"))
    present = set(own_visits.exclude(entered_at=None).values_list("user", flat=True))
    credit = Share.objects.filter(funder_id=group.pk).values_list("wallet__owner").annotate(Sum("left_micros"))
    left, hands = dict(credit), {hand.user_id: hand for hand in Hand.objects.recent().filter(group=group)}
    gpu_percents, open_to_viewer = _gpu_percents(group), _open_to(viewer, group)
    by_owner: defaultdict[str, list[Session]] = defaultdict(list)
    for session in sessions.order_by("-state_changed_at", "-pk").defer("workspace_nodes"):
        by_owner[session.owner_id].append(session)

    def student(user: User) -> Student:
        shown = [each for each in by_owner[user.pk] if each.state not in RESTING_STATES] or by_owner[user.pk][:1]
        work = [
            Work(each, gpu_percents.get(each.pk), each.is_open and not each.job_id and each.pk in open_to_viewer)
            for each in sorted(shown, key=lambda each: (each.state not in ACTIVE_STATES, each.pk))
        ]
        signed_in = Presence.SIGNED_IN if user.last_login else Presence.NEVER_SIGNED_IN
        presence = Presence.IN_SESSION if user.pk in present else signed_in
        return Student(user, presence, work, left.get(user.pk, 0), hands.get(user.pk))

    return [student(user) for user in people]


def by_name(user: User) -> tuple[str, str]:
    return (user.name or user.email).casefold(), user.email


def latest_start(group: Group) -> ClassStart | None:
    return (
        ClassStart.objects.filter(group=group)
        .select_related("template", "actor")
        .order_by("-created_at", "-pk")
        .first()
    )


def report_on(start: ClassStart) -> StartReport:
    outcomes = list(StartOutcome.objects.filter(start=start).select_related("user"))
    counts = dict.fromkeys(Result.values, 0) | Counter(outcome.result for outcome in outcomes)
    refused = ((outcome.user, outcome.reason) for outcome in outcomes if outcome.result == Result.REFUSED)
    return StartReport(start, counts, audience.by_reason(refused))


def _gpu_percents(group: Group) -> dict[str, float | None]:
    """By session, from the latest reading of each run that is on its cards."""
    readings = UsageReading.objects.filter(until__gt=timezone.now() - READING_LASTS, run__session__group=group)
    on_cards = readings.filter(run__phase=RunPhase.RUNNING, run__parking="", run__gpu_count__gt=0)
    return dict(on_cards.order_by("until").values_list("run__session", "gpu_percent"))


def _open_to(viewer: User, group: Group) -> set[str]:
    """Only for offering the button. `access.run_to_enter` decides."""
    shared = SessionShare.objects.held_by(viewer).filter(session__group=group, port=APP)
    return {
        *shared.values_list("session", flat=True),
        *Session.objects.open_to_staff(viewer).filter(group=group).values_list("pk", flat=True),
    }
