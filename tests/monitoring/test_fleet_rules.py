"""The node, cluster and efficiency groups, against values worked out from each scene."""

import pytest

from apps.monitoring.rules import groups
from apps.monitoring.rules.builders import Site
from apps.runtimes.usage import PodName
from tests.monitoring import victoria_metrics
from tests.monitoring.pages import dcgm_fields, kube_node, kube_pod
from tests.monitoring.scene import ANNA, BEN, CARD, GIB
from tests.support import exporters

pytestmark = pytest.mark.embedded

CLEO, DAN = PodName("team-c", "notebook"), PodName("team-c", "waiting")
CARDS = [("n1", "0", "GPU-1"), ("n1", "1", "GPU-2"), ("n2", "0", "GPU-3")]
BLANK = 2147483634  # DCGM's "not supported".

# fmt: off
READINGS = {                   # GPU-1   GPU-2   GPU-3's two MIG instances, of 10 and 30 GiB
    "DEV_GPU_UTIL":             (50,     10,     0,      0),
    "PROF_GR_ENGINE_ACTIVE":    (0.45,   0.05,   0.8,    0.2),
    "PROF_PIPE_TENSOR_ACTIVE":  (0.4,    0.2,    0.4,    0),
    "DEV_MEM_COPY_UTIL":        (20,     4,      BLANK,  BLANK),
    "DEV_FB_USED":              (10240,  2048,   1024,   3072),
    "DEV_FB_FREE":              (30720,  38912,  9216,   27648),
    "DEV_POWER_USAGE":          (200,    100,    250,    250),
    "DEV_POWER_MGMT_LIMIT":     (400,    0,      250,    250),
    "DEV_GPU_TEMP":             (60,     40,     70,     70),
    "DEV_XID_ERRORS":           (None,   79,     0,      0),
    "DEV_ECC_DBE_VOL_TOTAL":    (0,      2,      1,      1),
}
GROWTH_EACH_MINUTE = {
    "DEV_TOTAL_ENERGY_CONSUMPTION": (9e6,   None,   12e6,   12e6),
    "DEV_POWER_VIOLATION":          (15e9,  90e9,   30e9,   30e9),
    "DEV_THERMAL_VIOLATION":        (0,     6e9,    66e9,   66e9),
}
OF_CARDS = {
    "gpu:info:group":                       (1,         1,          1),
    "gpu:util:percent":                     (50,        10,         35),
    "gpu:engine_active:ratio":              (0.45,      0.05,       0.35),
    "gpu:tensor_active:ratio":              (0.4,       0.2,        0.1),
    "gpu:mem_copy_util:percent":            (20,        4,          None),
    "gpu:fb_used:bytes":                    (10 * GIB,  2 * GIB,    4 * GIB),
    "gpu:fb_free:bytes":                    (30 * GIB,  38 * GIB,   36 * GIB),
    "gpu:power:watts":                      (200,       100,        250),
    "gpu:power_limit:watts":                (400,       None,       250),
    "gpu:energy_joules:increase1m":         (9000,      6000,       12000),
    "gpu:temperature:celsius":              (60,        40,         70),
    "gpu:last_xid:code":                    (0,         79,         0),
    "gpu:uncorrected_ecc_errors:max":       (0,         2,          1),
    "gpu:tensor_saturation:avg5m":          (0.4,       0.2,        0.1),
    "gpu:util_per_watt:avg5m":              (0.25,      0.1,        0.14),
    "gpu:power_throttle_fraction:rate5m":   (0.25,      1,          0.5),
    "gpu:thermal_throttle_fraction:rate5m": (0,         0.1,        1),
}
OF_NODES = {
    "node:gpu_count:total":             (2,         1),
    "node:gpu_count:allocatable":       (1,         1),
    "node:gpu_util:avg":                (30,        35),
    "node:tensor_active:avg":           (0.3,       0.1),
    "node:fb_used_bytes:sum":           (12 * GIB,  4 * GIB),
    "node:power_watts:sum":             (300,       250),
    "node:power_of_limit:ratio":        (0.5,       1),
    "node:energy_joules:increase1m":    (15000,     12000),
}
OF_CLUSTER = {
    "cluster:gpu_count:total":          3,
    "cluster:gpu_count:allocatable":    2,
    "cluster:gpu_count:allocated":      1.25,
    "cluster:gpu_count:pending":        2,
    "cluster:gpu_count:free":           1.75,
    "cluster:gpu_util:avg":             95 / 3,
    "cluster:gpu_power_watts:sum":      550,
}
# fmt: on


def of_pods(values, **labels):
    return [({"namespace": pod.namespace, "pod": pod.name, **labels}, value) for pod, value in values.items()]


def of_namespaces(**values):
    return [({"namespace": f"team-{letter}"}, value) for letter, value in values.items()]


def scrape_three_cards(scene, *, copy, honor_labels):
    """Anna and Ben take turns on GPU-1, so it is reported for each of them."""
    reports = [(0, CARDS[0], {"namespace": pod.namespace, "pod": pod.name}) for pod in (ANNA, BEN)]
    reports += [(1, CARDS[1], {}), (2, CARDS[2], {"GPU_I_ID": 1}), (3, CARDS[2], {"GPU_I_ID": 2})]
    for column, (node, index, uuid), labels in reports:
        for table in (READINGS, GROWTH_EACH_MINUTE):
            fields = {name: row[column] for name, row in table.items()}
            page = dcgm_fields(uuid, fields, gpu=index, Hostname=node, **labels)
            scene.scrape(f"dcgm-{node}-{copy}", page, growing=table is GROWTH_EACH_MINUTE, honor_labels=honor_labels)


def test_every_rule_of_the_fleet_counts_each_card_and_pod_once(scene):
    cluster_state = [
        kube_node("n1", slots=20, healthy_slots=10),
        kube_node("n2", slots=1, healthy_slots=1),
        *(kube_pod(pod, "Running", {"gpu": 1}, node="n1") for pod in (ANNA, BEN)),
        kube_pod(CLEO, "Running", {"gpu": 1, "gpumem": 10000, "gpucores": 20}, node="n1"),
        kube_pod(DAN, "Pending", {"gpu": 2}),
        kube_pod(PodName("team-d", "done"), "Succeeded", {"gpu": 8}, node="n1"),
    ]
    queue = exporters.page([("gshare_queue_gpus", {"namespace": name}, n) for name, n in [("team-c", 0.5), ("e", 0)]])
    for copy, honor_labels in enumerate([False, True]):
        scrape_three_cards(scene, copy=copy, honor_labels=honor_labels)
        scene.scrape(f"kube-{copy}", "".join(cluster_state), node=f"host{copy}", honor_labels=honor_labels)
        scene.gshare({CLEO: (0.25, 0.2)}, uuid="GPU-2", job=f"gshare-{copy}", honor_labels=honor_labels)
        scene.scrape(f"gshare-{copy}", queue, namespace="gshare", honor_labels=honor_labels)

    cards = [{"node": node, "gpu": gpu, "UUID": uuid, "modelName": exporters.MODEL} for node, gpu, uuid in CARDS]
    resources = [
        *of_pods({ANNA: 1, BEN: 1, CLEO: 1, DAN: 2}, resource="nvidia_com_gpu"),
        *of_pods({CLEO: 10000}, resource="nvidia_com_gpumem"),
        *of_pods({CLEO: 20}, resource="nvidia_com_gpucores"),
    ]
    expected = {
        **{name: zip(cards, values, strict=True) for name, values in OF_CARDS.items()},
        **{name: zip([{"node": "n1"}, {"node": "n2"}], values, strict=True) for name, values in OF_NODES.items()},
        **{name: [({}, value)] for name, value in OF_CLUSTER.items()},
        "pod:gpu_count:allocated": of_pods({ANNA: 0.5, BEN: 0.5, CLEO: 0.25}),
        "pod:gpu_count:pending": of_pods({DAN: 2}),
        "pod:gpu_resource:requests": resources,
        "pod:gpu_resource:limits": resources,
        "namespace:gpu_count:allocated": of_namespaces(a=0.5, b=0.5, c=0.25),
        "namespace:gpu_count:pending": of_namespaces(c=2),
        "namespace:gpu_count:queued": of_namespaces(c=0.5),
    }
    for name, values in expected.items():
        scene.expect_of(name, [(labels, value) for labels, value in values if value is not None])
    scene.check()
    victoria_metrics.check(scene)

    published = {rule.record for group in groups.every(Site())[1:] for rule in group.rules if rule.meaning}
    assert expected.keys() == published


def test_a_pod_outside_gshare_counts_by_what_it_asked_hami_for(scene):
    for uuid, node, mib in [("GPU-1", "small", 16384), ("GPU-2", "large", 40960)]:
        scene.scrape(f"dcgm-{node}", dcgm_fields(uuid, {"DEV_FB_USED": 0, "DEV_FB_FREE": mib}, hostname=node))
    running = {
        "by-memory": ([{"gpu": 1, "gpumem": 4096, "gpucores": 10}], 0.25),
        "by-cores": ([{"gpu": 2, "gpumem": 4096, "gpucores": 50}], 1),
        "by-percent": ([{"gpu": 1, "gpumem": 0, "gpumem_percentage": 30}], 0.3),
        "all-memory": ([{"gpu": 1, "gpucores": 10}], 1),
        "too-much": ([{"gpu": 1, "gpumem": 99999}], 1),
        "two-containers": ([{"gpu": 1, "gpumem": 8192}, {"gpu": 1}, {}], 1.5),
    }
    pages = [
        kube_pod(PodName("team-a", name), "Running", *limits, node="small") for name, (limits, _) in running.items()
    ]
    pages += [
        kube_pod(BEN, "Pending", {"gpu": 1, "gpumem": 4096}),
        kube_pod(CLEO, "Running", {"gpu": 0}, node="small"),
        kube_pod(PodName("kube-system", "burn-in"), "Running", {"gpu": 1}, node="large"),
    ]
    scene.scrape("kube", "".join(pages))
    scene.hami(0, {PodName("team-a", "by-memory"): (0, 0, 1)})  # It has made up a limit of one byte.

    shares = {PodName("team-a", name): share for name, (_, share) in running.items()}
    scene.expect_of("pod:gpu_count:allocated", of_pods(shares))
    scene.expect_of("namespace:gpu_count:allocated", of_namespaces(a=5.05))
    scene.expect_of("namespace:gpu_count:pending", of_namespaces(b=0.1))
    scene.expect_of("cluster:gpu_count:allocated", [({}, 6.05)])
    scene.expect_of("cluster:gpu_count:free", [({}, 0)])
    scene.check()


def test_only_running_pods_earn_gpu_hours_even_while_an_exporter_still_names_the_others(scene):
    pods = {
        phase: PodName(f"team-{phase[0].lower()}", "job") for phase in ("Running", "Pending", "Succeeded", "Failed")
    }
    scene.dcgm(50)
    scene.hami(50, dict.fromkeys(pods.values(), (1, 1, CARD / 4)))
    for phase, pod in pods.items():
        scene.scrape("kube", kube_pod(pod, phase, {"gpu": 1, "gpumem_percentage": 25}, node="n1"))
    four_minutes = "sum_over_time(namespace:gpu_count:allocated[3m30s]) / 60"
    scene.expect_of(four_minutes, of_namespaces(r=0.25 * 4 / 60))
    scene.expect_of("cluster:gpu_count:free", [({}, 0.75)])
    scene.check()


def test_an_empty_cluster_has_nothing_allocated_or_pending_and_a_node_with_no_slots_is_left_out(scene):
    scene.dcgm(0)
    scene.scrape("dcgm-n2", dcgm_fields("GPU-2", {"DEV_GPU_UTIL": 0}, Hostname="dcgm-exporter-x7k"), node="n2")
    scene.scrape("kube", kube_node("n1", slots=10, healthy_slots=10) + kube_node("n2", slots=0, healthy_slots=0))
    scene.expect_of("node:gpu_count:total", [({"node": "n1"}, 1), ({"node": "n2"}, 1)])
    for count, value in {"allocatable": 1, "allocated": 0, "pending": 0, "free": 2}.items():
        scene.expect_of(f"cluster:gpu_count:{count}", [({}, value)])
    scene.check()


def test_efficiency_is_a_mean_over_five_minutes_and_survives_a_card_that_reads_no_power(scene):
    scene.scrape("dcgm", dcgm_fields("GPU-1", {"DEV_POWER_USAGE": 0}))
    scene.scrape("dcgm", dcgm_fields("GPU-1", {"DEV_GPU_UTIL": 10, "PROF_PIPE_TENSOR_ACTIVE": 0.1}), growing=True)
    card = {"UUID": "GPU-1", "modelName": exporters.MODEL}
    # Prometheus 3 leaves the first of the six samples out of the range, and so reads 30 and 0.3.
    scene.expect_of("gpu:util_per_watt:avg5m >= bool 25 and gpu:util_per_watt:avg5m <= 30", [(card, 1)])
    scene.expect_of("gpu:tensor_saturation:avg5m / gpu:util_per_watt:avg5m", [(card, 0.01)])
    scene.check()


def test_a_counter_that_restarts_gives_no_spike(scene):
    scene.dcgm(50)
    card = {"node": "n1", "gpu": "0", "UUID": "GPU-1", "modelName": exporters.MODEL}
    for field, each_minute in [("TOTAL_ENERGY_CONSUMPTION", 9e6), ("POWER_VIOLATION", 15e9)]:
        labels = scene.site | {"__name__": f"DCGM_FI_DEV_{field}", "UUID": "GPU-1"}
        scene.store(labels, [each_minute * minutes for minutes in (900, 901, 902, 903, 904, 1)])
    scene.expect_of("gpu:energy_joules:increase1m", [(card, 9000)])
    scene.expect_of("gpu:power_throttle_fraction:rate5m", [(card, 0.25)])
    scene.check()


def test_the_rules_record_which_exporters_they_believe(scene):
    scene.only("control_plane")
    scene.dcgm(50)
    scene.hami(50, {}, namespace="gpu-sharing")
    scene.expect_of("exporter:believed:group", [({"reading": "DCGM_FI_DEV_GPU_UTIL"}, 1)])
    scene.check()


def test_a_tenants_own_exporter_adds_no_card_pod_or_throttling(scene):
    scene.dcgm(50)
    forged = [
        dcgm_fields("GPU-9", {"DEV_GPU_UTIL": 1, "DEV_FB_USED": 1}),
        kube_pod(BEN, "Running", {"gpu": 1}, node="n1"),
        kube_node("n1", slots=1, healthy_slots=1),
        exporters.page([("gshare_queue_gpus", {"namespace": "team-b"}, 1)]),
    ]
    scene.scrape("own", "".join(forged), namespace="team-a")
    scene.scrape("own", dcgm_fields("GPU-1", {"DEV_POWER_VIOLATION": 6e9}), namespace="team-a", growing=True)
    scene.expect_of("cluster:gpu_count:free", [({}, 1)])
    scene.expect_of('count({__name__=~"(namespace|pod):.+|.+:(allocatable|pending)|.+_throttle_.+"})', [])
    scene.check()


def test_without_dcgm_the_fleets_groups_record_nothing(scene):
    scene.hami(50, {ANNA: (20, GIB, 10 * GIB)})
    scene.gshare({ANNA: (0.25, 0.25)})
    scene.scrape("kube", kube_pod(ANNA, "Running", {"gpu": 1}, node="n1") + kube_pod(BEN, "Pending", {"gpu": 1}))
    scene.scrape("kube", kube_node("n1", slots=10, healthy_slots=10))
    scene.expect_of('count({__name__=~"(gpu|node|cluster|namespace|pod):.+"})', [])
    scene.expect(share={ANNA: 0.25})
