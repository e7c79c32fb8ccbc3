"""Whether a held job may ask for hardware yet. This is the one place that decides, and nothing is written."""

from dataclasses import dataclass

from apps.core.wording import listed
from apps.sessions.models import Dependency, Job, Sweep
from apps.sessions.projects import outputs, waits
from apps.sessions.states import JOB_NEWS, JobState


@dataclass(frozen=True)
class Hold:
    reason: str


@dataclass(frozen=True)
class GiveUp:
    state: JobState
    reason: str


def verdict(job: Job) -> Hold | GiveUp | None:
    """None lets it go. The answer for one of a sweep's jobs holds for all of them."""
    if reason := waits.why_setup_failed(job):
        return GiveUp(JobState.FAILED, reason)
    if for_others := _of_dependencies(dependencies_of(job)):
        return for_others
    return Hold(reason) if (reason := waits.for_setup(job)) else None


def dependencies_of(job: Job) -> list[Dependency]:
    """Its own, or its sweep's. After `JobQuerySet.with_dependencies`, this takes no query."""
    return list((job.sweep or job).dependencies.all())


def _of_dependencies(dependencies: list[Dependency]) -> Hold | GiveUp | None:
    for dependency in dependencies:
        awaited = dependency.awaited
        if dependency.needs_success and awaited.is_finished and awaited.state != JobState.SUCCEEDED:
            news = JOB_NEWS[JobState(awaited.state)]
            return GiveUp(JobState.CANCELLED, f"It was to run after {_named(awaited)} ({awaited.pk}), which {news}.")
    if unfinished := [_named(each.awaited) for each in dependencies if not each.awaited.is_finished]:
        return Hold(f"Waiting for {listed(unfinished, most=3)}.")
    for dependency in dependencies:
        if why := outputs.why_incomplete(dependency.awaited):
            return Hold(f"Waiting for {_named(dependency.awaited)}. {why}")
    return None


def _named(awaited: Job | Sweep) -> str:
    return f"the {awaited._meta.verbose_name} “{awaited}”"
