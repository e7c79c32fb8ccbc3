"""Pages as exporters serve them, written from their published names, labels and units.

`cards` maps UUIDs to `CardUsage`, as `FakeCluster.cards_on` does. A figure of None leaves its series out.
"""

import json

MIB = 2**20
MODEL = "NVIDIA A100-SXM4-40GB"
CARD_MIB = 40960

_HAMI = {
    "old": {
        "card": ("HostCoreUtilization", "HostGPUMemoryUsage"),
        "card_labels": ("deviceidx", "deviceuuid", "devicetype"),
        "pod": (
            "Device_utilization_desc_of_container",
            "vGPU_device_memory_usage_in_bytes",
            "Device_last_kernel_of_container",
        ),
        "pod_labels": ("podnamespace", "podname", "ctrname", "vdeviceid", "deviceuuid"),
    },
    "new": {
        "card": ("hami_host_gpu_utilization_ratio", "hami_host_gpu_memory_used_bytes"),
        "card_labels": ("device_index", "device_uuid", "device_type"),
        "pod": (
            "hami_container_device_utilization_ratio",
            "hami_vgpu_memory_used_bytes",
            "hami_container_last_kernel_elapsed_seconds",
        ),
        "pod_labels": ("namespace", "pod", "container", "vdevice_index", "device_uuid"),
    },
}


def page(rows):
    """Write rows of a name, labels and a value in the text format."""
    families = {}
    for name, labels, value in rows:
        if value is not None:
            pairs = ",".join(f"{key}={json.dumps(str(text), ensure_ascii=False)}" for key, text in labels.items())
            number = repr(value).replace("nan", "NaN")
            families.setdefault(name, []).append(f"{name}{{{pairs}}} {number}" if pairs else f"{name} {number}")
    lines = []
    for name, samples in families.items():
        kind = "counter" if name.endswith("_total") else "gauge"
        lines += [f"# HELP {name} {name.replace('_', ' ')}", f"# TYPE {name} {kind}", *samples]
    return "".join(f"{line}\n" for line in lines)


def hami(cards, *, names="new", seconds_since_launch=None):
    """One node's vGPU monitor. `names` is "old" up to HAMi 2.8."""
    version, rows = _HAMI[names], []

    def add(scope, label_values, values):
        labels = dict(zip(version[f"{scope}_labels"], label_values, strict=True), zone="vGPU")
        rows.extend((name, labels, value) for name, value in zip(version[scope], values, strict=True))

    for index, (uuid, card) in enumerate(cards.items()):
        add("card", (index, uuid, f"NVIDIA-{MODEL}"), (card.percent, card.memory_bytes))
        for pod, use in card.users.items():
            add("pod", (*pod, "session", 0, uuid), (use.percent, use.memory_bytes, seconds_since_launch))
    return page(rows)


def dcgm(cards, *, node, hostname_label="Hostname", mig=False, xid=0, **more_labels):
    """One node's dcgm-exporter. With `mig`, each card has two instances, and its load is on the second."""
    rows = []
    for index, (uuid, card) in enumerate(cards.items()):
        labels = {"gpu": index, "UUID": uuid, "pci_bus_id": f"00000000:{index + 7:02X}:00.0"}
        labels |= {"device": f"nvidia{index}", "modelName": MODEL, hostname_label: node}
        labels |= {"DCGM_FI_DRIVER_VERSION": "550.54.15", **more_labels}
        used_mib = (card.memory_bytes or 0) // MIB
        for instance, percent in [(1, 0), (2, card.percent)] if mig else [(None, card.percent)]:
            own = labels | {"GPU_I_PROFILE": "3g.20gb", "GPU_I_ID": instance} if mig else labels
            load = percent if percent is not None and 0 <= percent <= 100 else 0
            fields = {
                "DEV_GPU_UTIL": 0 if mig else percent,
                "PROF_GR_ENGINE_ACTIVE": load / 100 if mig else None,
                "DEV_FB_USED": used_mib,
                "DEV_FB_FREE": CARD_MIB - used_mib,
                "DEV_GPU_TEMP": round(31 + load * 0.4),
                "DEV_POWER_USAGE": 55 + load * 3.1,
                "DEV_SM_CLOCK": 1410 if load else 210,
                "DEV_MEM_CLOCK": 1215,
            }
            rows += [(f"DCGM_FI_{name}", own, value) for name, value in fields.items()]
            rows.append(
                ("DCGM_FI_DEV_XID_ERRORS", own | {"err_code": xid, "err_msg": "Error" if xid else "No Error"}, xid)
            )
    return page(rows)


def cadvisor(pods):
    """One kubelet's cAdvisor. `pods` maps each `PodName` to its CPU seconds so far and its bytes of memory."""
    rows = []
    for pod, (seconds, memory_bytes) in pods.items():
        # The pod's own cgroup has series too, with no container, which a careless sum counts twice.
        for container, cgroup in [("", ""), ("session", "/4f1c")]:
            labels = {"container": container, "id": f"/kubepods/burstable/pod{pod.name}{cgroup}"}
            labels |= {"image": container and "example.org/lab:1", "namespace": pod.namespace, "pod": pod.name}
            rows.append(("container_cpu_usage_seconds_total", labels | {"cpu": "total"}, seconds))
            rows.append(("container_memory_working_set_bytes", labels, memory_bytes))
    return page(rows)


def cadvisor_traffic(pods):
    """`pods` maps each `PodName` to the bytes it received. It sent, read and wrote 2, 3 and 4 times as many."""
    rows = []
    for pod, received in pods.items():
        labels = {"namespace": pod.namespace, "pod": pod.name}
        rows.append(("container_network_receive_bytes_total", labels | {"interface": "eth0"}, received))
        rows.append(("container_network_transmit_bytes_total", labels | {"interface": "eth0"}, 2 * received))
        for container in ("", "main"):
            disk = labels | {"container": container, "device": "/dev/nvme0n1"}
            rows.append(("container_fs_reads_bytes_total", disk, 3 * received))
            rows.append(("container_fs_writes_bytes_total", disk, 4 * received))
    return page(rows)


def node_exporter(*, node, uptime_seconds, cpus=2, busy=0.25):
    """A machine of 512 GiB, half of it free, whose disk is 40 % full, and that receives 1 MB a second."""
    root = {"device": "/dev/nvme0n1p1", "fstype": "ext4", "mountpoint": "/"}
    modes = {"idle": 1 - busy, "user": busy, "system": 0}
    return page(
        [
            ("node_uname_info", {"machine": "x86_64", "nodename": node, "sysname": "Linux"}, 1),
            *(
                ("node_cpu_seconds_total", {"cpu": cpu, "mode": mode}, share * uptime_seconds)
                for cpu in range(cpus)
                for mode, share in modes.items()
            ),
            ("node_memory_MemTotal_bytes", {}, 512 * 2**30),
            ("node_memory_MemAvailable_bytes", {}, 256 * 2**30),
            ("node_filesystem_size_bytes", root, 10**12),
            ("node_filesystem_avail_bytes", root, 6 * 10**11),
            ("node_disk_read_bytes_total", {"device": "nvme0n1"}, 2e6 * uptime_seconds),
            ("node_disk_written_bytes_total", {"device": "nvme0n1"}, 1e6 * uptime_seconds),
            ("node_network_receive_bytes_total", {"device": "eth0"}, 1e6 * uptime_seconds),
            ("node_network_transmit_bytes_total", {"device": "eth0"}, 5e5 * uptime_seconds),
        ]
    )


def kube_state(pods, restarts=()):
    """kube-state-metrics. `pods` maps each `PodName` to its node and its phase."""
    rows = []
    for pod, (node, phase) in pods.items():
        labels = {"namespace": pod.namespace, "pod": pod.name, "uid": f"uid-{pod.name}"}
        rows.append(("kube_pod_info", labels | {"node": node, "host_network": "false"}, 1))
        rows.append(
            ("kube_pod_container_status_restarts_total", labels | {"container": "main"}, dict(restarts).get(pod, 0))
        )
        for each in ("Pending", "Succeeded", "Failed", "Unknown", "Running"):
            rows.append(("kube_pod_status_phase", labels | {"phase": each}, int(each == phase)))
    return page(rows)


def dcgm_xids(uuid, *, node, gauge=0, counts=None, is_readable=True, labels_code=True):
    """What dcgm-exporter says of one card's Xids. `counts`, by code, is the series that is off by default.

    A `gauge` of None leaves that out, as newer drivers do until the first Xid. Old ones label no code.
    """
    labels = {"gpu": 0, "UUID": uuid, "device": "nvidia0", "modelName": MODEL, "Hostname": node}
    code = {"err_code": gauge, "err_msg": "Error" if gauge else "No Error"} if labels_code else {}
    rows = [
        ("DCGM_FI_DEV_GPU_TEMP", labels, 34 if is_readable else None),
        ("DCGM_FI_DEV_XID_ERRORS", labels | code, gauge),
    ]
    if counts is not None:
        window = labels | {"window_size_in_ms": 300_000}
        counted = [("DCGM_EXP_XID_ERRORS_COUNT", window | {"xid": xid}, count) for xid, count in counts.items()]
        rows += counted or [("DCGM_EXP_XID_ERRORS_COUNT", window, 0)]
    return page(rows)
