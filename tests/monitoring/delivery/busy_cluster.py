"""The series of a busy cluster, made up from its exporters' published names and labels.

Each team has one pod on each of four cards. Each node has eight cards and 16 CPUs.
"""

import itertools

from apps.monitoring.tenants import series as tenant
from tests.support import remote_write

PODS_PER_TEAM, CARDS_PER_NODE, CPUS = 4, 8, 16

# For each pod's own cgroup, and again for its container.
_CADVISOR = [
    "cpu_usage_seconds_total",
    "cpu_user_seconds_total",
    "cpu_system_seconds_total",
    "cpu_cfs_periods_total",
    "cpu_cfs_throttled_periods_total",
    "memory_working_set_bytes",
    "memory_usage_bytes",
    "memory_max_usage_bytes",
    "memory_rss",
    "memory_cache",
    "memory_failcnt",
    "fs_reads_bytes_total",
    "fs_writes_bytes_total",
    "oom_events_total",
    "processes",
    "threads",
    "start_time_seconds",
    "last_seen",
]
_NETWORK = list(itertools.product(["receive", "transmit"], ["bytes", "packets", "errors", "packets_dropped"]))
_KUBE_STATE = [
    "info",
    "created",
    "start_time",
    "owner",
    "container_info",
    "container_status_ready",
    "container_status_running",
    "container_status_restarts_total",
]
_HAMI = ["container_device_utilization_ratio", "vgpu_memory_used_bytes", "vgpu_memory_limit_bytes"]
_DCGM = [
    "GPU_UTIL",
    "MEM_COPY_UTIL",
    "ENC_UTIL",
    "DEC_UTIL",
    "FB_USED",
    "FB_FREE",
    "GPU_TEMP",
    "MEMORY_TEMP",
    "POWER_USAGE",
    "TOTAL_ENERGY_CONSUMPTION",
    "SM_CLOCK",
    "MEM_CLOCK",
    "XID_ERRORS",
    "PCIE_REPLAY_COUNTER",
]
_CPU_MODES = ["idle", "iowait", "irq", "nice", "softirq", "steal", "system", "user"]
_RECORDED = [name for name in tenant.DEFAULT_GPU_SET if name.startswith("tenant:gpu_")]


def label_sets(namespaces):
    found = []
    for number, (namespace, _) in enumerate(itertools.product(namespaces, range(PODS_PER_TEAM))):
        node, card = f"node{number // CARDS_PER_NODE}", f"GPU-{number:032x}"
        pod = {"namespace": namespace, "pod": f"train-{number}"}
        found += _of_pod(pod, node, card)
        found += [(f"DCGM_FI_DEV_{name}", {"UUID": card, "Hostname": node, "job": "dcgm"}) for name in _DCGM]
        if number % CARDS_PER_NODE == 0:
            times = itertools.product(map(str, range(CPUS)), _CPU_MODES)
            found += [("node_cpu_seconds_total", {"instance": node, "cpu": cpu, "mode": mode}) for cpu, mode in times]
    return [tuple(sorted({"__name__": name, **labels}.items())) for name, labels in found]


def _of_pod(pod, node, card):
    cgroup = pod | {"job": "kubelet", "instance": node, "id": f"/kubepods/burstable/pod{card}"}
    container = cgroup | {"container": "main", "id": f"{cgroup['id']}/4f1c", "image": "example.org/train:1"}
    state = pod | {"job": "kube-state-metrics", "uid": card}
    for name in _CADVISOR:
        yield from ((f"container_{name}", labels) for labels in (cgroup, container))
    yield from ((f"container_network_{way}_{what}_total", cgroup | {"interface": "eth0"}) for way, what in _NETWORK)
    yield from ((f"kube_pod_{name}", state) for name in _KUBE_STATE)
    for phase in ("Pending", "Running", "Succeeded", "Failed", "Unknown"):
        yield "kube_pod_status_phase", state | {"phase": phase}
    for kind, resource in itertools.product(["requests", "limits"], ["cpu", "memory", "nvidia_com_gpu"]):
        yield f"kube_pod_container_resource_{kind}", state | {"resource": resource}
    yield from ((f"hami_{name}", pod | {"job": "hami", "instance": node, "device_uuid": card}) for name in _HAMI)
    yield from ((name, pod | {"UUID": card}) for name in _RECORDED)


def record(url, labelled, seconds):
    """Give each series a sample at each of these Unix times. No two samples are alike."""
    samples = {
        labels: [(round(at * 1000), number + step / 1000) for step, at in enumerate(seconds)]
        for number, labels in enumerate(labelled)
    }
    remote_write.send(url, samples)
