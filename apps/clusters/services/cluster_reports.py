"""Taking in what a cluster says of itself. A report ends nothing: it only prompts direct lookups."""

import logging
from collections import defaultdict
from datetime import datetime, timedelta

from django.core.cache import cache
from django.db import transaction
from django.db.models import Case, Q, Value, When
from django.db.models.functions import Coalesce, Greatest
from django.utils import timezone

from apps.audit import services as audit
from apps.core.tasks import nudge
from apps.core.wording import listed
from apps.fleet import runtimes
from apps.fleet.models import Cluster
from apps.fleet.services import clusters, inventory, liveness, nodes
from apps.health.services import watches
from apps.runtimes import routes
from apps.runtimes.protocol import Report, RuntimeFailure, WorkloadStatus
from apps.sessions import twins
from apps.sessions.models import Run
from apps.sessions.services import timeline, turns
from apps.sessions.states import RunPhase

logger = logging.getLogger(__name__)

MOMENTS_AT_ONCE = 50
HINTED_LOOK_SECONDS = 10
TWIN_WARNING_SECONDS = 24 * 3600
OPERATOR_SILENCE = timedelta(seconds=30)  # Two of its reports.
YOUNG_JOB = timedelta(seconds=30)  # Most mistakes show at once, and their owner is still watching.


def poll(cluster_id: str) -> None:
    if (cluster := Cluster.objects.registered().filter(pk=cluster_id).first()) is None:
        return
    asked_at = timezone.now()
    try:
        report = runtimes.runtime_for(cluster).observe()
    except RuntimeFailure as error:
        logger.warning("%s did not report: %s", cluster, error)
        liveness.note_silence(cluster, str(error), asked_at=asked_at)
    else:
        take_in(cluster, report)


def take_in(cluster: Cluster, report: Report, *, from_operator: bool = False) -> None:
    if take_in_inventory(cluster, report, reached_directly=not from_operator):
        nudge("place_queued")
    if not from_operator:  # Bills and lookups rest only on what gShare saw for itself.
        _take_in_workloads(cluster, report.workloads)
        for node_id in cluster.nodes.filter(cordon_synced_at=None).values_list("pk", flat=True):
            nudge("push_cordon", node_id)
        nodes.nudge_fence_pushes(cluster)


@transaction.atomic
def take_in_inventory(cluster: Cluster, report: Report, *, reached_directly: bool = True) -> bool:
    """A new card gets its health row in the same transaction, so that /devices knows every id that a node shows."""
    if is_new := inventory.take_in(cluster, report, reached_directly=reached_directly):
        watches.watch_new_cards(cluster)
    return is_new


def remove_stray(cluster_id: str, handle: str) -> None:
    cluster = Cluster.objects.registered().filter(pk=cluster_id).first()
    if cluster and runtimes.runtime_for(cluster).remove_stray(handle):
        audit.record("cluster.remove_stray", cluster, actor=None, before={"workload": handle})


def check_route(run_id: str) -> None:
    """Try a ready session's address, so that admins hear of a wrong session domain before people do."""
    run = Run.objects.filter(pk=run_id, phase=RunPhase.RUNNING).select_related("node__cluster").first()
    if run is None or (domain := run.node.cluster.served_domain) is None:
        return
    problem = routes.problem_with_domain(domain)
    with timeline.locked_run(run) as locked:
        if locked.phase == RunPhase.RUNNING:  # One that stopped meanwhile proves nothing.
            clusters.note_route(run.node.cluster, problem)
            if problem:
                timeline.explain(locked.session, "gShare could not reach its address. The admins have been told.")


def nudge_polls() -> None:
    for cluster_id in Cluster.objects.registered().values_list("pk", flat=True):
        nudge("poll_cluster", cluster_id)


def nudge_changing_runs() -> None:
    """Those on a cluster that does not answer are left to its next report, to keep workers free."""
    changing = Run.objects.filter(
        Q(phase__in=[RunPhase.STARTING, RunPhase.STOPPING], node__cluster__last_error="")
        | Q(phase=RunPhase.LOST, node_is_off=True)
        | Q(
            phase=RunPhase.RUNNING,
            job__isnull=False,
            ready_at__gt=timezone.now() - YOUNG_JOB,
            node__cluster__last_error="",
        )
    )
    if (now := timezone.now()).second % HINTED_LOOK_SECONDS:
        # An operator tells how a start ends. Asking every second too takes CPU from a class that starts at once.
        has_operator = Q(node__cluster__operator_seen_at__gt=now - OPERATOR_SILENCE)
        is_under_way = Q(seen_at__isnull=False) | Q(lease_until__gt=now)
        holds_others_up = Q(turn_ends_at__gt=now, node__in=turns.waiting().values("node"))  # It tells of no bind.
        changing = changing.filter(~Q(has_operator, is_under_way, phase=RunPhase.STARTING) | holds_others_up)
    for run_id in changing.values_list("pk", flat=True):
        nudge("reconcile_run", run_id)


def take_hints(cluster: Cluster, run_ids: list[str]) -> None:
    """An operator says that these runs have changed. Only a direct lookup is believed."""
    for run_id in Run.objects.live().filter(node__cluster=cluster, pk__in=run_ids).values_list("pk", flat=True):
        nudge("reconcile_run", run_id)


def _take_in_workloads(cluster: Cluster, workloads: tuple[WorkloadStatus, ...]) -> None:
    # Read after the report was made. A run's row comes before its pod, so a pod without one is a stray.
    live = Run.objects.live().filter(node__cluster=cluster).values_list("pk", "phase", "breaches_told")
    phases, breaches_told = {pk: phase for pk, phase, _ in live}, {pk: told for pk, _, told in live}
    alive, untroubled = defaultdict(list), set()
    anothers = twins.among([status for status in workloads if status.run_id not in phases])
    _warn_of_twin(cluster, anothers)
    for status in workloads:
        if status in anothers:
            continue
        if status.run_id not in phases:
            nudge("remove_stray", cluster.pk, status.handle)
            continue
        if status.alive_at:
            alive[status.alive_at].append(status.run_id)
        has_news = status.is_over or status.node_down or status.has_breaches_after(breaches_told[status.run_id])
        if phases[status.run_id] == RunPhase.RUNNING and status.alive_at and not has_news:
            untroubled.add(status.run_id)
    moments = list(alive.items())
    for start in range(0, len(moments), MOMENTS_AT_ONCE):
        _note_signs_of_life(moments[start : start + MOMENTS_AT_ONCE])
    for run_id in phases.keys() - untroubled:
        nudge("reconcile_run", run_id)


def _warn_of_twin(cluster: Cluster, workloads: list[WorkloadStatus]) -> None:
    if workloads and cache.add(f"twin:{cluster.pk}", True, TWIN_WARNING_SECONDS):
        with transaction.atomic():
            liveness.tell_admins(
                cluster,
                f"Another gShare has started pods in {cluster}",
                "It has this installation's mark, as one restored from its backup does. Stop one of the two, or each "
                "may delete files that the other still uses. These pods are left running, unbilled, until you delete "
                f"them: {listed([status.handle for status in workloads])}.",
            )


@transaction.atomic
def _note_signs_of_life(moments: list[tuple[datetime, list[str]]]) -> None:
    """As `runs.note_signs_of_life`, for the runs of many nodes, each of which has its own last heartbeat."""
    now, rows = timezone.now(), Run.objects.unsettled().filter(pk__in=[pk for _, ids in moments for pk in ids])
    seen = Case(*(When(pk__in=run_ids, then=Value(min(alive_at, now))) for alive_at, run_ids in moments))
    # Waiting for a locked run while holding others could deadlock. The next report catches it up.
    unlocked = rows.select_for_update(skip_locked=True, no_key=True)
    Run.objects.filter(pk__in=unlocked.values("pk")).update(alive_at=Greatest(Coalesce("alive_at", "created_at"), seen))
