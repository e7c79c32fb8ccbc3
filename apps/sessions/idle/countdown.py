"""From a run's signs over time to the moment at which it is parked or paused. Pure: a state and a time in."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

from apps.runtimes.usage import Activity
from apps.sessions.idle.verdicts import GPU_PROGRAM, Sign, Verdict, apps_sign, combined

LONGEST_NOTICE = timedelta(minutes=15)
LONGEST_PARKING_NOTICE = timedelta(minutes=5)  # There is nothing to save.
ASK_APPS_EVERY = timedelta(minutes=5)

SHORTEST_GAP = timedelta(minutes=2)  # Between bursts. Anything shorter is one burst.
GAPS_KEPT = 3
GAP_SPREAD = 1.5  # The longest of regular gaps, over the shortest.
GAPS_GRANTED = 3
MOST_TIMEOUTS_GRANTED = 4


class Cause(StrEnum):
    IDLE = "idle"
    GPU_UNUSED = "gpu_unused"


class Deadline(NamedTuple):
    at: datetime
    cause: Cause
    since: datetime
    notice: timedelta
    parks: bool = False

    @property
    def warn_at(self) -> datetime:
        return self.at - self.notice


@dataclass(frozen=True)
class Timeouts:
    """Zero is never."""

    idle: timedelta
    gpu_unused: timedelta
    parks: bool = False  # When one of them is up, the run is parked and not paused.
    # In place of a shorter `idle`. A sleeping program that is parked cannot ask for its cards back, as a cell does.
    idle_with_gpu_program: timedelta = timedelta()


@dataclass(frozen=True)
class Trail:
    """What is known of a run. It has been seen not to work, without a break in the data, since each of the times."""

    gpu: Sign | None = None
    cpu: Sign | None = None
    apps: Sign | None = None  # None while there has been no need to ask.
    quiet_since: datetime | None = None
    gpu_quiet_since: datetime | None = None
    gaps: tuple[timedelta, ...] = ()  # Between its latest bursts of work.

    @property
    def verdict(self) -> Verdict:
        return combined([self.gpu, self.cpu, self.apps])

    @property
    def looks_idle(self) -> bool:
        return combined([self.gpu, self.cpu]) is Verdict.IDLE

    @property
    def summary(self) -> str:
        signs = {"GPU": self.gpu, "CPU": self.cpu, "Apps": self.apps}
        return " ".join(f"{name}: {sign.detail}." for name, sign in signs.items() if sign)

    @property
    def rhythm(self) -> timedelta | None:
        """The longest gap, if work has come in regular bursts."""
        is_regular = len(self.gaps) > 1 and max(self.gaps) <= GAP_SPREAD * min(self.gaps)
        return max(self.gaps) if is_regular else None

    def interrupted(self) -> "Trail":
        """After a stretch that nobody measured, in which anything may have happened."""
        return Trail(gaps=self.gaps)

    def measured(self, gpu: Sign | None, cpu: Sign, *, now: datetime) -> "Trail":
        verdict, gaps = combined([gpu, cpu]), self.gaps
        if verdict is Verdict.BUSY and self.quiet_since and now - self.quiet_since >= SHORTEST_GAP:
            gaps = (*gaps, now - self.quiet_since)[-GAPS_KEPT:]
        return Trail(
            gpu,
            cpu,
            apps=self.apps if verdict is Verdict.IDLE else None,
            quiet_since=_quiet_since(self.quiet_since, verdict, now),
            gpu_quiet_since=gpu and _quiet_since(self.gpu_quiet_since, gpu.verdict, now),
            gaps=gaps,
        )

    def asked(self, activity: Activity | None, *, now: datetime, is_transferring: bool = False) -> "Trail":
        """An app remembers when it was last used, so a question that went unanswered leaves no gap."""
        quiet_since, apps = self.quiet_since, apps_sign(activity, is_transferring=is_transferring)
        if quiet_since and activity and (active_at := now if apps.verdict is Verdict.BUSY else activity.last_at):
            quiet_since = max(quiet_since, min(active_at, now))
        return replace(self, apps=apps, quiet_since=quiet_since)

    def window(self, timeouts: Timeouts) -> timedelta:
        """How long it may be idle. Regular work may miss two beats."""
        idle = max(timeouts.idle, timeouts.idle_with_gpu_program) if self.apps == GPU_PROGRAM else timeouts.idle
        earned = min(GAPS_GRANTED * (self.rhythm or timedelta()), MOST_TIMEOUTS_GRANTED * idle)
        return max(idle, earned)

    def deadline(self, timeouts: Timeouts, *, kept_until: datetime | None = None) -> Deadline | None:
        """When it is to be parked or paused if it goes on as it is."""
        window, found = self.window(timeouts), []
        if timeouts.idle and self.quiet_since and self.verdict is Verdict.IDLE:
            found.append((self.quiet_since, window, Cause.IDLE))
        if timeouts.gpu_unused and self.gpu_quiet_since and self.gpu and self.gpu.verdict is Verdict.IDLE:
            found.append((self.gpu_quiet_since, max(timeouts.gpu_unused, window), Cause.GPU_UNUSED))
        deadlines = (
            Deadline(max(since + length, kept_until or since), cause, since, _notice(length, timeouts), timeouts.parks)
            for since, length, cause in found
        )
        return min(deadlines, key=lambda deadline: deadline.at, default=None)

    def is_time_to_ask(self, timeouts: Timeouts, *, asked_at: datetime | None, now: datetime) -> bool:
        if not (timeouts.idle and self.looks_idle):
            return False
        return self.apps is None or asked_at is None or now - asked_at >= min(ASK_APPS_EVERY, timeouts.idle / 4)


def _notice(length: timedelta, timeouts: Timeouts) -> timedelta:
    return min(LONGEST_PARKING_NOTICE if timeouts.parks else LONGEST_NOTICE, length / 2)


def _quiet_since(before: datetime | None, verdict: Verdict, now: datetime) -> datetime | None:
    if verdict is Verdict.UNKNOWN:
        return None
    return before if before and verdict is Verdict.IDLE else now


class Step(StrEnum):
    NOTHING = "nothing"
    WARN = "warn"
    CALL_OFF = "call off"
    PARK = "park"
    PAUSE = "pause"


class Announcement(NamedTuple):
    at: datetime
    cause: Cause
    parks: bool = False


def next_step(
    trail: Trail, deadline: Deadline | None, announced: Announcement | None, *, was_asked: bool, now: datetime
) -> Step:
    """Nobody is warned or paused for idleness unless their apps have just been asked."""
    if deadline is None or now < deadline.warn_at:
        # A slow answer from the apps is no reason for a second warning, as long as there is time for another try.
        is_only_unanswered = trail.looks_idle and trail.verdict is Verdict.UNKNOWN
        return Step.CALL_OFF if announced and not (is_only_unanswered and now < announced.at) else Step.NOTHING
    if deadline.cause is Cause.IDLE and not was_asked:
        return Step.NOTHING
    # Someone who did as a warning of idleness asked is owed another, that only using the GPU will do.
    has_new_cause = announced and announced.cause is Cause.IDLE and deadline.cause is Cause.GPU_UNUSED
    if announced is None or (has_new_cause and trail.verdict is not Verdict.UNKNOWN):
        return Step.WARN
    if announced.parks != deadline.parks:  # Someone who was told that nothing would be lost has saved nothing.
        return Step.WARN
    if now < max(announced.at, deadline.at):
        return Step.NOTHING
    return Step.PARK if deadline.parks else Step.PAUSE
