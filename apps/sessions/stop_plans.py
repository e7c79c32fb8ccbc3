"""What pausing, terminating and cancelling take with them. `lifecycle` carries these out. Nothing is written."""

from dataclasses import dataclass
from typing import Self

from django.conf import settings
from django.db.models import Q

from apps.accounts.models import User
from apps.core.plans import Consequence, comfort, loss, remark
from apps.core.wording import counted, listed
from apps.scheduling.placement import Impossible
from apps.sessions.capacity import Fleet
from apps.sessions.models import Dependency, Job, JobQuerySet, Session, Sweep
from apps.sessions.projects import outputs
from apps.sessions.states import JobState, RunPhase, State

_THROWN_AWAY = loss("Its workspace is erased,", "since it is only for one job. What has reached its outputs is kept.")


def time_to_save() -> str:
    return f"Processes get SIGTERM and {settings.STOP_GRACE_SECONDS} seconds to save."


def memory_is_lost() -> Consequence:
    return loss("Memory is lost:", f"variables, running cells, terminals and unsaved edits. {time_to_save()}")


def retention_hours(session: Session) -> int | None:
    """For how long its files outlast its termination. None if it has no workspace."""
    if not session.may_have_workspace:
        return None
    return settings.WORKSPACE_RETENTION_HOURS if not session.is_throwaway or outputs.may_be_left_in(session) else 0


@dataclass(frozen=True)
class Cancellations:
    jobs: JobQuerySet
    stops_sweep: bool  # Or its next job would take the place of one that an admin has stopped.
    actor: User | None

    @classmethod
    def of(cls, session: Session, actor: User | None, *, with_held: bool) -> Self:
        """Jobs that are only held wait for a pause, so that alone spares them."""
        jobs = session.jobs.unfinished() if session.job_id or with_held else Job.objects.none()
        return cls(jobs, session.is_throwaway and actor not in (None, session.owner), actor)

    @property
    def consequences(self) -> list[Consequence]:
        said = []
        if count := self.jobs.count():
            said.append(loss(f"{_jobs_are(count)} cancelled{':' if (names := self._names()) else '.'}", names))
        waiting = Job.objects.filter(sweep__in=self.jobs.values("sweep"), state=JobState.QUEUED)
        if self.stops_sweep and (rest := waiting.exclude(pk__in=self.jobs).count()):
            said.append(loss("Its sweep stops too:", f"{_jobs_are(rest)} cancelled while still waiting."))
        return said + _dependents_of(self.jobs) if count else said

    def _names(self) -> str:
        """A job is named after its command, which a group's admins must not read."""
        jobs = self.jobs.visible_to(self.actor) if self.actor else self.jobs
        in_turns = jobs.filter(session__is_throwaway=False).exclude(sweep=None)
        sweeps = Sweep.objects.filter(pk__in=in_turns.values("sweep")).order_by("pk").values_list("name", flat=True)
        single = jobs.exclude(pk__in=in_turns).order_by("turn")
        names = [f"“{name}”" for name in single.values_list("name", flat=True)]
        names += [f"what is left of the sweep “{name}”" for name in sweeps]
        return f"{listed(names, 5)}." if names else ""


@dataclass(frozen=True)
class _StopPlan:
    session: Session
    cancellations: Cancellations
    tells_owner: bool

    def _of_its_run(self) -> list[Consequence]:
        if self.session.state == State.QUEUED:
            return [loss("It loses its place in the queue.")]
        if not self.session.is_open:
            return []
        return [remark(time_to_save()) if self.session.job_id else memory_is_lost()]

    def _of_its_owner(self) -> list[Consequence]:
        told = remark(f"It belongs to {self.session.owner}, who will be told that you did this.")
        return [told] if self.tells_owner and not self.session.is_throwaway else []


@dataclass(frozen=True)
class PausePlan(_StopPlan):
    @property
    def consequences(self) -> list[Consequence]:
        if not (self.session.can_pause or self.session.job_id):
            return [remark(f"It is {self.session.state} already.")]
        said = [*self.cancellations.consequences, *self._of_its_run()]
        if self.session.is_throwaway:
            return [*said, _THROWN_AWAY]
        if not self.session.job_id and (held := self.session.jobs.held().count()):
            said.append(comfort("Files are kept."))
            said.append(remark(f"{_jobs_are(held)} waiting to run in it, and can then begin, at the usual price."))
        else:
            said.append(comfort("Files are kept,", "and a paused session costs nothing."))
        return said + self._of_resuming() + self._of_its_owner()

    def _of_resuming(self) -> list[Consequence]:
        is_own = self.cancellations.actor == self.session.owner  # The reason is addressed to its owner.
        if is_own and isinstance(decision := Fleet.load().decide(self.session), Impossible):
            return [loss("It could not be resumed.", decision.reason)]
        may_wait = remark("Others can use its hardware, so resuming may mean a wait.")
        return [] if self.session.state == State.QUEUED else [may_wait]


@dataclass(frozen=True)
class TerminationPlan(_StopPlan):
    retention_hours: int | None

    @property
    def consequences(self) -> list[Consequence]:
        if (session := self.session).is_ended:
            return [remark(f"It is {session.state} already.")]
        said = [self._of_its_files(), *self.cancellations.consequences, *self._of_its_run()]
        if shares := session.shares.active().count():
            said.append(loss(f"Sharing it ends ({counted(shares, 'share')}),", "and does not come back."))
        if self.retention_hours is not None and not session.is_throwaway:
            way = "pause it instead" if session.can_pause else "leave it as it is"
            said.append(remark(f"To keep the files, {way}. A paused session costs nothing."))
        return said + self._of_its_owner()

    def _of_its_files(self) -> Consequence:
        if self.retention_hours is None:
            return loss("It cannot be restored.", "It has never started, so it has no files to lose.")
        if self.session.is_throwaway:
            return _THROWN_AWAY
        fate = "It cannot be restored."
        if self.retention_hours:
            erased = f"are erased after {counted(self.retention_hours, 'hour')}"
            fate = f"They can only be downloaded from now on, and {erased}. Until then it can be restored."
        return loss("Its files are deleted,", f"though not its volumes. {fate}")


def plan_pause(session: Session, actor: User | None) -> PausePlan:
    tells_owner = actor != session.owner and session.can_pause
    return PausePlan(session, Cancellations.of(session, actor, with_held=False), tells_owner)


def plan_termination(session: Session, actor: User | None) -> TerminationPlan:
    cancellations = Cancellations.of(session, actor, with_held=True)
    return TerminationPlan(session, cancellations, actor != session.owner, retention_hours(session))


@dataclass(frozen=True)
class JobsPlan:
    """Of cancelling one job, or all of a sweep's."""

    jobs: JobQuerySet
    session: Session
    actor: User

    @property
    def ends_session(self) -> bool:
        """As `jobs._discard_if_done` will find. Someone else's cancel never takes a workspace away."""
        others = self.session.jobs.unfinished().exclude(pk__in=self.jobs)
        is_asked_for = self.actor == self.session.owner and self.session.jobs.filter(discard_workspace=True).exists()
        return is_asked_for and not others.exists()

    @property
    def consequences(self) -> list[Consequence]:
        if not (count := self.jobs.count()):
            return [remark("It has ended already, so nothing changes.")]
        is_running = self.jobs.filter(runs__phase=RunPhase.RUNNING).exists()
        said = [
            loss(f"{_jobs_are(count)} cancelled.", time_to_save() if is_running else ""),
            *_dependents_of(self.jobs),
        ]
        if self.session.is_throwaway:
            return [*said, comfort("Outputs, results and logs are kept,", "but not the rest of a job's workspace.")]
        if self.ends_session:
            kept = retention_hours(self.session)
            fate = f"It can be restored for {counted(kept, 'hour')}. " if kept else ""
            return [
                *said,
                loss("Its session is terminated,", f"as was asked when it was submitted. {fate}Logs are kept."),
            ]
        return [*said, comfort("Files and logs are kept,", "and the session's other jobs go on.")]


def plan_cancellation(work: Job | Sweep, actor: User) -> JobsPlan:
    jobs = work.jobs.all() if isinstance(work, Sweep) else Job.objects.filter(pk=work.pk)
    return JobsPlan(jobs.unfinished(), work.session, actor)


def _dependents_of(jobs: JobQuerySet) -> list[Consequence]:
    """`readiness` gives up what was to run after their success."""
    after = Dependency.objects.filter(Q(job__in=jobs) | Q(sweep__in=jobs.values("sweep")), needs_success=True)
    waiting = Q(pk__in=after.values("waiting_job")) | Q(sweep__in=after.values("waiting_sweep"))
    count = Job.objects.unfinished().filter(waiting).exclude(pk__in=jobs).count()
    return [loss("What was to run afterwards is cancelled too:", f"{counted(count, 'job')}.")] if count else []


def _jobs_are(count: int) -> str:
    return f"{counted(count, 'job')} {'is' if count == 1 else 'are'}"
