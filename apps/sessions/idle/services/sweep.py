"""One cluster's sweep: keep what was measured, then warn, pause or call off."""

import logging
from collections import Counter
from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.urls import reverse

from apps.core.models import save_all
from apps.core.tasks import nudge
from apps.core.wording import counted
from apps.fleet.models import Cluster, ClusterQuerySet
from apps.metrics.services import check_sources_if_due
from apps.metrics.usage import Usage
from apps.notifications.services import notify_super_admins
from apps.sessions.idle.countdown import Step
from apps.sessions.idle.examination import Case, Examination, examine
from apps.sessions.idle.models import ClusterWatch, Watch
from apps.sessions.idle.services import pauses
from apps.sessions.idle.verdicts import NO_ANSWER, NO_DATA, UNATTRIBUTED, Verdict
from apps.sessions.states import RunPhase
from apps.sessions.usage.services import history

logger = logging.getLogger(__name__)

WARMING_UP = timedelta(minutes=3)  # Exporters take a while to notice a new pod.
ONE_EPISODE = timedelta(hours=1)  # Data that comes and goes within this is one problem, and told once.


def sweepable_clusters() -> ClusterQuerySet:
    """A cluster that does not answer could neither be asked about its sessions nor pause one."""
    return Cluster.objects.registered().filter(last_error="")


def nudge_sweeps() -> None:
    for cluster_id in sweepable_clusters().values_list("pk", flat=True):
        nudge("sweep_cluster", cluster_id)


def sweep_and_record(cluster_id: str) -> None:
    if usage := sweep(cluster_id):
        history.record(cluster_id, usage)


def sweep(cluster_id: str) -> Usage | None:
    """Return what was measured, if it was kept."""
    if (cluster := sweepable_clusters().filter(pk=cluster_id).first()) is None:
        return None
    check_sources_if_due(cluster)
    found = examine(cluster)
    return found.usage if found and carry_out(cluster, found) else None


def carry_out(cluster: Cluster, found: Examination) -> bool:
    """Return False, having changed nothing, if what was found is out of date or is better read again."""
    if not (found.is_worth_keeping and _keep(cluster, found)):
        return False
    now = found.usage.until
    for case in found.cases:
        try:
            if settings.REAPER_DRY_RUN:
                pauses.rehearse(case, now)
            elif case.step(now) is not Step.NOTHING:
                pauses.take_step(case, now)
        except Exception:
            logger.exception("The reaper failed on %s", case.run.pk)
    return True


def forget_ended_runs() -> None:
    Watch.objects.filter(run__phase=RunPhase.ENDED).delete()


@transaction.atomic
def _keep(cluster: Cluster, found: Examination) -> bool:
    state, _ = ClusterWatch.objects.select_for_update().get_or_create(cluster=cluster)
    if state.swept_at != found.previous_sweep_at:
        return False
    now = found.usage.until
    save_all([case.watch for case in found.cases], list(Watch.MEASURED))
    state.swept_at, state.problem = now, " ".join(found.problems)
    blind = Counter(kind for case in found.cases for kind in _kinds_of_blindness(case, found))
    ongoing = {kind for kind, at in state.last_blind.items() if now - datetime.fromisoformat(at) <= ONE_EPISODE}
    if news := blind.keys() - ongoing:
        _tell_admins(cluster, max(blind[kind] for kind in news), found)
    state.last_blind |= dict.fromkeys(blind, now.isoformat())
    state.save()
    return True


def _kinds_of_blindness(case: Case, found: Examination) -> list[str]:
    """Each is told separately, so that one hung session does not hide an outage. Having no source is a choice."""
    trail, run = case.watch.trail, case.run
    is_watched = case.timeouts.idle or (trail.gpu and case.timeouts.gpu_unused)
    is_warm = found.usage.until - (run.ready_at or run.created_at) > WARMING_UP
    if not (is_watched and is_warm) or trail.verdict is not Verdict.UNKNOWN:
        return []
    kinds = {
        "source": found.usage.has_failed,
        "data": NO_DATA in (trail.gpu, trail.cpu),
        "attribution": trail.gpu == UNATTRIBUTED,
        "apps": trail.apps == NO_ANSWER,
    }
    return [kind for kind, applies in kinds.items() if applies]


def _tell_admins(cluster: Cluster, count: int, found: Examination) -> None:
    why = " ".join(found.problems) or "Their measurements are missing, or cannot be told apart."
    notify_super_admins(
        f"Idle sessions on {cluster} cannot be told from busy ones",
        f"This concerns {counted(count, 'session')}, which will not be paused for idleness meanwhile. {why}",
        path=reverse("admin:reaper_clusterwatch_changelist"),
    )
