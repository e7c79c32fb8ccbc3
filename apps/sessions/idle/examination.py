"""Measuring a cluster's runs and deciding what is due. This waits on the network, and writes nothing."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from django.utils import timezone

from apps.catalog.policies import Limits, Rulebook
from apps.core import parallel
from apps.fleet import runtimes
from apps.fleet.models import Cluster, MetricSource
from apps.metrics.usage import Usage, read_usage
from apps.runtimes.protocol import RuntimeFailure, Workload
from apps.runtimes.usage import Activity
from apps.scheduling.snapshot import WHOLE_CARD
from apps.sessions.idle import verdicts
from apps.sessions.idle.countdown import Cause, Deadline, Step, Timeouts, next_step
from apps.sessions.idle.models import ClusterWatch, Watch
from apps.sessions.idle.verdicts import NO_ANSWER, NO_DATA, NO_SOURCE, Verdict
from apps.sessions.lessons.services import arrivals
from apps.sessions.models import Allocation, Run
from apps.sessions.parking.eligibility import Eligibility
from apps.sessions.states import RunPhase
from apps.sessions.usage.services import live

FIRST_LOOK_BACK = timedelta(minutes=1)
# Only Prometheus remembers. With any other source, a longer time between two readings is a gap in the data.
LONGEST_UNWATCHED = timedelta(minutes=5)
MOST_ASKED = 200  # In one sweep. The most urgent go first.
ASKING_SECONDS = 20
# A run that could not be parked gets the pause's timeouts until it works again, and at least long enough to be paused.
REFUSAL_HOLDS = timedelta(hours=1)


@dataclass
class Case:
    """One run, with its `Watch` brought up to date in memory."""

    run: Run
    watch: Watch
    timeouts: Timeouts
    was_measured: bool = False  # If not, its watch is as the last sweep left it, and nothing is done.
    was_asked: bool = False

    @property
    def deadline(self) -> Deadline | None:
        return self.watch.trail.deadline(self.timeouts, kept_until=self.watch.kept_until)

    def step(self, now: datetime) -> Step:
        if not self.was_measured:
            return Step.NOTHING
        return next_step(self.watch.trail, self.deadline, self.watch.announcement, was_asked=self.was_asked, now=now)

    def is_overdue(self, now: datetime) -> bool:
        """Whether it would have been paused by now, had its owner been warned in time."""
        deadline = self.deadline if self.was_measured else None
        return deadline is not None and now >= deadline.at and (self.was_asked or deadline.cause is Cause.GPU_UNUSED)

    def is_urgent(self, now: datetime) -> bool:
        deadline = self.deadline
        return bool(self.watch.pause_at or (deadline and now >= deadline.warn_at))


@dataclass(frozen=True)
class Examination:
    previous_sweep_at: datetime | None
    usage: Usage
    cases: list[Case]
    problems: tuple[str, ...]

    @property
    def is_worth_keeping(self) -> bool:
        """One failed query is no gap in Prometheus's data, so the next sweep is left to read that time."""
        swept_at = self.previous_sweep_at
        return not (self.usage.has_failed and swept_at and self.usage.until - swept_at < LONGEST_UNWATCHED)


def timeouts_of(limits: Limits) -> Timeouts:
    return Timeouts(
        idle=timedelta(seconds=limits.idle_timeout_seconds or 0),
        gpu_unused=timedelta(seconds=limits.unused_gpu_timeout_seconds or 0),
    )


def timeouts_for(run: Run, watch: Watch, limits: Limits, eligibility: Eligibility) -> Timeouts:
    """A job is never parked for idleness: nobody sits in front of it, to ask for its cards back."""
    timeouts, recently = timeouts_of(limits), timezone.now() - REFUSAL_HOLDS
    refused_since = min(watch.quiet_since or recently, recently)
    if run.job_id or not limits.park_after or eligibility.why_not(run, refused_since=refused_since):
        return timeouts
    return replace(
        timeouts, idle=min(timeouts.idle, limits.park_after), parks=True, idle_with_gpu_program=timeouts.idle
    )


def examine(cluster: Cluster) -> Examination | None:
    """None if nothing runs there."""
    swept_at = ClusterWatch.objects.filter(cluster=cluster).values_list("swept_at", flat=True).first()
    if not (cases := _cases(cluster)):
        return None
    since = max(swept_at or timezone.now() - FIRST_LOOK_BACK, min(case.run.created_at for case in cases))
    usage = read_usage(cluster, _workloads(cluster, cases), since=since)
    for case in cases:
        _take_in_reading(case, usage, has_agent=bool(cluster.agent_token_digest))
    return Examination(swept_at, usage, cases, usage.problems + _ask_apps(cluster, cases, usage.until))


def _cases(cluster: Cluster) -> list[Case]:
    """Not the parked ones: what their cards do is other people's work."""
    running = Run.objects.filter(node__cluster=cluster, phase=RunPhase.RUNNING, parking="")
    # Runs share these, so fetching each once is far cheaper than joining them.
    related = running.select_related("session__class_pause").prefetch_related(
        "node", "session__owner", "session__group"
    )
    runs = list(related.defer("log_tail"))
    watches, rules = Watch.objects.filter(run__in=running).in_bulk(), Rulebook.for_everyone()
    eligibility, cases = Eligibility(runs), []
    for run in runs:
        watch = watches.get(run.pk) or Watch(run_id=run.pk)
        limits = rules.limits_for(run.session.owner, run.session.group)
        cases.append(Case(run, watch, timeouts_for(run, watch, limits, eligibility)))
    return cases


def _workloads(cluster: Cluster, cases: list[Case]) -> list[Workload]:
    # Live, and not only running: a run may have begun to stop since the cases were read.
    allocations = Allocation.objects.filter(run__in=Run.objects.live(), device__node__cluster=cluster)
    cards = defaultdict(list)
    for run_id, uuid in allocations.order_by("device__index").values_list("run", "device__uuid"):
        cards[run_id].append(uuid)
    return [
        Workload(case.run.ref, case.run.node.name, tuple(cards[case.run.pk]), case.watch.cpu_counter) for case in cases
    ]


def _take_in_reading(case: Case, usage: Usage, *, has_agent: bool) -> None:
    watch, reading = case.watch, usage.readings[case.run.pk]
    gpu = verdicts.gpu_sign(reading, since=usage.since)
    cpu = verdicts.cpu_sign(reading, cpu_millis=case.run.cpu_millis)
    if gpu and usage.source is MetricSource.NONE:
        gpu = NO_SOURCE
    # HAMi notes no kernel launches of whole cards, so work between two readings shows only to the agent.
    is_whole = case.run.gpu_memory_milli == case.run.gpu_cores_milli == WHOLE_CARD
    if has_agent and is_whole and gpu and gpu.verdict is not Verdict.BUSY:
        gpu = verdicts.own_use_sign(live.peak_gpu_percent(case.run.pk, since=usage.since)) or gpu
    is_recorded = usage.source is MetricSource.PROMETHEUS
    covered_from = usage.since if is_recorded else usage.until - LONGEST_UNWATCHED
    covered_from = max(covered_from, case.run.restored_at or covered_from)  # Its idleness counts anew from then.
    is_unbroken = watch.measured_at is not None and covered_from <= watch.measured_at <= usage.until
    is_unbroken = is_unbroken and not arrivals.is_awaited(case.run.session)  # It counts from when its owner comes.
    is_missing = NO_DATA in (gpu, cpu) and verdicts.combined([gpu, cpu]) is Verdict.UNKNOWN
    if is_missing and is_unbroken and watch.quiet_since and not is_recorded:
        return  # One missed scrape is no worse than a sweep that came late.
    watch.trail = (watch.trail if is_unbroken else watch.trail.interrupted()).measured(gpu, cpu, now=usage.until)
    watch.measured_at, watch.cpu_counter, case.was_measured = usage.until, reading.cpu_counter, True


def _ask_apps(cluster: Cluster, cases: list[Case], now: datetime) -> tuple[str, ...]:
    """Only of runs that otherwise look idle. Returns what went wrong."""

    def turn(case: Case) -> tuple[bool, bool, datetime]:
        """Those that did not answer last time go last, or a few hung ones would use up every sweep."""
        return case.watch.trail.apps == NO_ANSWER, not case.is_urgent(now), case.watch.asked_at or case.run.created_at

    idle = [case for case in cases if case.was_measured and case.timeouts.idle and case.watch.trail.looks_idle]
    due = [
        case
        for case in idle
        if case.is_urgent(now) or case.watch.trail.is_time_to_ask(case.timeouts, asked_at=case.watch.asked_at, now=now)
    ]
    by_run = {case.run: case for case in sorted(due, key=turn)[:MOST_ASKED]}
    answers, failures = _activities(cluster, list(by_run))
    for run in [*answers, *failures]:
        _take_in_answer(by_run[run], answers.get(run), now)
    return parallel.summarize("No answer from the apps of", {run.session_id: why for run, why in failures.items()})


def _take_in_answer(case: Case, activity: Activity | None, now: datetime) -> None:
    watch = case.watch
    total = activity.moved_bytes if activity else watch.moved_bytes
    # A program that ends takes its count along, which can hide what the next one has moved.
    is_transferring = verdicts.is_transfer(
        abs(total - watch.moved_bytes), now - (watch.asked_at or case.run.created_at)
    )
    watch.trail = watch.trail.asked(activity, now=now, is_transferring=is_transferring)
    watch.moved_bytes, watch.asked_at, case.was_asked = total, now, True


def _activities(cluster: Cluster, runs: list[Run]) -> tuple[dict[Run, Activity], dict[Run, parallel.CallFailed]]:
    """A run whose turn did not come in time is in neither."""
    if not runs:
        return {}, {}
    try:
        runtime = runtimes.runtime_for(cluster)
    except RuntimeFailure as failure:
        return {}, dict.fromkeys(runs, failure)
    return parallel.ask_each(lambda run: runtime.activity(run.ref, secret=run.secret), runs, seconds=ASKING_SECONDS)
