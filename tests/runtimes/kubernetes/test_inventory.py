import json
from dataclasses import replace

import pytest

from apps.runtimes.kubernetes.inventory import node_reports, nodes_matching
from apps.runtimes.protocol import DeviceReport, LabelledDevice, NodeReport, ResourceReport, Withheld
from tests.runtimes.kubernetes.samples import A10, node

pytestmark = [pytest.mark.embedded, pytest.mark.quick]

HEALTHY_A10 = DeviceReport("GPU-a", index=0, model="NVIDIA A10", memory_mib=23028, slots=10)
FAILED_T4 = DeviceReport("GPU-b", index=1, model="NVIDIA Tesla T4", memory_mib=15360, slots=4, healthy=False)


def report(of, *foreign_pods):
    [only] = node_reports([of], list(foreign_pods), {})
    return only


def asking(cpu="0", memory="0", **more):
    return {"resources": {"requests": {"cpu": cpu, "memory": memory}}, **more}


def foreign_pod(*containers, allocated="", **spec):
    return {
        "metadata": {"annotations": {"hami.io/vgpu-devices-allocated": allocated}},
        "spec": {"nodeName": "gpu-1", "containers": list(containers)} | spec,
    }


def test_node_offers_what_is_allocatable():
    assert report(node()) == NodeReport(
        "gpu-1", cpu_millis=31850, memory_mib=257672, devices=(HEALTHY_A10,), cordoned=False
    )


def test_node_that_has_only_just_joined_offers_nothing():
    bare = {"metadata": {"name": "new"}, "spec": {}, "status": {}}

    assert report(bare) == NodeReport("new", cpu_millis=0, memory_mib=0, ready=False, cordoned=False)


@pytest.mark.parametrize(
    "register",
    [
        "GPU-a,10,23028,100,NVIDIA-NVIDIA A10,0,true:GPU-b,4,15360,100,NVIDIA-Tesla T4,1,false:",
        "GPU-b,4,15360,100,NVIDIA-Tesla T4,1,false,1,hami-core:"
        "GPU-a,10,23028,100,NVIDIA-NVIDIA A10,0,true,0,hami-core:",
        '[{"id":"GPU-b","index":1,"count":4,"devmem":15360,"devcore":100,"type":"NVIDIA-Tesla T4","numa":1},'
        '{"id":"GPU-a","count":10,"devmem":23028,"devcore":100,"type":"NVIDIA A10","health":true}]',
    ],
    ids=["2.4", "2.5 to 2.7", "2.8 and later"],
)
def test_every_generation_of_hami_gives_the_same_cards(register):
    assert report(node(register=register)).devices == (HEALTHY_A10, FAILED_T4)


@pytest.mark.parametrize(
    "register",
    ["[{", "[1]", "[{}]", "null", "GPU-a,10", "GPU-a,ten,1,1,T4,0,true:", json.dumps([A10 | {"type": None}])],
)
def test_unreadable_annotation_costs_only_its_own_nodes_cards(register, caplog):
    broken, fine = node_reports([node("broken", register=register), node()], [], {})

    assert (broken.devices, broken.cpu_millis) == ((), 31850)
    assert fine.devices == (HEALTHY_A10,)
    assert "on node broken" in caplog.text


@pytest.mark.parametrize(
    "register", [json.dumps([A10 | {"mode": "mig"}]), "GPU-a,7,40960,100,NVIDIA-NVIDIA A100,0,true,0,mig:"]
)
def test_card_in_mig_mode_is_not_offered(register):
    assert report(node(register=register)).devices == ()


@pytest.mark.parametrize(
    ("closed", "withheld"),
    [
        (node(slots="0"), Withheld.PLUGIN_DOWN),
        (node(annotations={"hami.io/device-cordon": "GPU-z, GPU-a"}), Withheld.CORDONED),
        (node(slots="0", register=json.dumps([A10 | {"health": False}])), ""),
    ],
)
def test_card_that_hami_would_not_hand_out_is_unhealthy_and_says_whether_it_has_failed(closed, withheld):
    assert report(closed).devices == (replace(HEALTHY_A10, healthy=False, withheld=withheld),)


def test_extended_resources_have_both_counts_and_what_others_request():
    with_nics = node()
    with_nics["status"]["capacity"] = {"cpu": "32", "hugepages-2Mi": "0", "amd.com/nic": "2", "kubernetes.io/x": "1"}
    with_nics["status"]["allocatable"]["amd.com/nic"] = "1"

    seen = report(with_nics, foreign_pod({"resources": {"requests": {"amd.com/nic": "1"}}}))

    assert seen.resources == (ResourceReport("amd.com/nic", capacity=2, allocatable=1, foreign=1),)


def test_amds_health_labels_and_the_boot_id_are_read():
    states = {"gpu.0": "unhealthy", "gpu.1": "unknown", "nic.3": "Healthy"}
    labelled = node(labels={f"metricsexporter.amd.com.{device}.state": state for device, state in states.items()})
    labelled["status"]["nodeInfo"] = {"bootID": "b-1"}

    seen = report(labelled)

    assert seen.labelled_devices == (LabelledDevice("gpu", "0", healthy=False), LabelledDevice("nic", "3", True))
    assert seen.boot_id == "b-1"


@pytest.mark.parametrize("status", ["False", "Unknown"])
def test_node_is_not_ready_unless_it_says_so(status):
    assert not report(node(ready=status)).ready


@pytest.mark.parametrize(
    ("spec", "schedulable"),
    [
        ({"taints": [{"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}]}, True),
        ({"taints": [{"key": "spot", "effect": "PreferNoSchedule"}]}, True),
        ({"taints": [{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}]}, False),
        ({"taints": [{"key": "maintenance", "effect": "NoExecute"}]}, False),
    ],
)
def test_node_is_schedulable_if_a_sessions_pod_could_land_on_it(spec, schedulable):
    assert report(node(**spec)).schedulable is schedulable


def test_cordon_is_told_apart_from_a_taint():
    seen = report(
        node(unschedulable=True, taints=[{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}])
    )

    assert (seen.cordoned, seen.schedulable) == (True, True)


@pytest.mark.parametrize("prefix", ["nvidia.com/cuda.runtime-version", "nvidia.com/cuda.runtime"])
def test_cuda_version_comes_from_feature_discovery(prefix):
    assert report(node(labels={f"{prefix}.major": "12", f"{prefix}.minor": "4"})).cuda_version == "12.4"


@pytest.mark.parametrize(
    ("pod", "cpu_millis", "memory_mib"),
    [
        (foreign_pod(asking("250m", "1536Mi"), asking("2", "1G"), {}), 2250, 2489),
        (foreign_pod(asking("100u", "129e6")), 1, 123),
        (foreign_pod(asking("1", "2Gi"), initContainers=[asking("3", "1Gi")]), 3000, 2048),
        (foreign_pod(asking("1"), initContainers=[asking("2", restartPolicy="Always")]), 3000, 0),
        (
            foreign_pod(asking("1"), initContainers=[asking("2", restartPolicy="Always"), asking("4")]),
            6000,
            0,
        ),
        (foreign_pod(asking("1"), overhead={"cpu": "250m"}, **asking("4")), 4250, 0),
        (foreign_pod(asking("1", "1Gi"), nodeName="elsewhere"), 0, 0),
    ],
)
def test_foreign_pod_takes_what_the_scheduler_counts(pod, cpu_millis, memory_mib):
    seen = report(node(), pod)

    assert (seen.foreign_cpu_millis, seen.foreign_memory_mib) == (cpu_millis, memory_mib)


def test_foreign_shares_of_a_card_add_up():
    allocations = [
        ";GPU-a,NVIDIA,4096,25:;",
        "GPU-a,NVIDIA,1000,0:GPU-b,NVIDIA,1000,0:;GPU-a[1g.5gb-2],NVIDIA,500,10:;",
        "GPU-a,NVIDIA,-9000,25:;nonsense",
    ]

    [card] = report(node(), *(foreign_pod(allocated=each) for each in allocations)).devices

    assert card == replace(HEALTHY_A10, foreign_memory_mib=5596, foreign_cores_percent=35, foreign_slots=3)


@pytest.mark.parametrize(
    ("limits", "taken"),
    [
        ({"cpu": "2"}, (0, 0, 0)),
        ({"nvidia.com/gpu": "1"}, (23028, 0, 1)),
        ({"nvidia.com/gpu": "1", "nvidia.com/gpumem": "4k", "nvidia.com/gpucores": "30"}, (4000, 30, 1)),
        ({"nvidia.com/gpu": "1", "nvidia.com/gpumem-percentage": "50"}, (11514, 0, 1)),
    ],
)
def test_pod_that_hami_did_not_place_is_counted_by_its_limits(limits, taken):
    [card] = report(node(), foreign_pod({"resources": {"limits": limits}})).devices

    assert (card.foreign_memory_mib, card.foreign_cores_percent, card.foreign_slots) == taken


def rule(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ([[rule("kubernetes.io/hostname", "In", "host-a")]], {"a"}),
        ([[rule("zone", "In", "east"), rule("rack", "Gt", "1")]], {"b"}),
        ([[rule("rack", "Lt", "2")], [rule("zone", "DoesNotExist")]], {"a", "c"}),
        ([[rule("zone", "Exists")]], {"a", "b"}),
        ([[rule("zone", "NotIn", "east")]], {"c"}),
        ([[]], set()),
    ],
)
def test_volume_affinity_is_matched_against_labels(terms, names):
    nodes = [
        node("a", labels={"kubernetes.io/hostname": "host-a", "zone": "east", "rack": "1"}),
        node("b", labels={"zone": "east", "rack": "2"}),
        node("c"),
    ]

    assert nodes_matching(nodes, [{"matchExpressions": rules} for rules in terms]) == names


def test_volume_affinity_can_name_a_node():
    terms = [{"matchFields": [rule("metadata.name", "In", "b")]}]

    assert nodes_matching([node("a"), node("b")], terms) == {"b"}
