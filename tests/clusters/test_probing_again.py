from dataclasses import asdict

from apps.fleet.models import Cluster
from apps.runtimes.protocol import Check, Verdict
from apps.sessions.idle.services import sweep


def test_a_failed_check_is_run_again_unasked(world):
    failed = asdict(Check("HAMi", Verdict.FAILED, "Its scheduler is not running."))
    Cluster.objects.update(checks=[failed], metrics_checked_at=None)

    sweep.sweep(world.cluster.pk)

    assert failed not in Cluster.objects.get(pk=world.cluster.pk).checks
