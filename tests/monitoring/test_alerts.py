"""When each alert fires, and when it does not. promtool's clock starts at 0."""

import pytest

from tests.monitoring.pages import dcgm_fields
from tests.monitoring.scene import Scene
from tests.support import exporters

pytestmark = pytest.mark.embedded

CRITICAL, WARNING = {"severity": "critical"}, {"severity": "warning"}


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path).only("control_plane")


def scrape_gshare(scene, *rows, instance="one", namespace="gshare", **options):
    page = exporters.page((f"gshare_{name}", labels, value) for name, labels, value in rows)
    scene.scrape("gshare", page, instance=instance, namespace=namespace, **options)


def test_a_throttle_counter_that_outruns_the_clock_is_reported_after_a_quarter_of_an_hour(tmp_path):
    scene = Scene(tmp_path).only("node", "validation")
    for index, (power, thermal) in enumerate([(60e9, 59e9), (63e9, 0), (0, 60e12)]):
        place = {"gpu": index, "Hostname": "n1"}
        scene.scrape("dcgm", dcgm_fields(f"GPU-{index}", {"DEV_GPU_UTIL": 99}, **place))
        counters = {"DEV_POWER_VIOLATION": power, "DEV_THERMAL_VIOLATION": thermal}
        scene.scrape("dcgm", dcgm_fields(f"GPU-{index}", counters, **place), growing=True)

    def alert(index, cause):
        card = {"node": "n1", "gpu": str(index), "UUID": f"GPU-{index}", "modelName": exporters.MODEL}
        return card | WARNING | {"cause": cause}, f"Card {index} of n1 reports more {cause} throttling than time."

    scene.expect_alerts("GPUThrottleFractionOverOne", at=15)
    scene.expect_alerts("GPUThrottleFractionOverOne", alert(1, "power"), alert(2, "thermal"), at=20)
    scene.check()


def test_a_sweep_stalls_ten_minutes_after_it_was_due_and_a_task_on_demand_never_does(scene):
    success = "task_last_success_timestamp_seconds"
    periods = [("task_period_seconds", {"task": task}, 15) for task in ("bill", "reap", "never_ran")]
    for instance in ("one", "two"):
        scrape_gshare(scene, *periods, instance=instance)
        scrape_gshare(scene, (success, {"task": "bill"}, 240), (success, {"task": "send_email"}, 1), instance=instance)
        scrape_gshare(scene, (success, {"task": "reap"}, 60), instance=instance, growing=True)

    def alert(task):
        return CRITICAL | {"task": task}, f"gShare's task {task} has stalled."

    scene.expect_alerts("GshareTaskStalled", at=10)
    scene.expect_alerts("GshareTaskStalled", alert("never_ran"), at=14)
    scene.expect_alerts("GshareTaskStalled", alert("never_ran"), alert("bill"), at=15)
    scene.check()


def test_a_silent_cluster_and_a_breach_are_reported_and_no_tenant_can_hide_them(scene):
    east, west = ({"gshare_cluster": name} for name in ("east", "west"))
    scrape_gshare(scene, ("cluster_connected", east, 0), ("cluster_connected", west, 1), ("ledger_breaches", {}, 2))
    scrape_gshare(scene, ("cluster_connected", east, 1), instance="forged", namespace="team-a")
    scene.expect_alerts("GshareLedgerBreach", (CRITICAL, "gShare's ledger does not add up. Breaches: 2."), at=0)
    scene.expect_alerts("GshareClusterSilent", at=4)
    scene.expect_alerts("GshareClusterSilent", (CRITICAL | east, "gShare does not hear from the cluster east."), at=5)
    scene.check()


def test_a_sound_ledger_raises_nothing_until_its_last_check_is_three_hours_old(scene):
    scrape_gshare(scene, ("ledger_breaches", {}, 0), ("ledger_check_timestamp_seconds", {}, -3 * 3600))
    scene.expect_alerts("GshareLedgerBreach", at=6)
    scene.expect_alerts("GshareLedgerUnchecked", at=5)
    scene.expect_alerts("GshareLedgerUnchecked", (WARNING, "gShare's ledger is not being checked."), at=6)
    scene.check()


def test_gshare_is_unreachable_once_its_last_replica_has_been_down_for_five_minutes(scene):
    for instance, minutes_up in [("one", 0), ("two", 3)]:
        up = {"__name__": "up", "job": "gshare", "instance": instance}
        scene.store(scene.site | up, [1] * minutes_up + [0] * 10)
    summary = "gShare's /metrics does not answer, so its other alerts cannot fire."
    scene.expect_alerts("GshareUnreachable", at=7)
    scene.expect_alerts("GshareUnreachable", (CRITICAL, summary), at=8)
    scene.check()
