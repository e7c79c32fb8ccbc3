"""Every series that gShare's pages, rules and dashboards expect Prometheus to scrape, and what each is for."""

from typing import NamedTuple

from apps.monitoring.rules import readings
from apps.runtimes import exporters


class Expected(NamedTuple):
    names: tuple[str, ...]  # Any one will do.
    purpose: str  # What suffers without it. The panels that it would empty are worked out from their queries.
    is_occasional: bool = False  # A healthy exporter may have none just now, so it is never reported.
    fix: str = ""  # In place of its exporter's.


class Exporter(NamedTuple):
    name: str
    fix_for_all: str
    fix_for_some: str
    series: tuple[Expected, ...]
    is_for_gpus: bool = False


def _always(name: str, purpose: str, *, fix: str = "") -> Expected:
    return Expected((name,), purpose, fix=fix)


def _at_times(names: str | tuple[str, ...], purpose: str) -> Expected:
    return Expected((names,) if isinstance(names, str) else names, purpose, is_occasional=True)


_PROFILING = (
    "Have dcgm-exporter collect the fields of deploy/monitoring/dcgm-counters.csv. Profiling also takes a data-centre "
    "card since Volta, and the SYS_ADMIN capability."
)
_CLOCKS = "the monitoring page's clocks"
_THROTTLING = "the alert GPUThrottleFractionOverOne"
_HOSTS = "the monitoring page's hosts"
_ALLOCATION = "pending pods, and the allocation of pods outside gShare"
_SESSIONS = "each session's exact share"
_TRAFFIC = "each team's requests"
_POD_TRAFFIC = "each pod's network and disk traffic"

POD_RESTARTS = "kube_pod_container_status_restarts_total"
POD_NETWORK = ("container_network_receive_bytes_total", "container_network_transmit_bytes_total")
POD_DISK = ("container_fs_reads_bytes_total", "container_fs_writes_bytes_total")

DCGM = Exporter(
    "dcgm-exporter",
    fix_for_all="Run dcgm-exporter on every GPU node, and scrape it. `make deploy-monitoring` does both.",
    fix_for_some="Have dcgm-exporter collect the fields of deploy/monitoring/dcgm-counters.csv. A card that does not "
    "support a field has no series for it.",
    is_for_gpus=True,
    series=(
        _always(exporters.DCGM_PERCENT, "utilization and idle detection without HAMi"),
        _always(exporters.DCGM_ENGINE_RATIO, "utilization and idle detection under MIG", fix=_PROFILING),
        _always(exporters.DCGM_TENSOR_RATIO, "tensor saturation", fix=_PROFILING),
        _always(exporters.DCGM_MEMORY_COPY_PERCENT, "memory activity"),
        _always(exporters.DCGM_USED_MIB, "memory use, and the shares of pods outside gShare"),
        _always(exporters.DCGM_FREE_MIB, "the shares of pods outside gShare"),
        _always(exporters.DCGM_WATTS, "each card's and team's power"),
        _always(exporters.DCGM_LIMIT_WATTS, "power against the limit"),
        _always(exporters.DCGM_MILLIJOULES, "exact energy, which is otherwise estimated from power"),
        _always(exporters.DCGM_CELSIUS, "temperatures, and telling that a card answers"),
        _always(exporters.DCGM_SM_MEGAHERTZ, _CLOCKS),
        _always(exporters.DCGM_MEMORY_MEGAHERTZ, _CLOCKS),
        _always(exporters.DCGM_POWER_THROTTLED_NANOSECONDS, _THROTTLING),
        _always(exporters.DCGM_THERMAL_THROTTLED_NANOSECONDS, _THROTTLING),
        _always(exporters.DCGM_UNCORRECTED_ECC_ERRORS, "counts of memory errors"),
        _at_times(exporters.DCGM_XID, "fencing a card after a fatal Xid"),
        _always(exporters.DCGM_XID_COUNT, "noticing an Xid that repeats"),
    ),
)

HAMI = Exporter(
    "HAMi's monitor",
    fix_for_all="Scrape port 9394 of every pod of HAMi's device plugin. Its Service reaches only one node at a time.",
    fix_for_some="Let the scrape keep all of the monitor's series.",
    is_for_gpus=True,
    series=(
        Expected(exporters.HAMI_CARD_PERCENT, "telling a shared card's sessions apart"),
        Expected(exporters.HAMI_CARD_BYTES, "memory use without dcgm-exporter"),
        _at_times(exporters.HAMI_POD_PERCENT, "a share's utilization and idle detection"),
        _at_times(exporters.HAMI_POD_BYTES, "a share's memory use"),
        _at_times(exporters.HAMI_POD_LIMIT_BYTES, "the shares of pods outside gShare"),
        _at_times(exporters.HAMI_POD_SECONDS_SINCE_LAUNCH, "noticing short bursts of work"),
        _at_times(exporters.HAMI_POD_MIG, "telling that a card is under MIG"),
    ),
)

KUBE_STATE = Exporter(
    "kube-state-metrics",
    fix_for_all="Run kube-state-metrics, and scrape it. `make deploy-monitoring` does both.",
    fix_for_some="Have it watch pods, nodes and services, and take these names into any allow-list that it has.",
    series=(
        _always("kube_pod_info", "the monitoring page's pods"),
        _always(POD_RESTARTS, "each pod's restarts"),
        _always("kube_pod_status_phase", _ALLOCATION),
        _always("kube_pod_container_resource_requests", _ALLOCATION),
        _always("kube_pod_container_resource_limits", "pods' limits"),
        _always("kube_node_status_capacity", "allocatable cards"),
        _always("kube_node_status_allocatable", "allocatable cards"),
        _always("kube_service_info", "each team's requests through Traefik"),
    ),
)

NODE_EXPORTER = Exporter(
    "node-exporter",
    fix_for_all="Run node-exporter on every node, and scrape it. `make deploy-monitoring` does both.",
    fix_for_some="Leave its uname, cpu, meminfo, filesystem, diskstats and netdev collectors on.",
    series=tuple(
        _always(f"node_{name}", _HOSTS)
        for name in (
            *("uname_info", "cpu_seconds_total", "memory_MemAvailable_bytes", "memory_MemTotal_bytes"),
            *("filesystem_avail_bytes", "filesystem_size_bytes", "disk_read_bytes_total", "disk_written_bytes_total"),
            *("network_receive_bytes_total", "network_transmit_bytes_total"),
        )
    ),
)

CADVISOR = Exporter(
    "cAdvisor",
    fix_for_all="Scrape /metrics/cadvisor of every kubelet.",
    fix_for_some="Let the scrape keep these series.",
    series=(
        _always(exporters.CADVISOR_CPU_SECONDS, "each team's CPU series"),
        _always(exporters.CADVISOR_MEMORY_BYTES, "each team's memory series"),
        *(_always(name, _POD_TRAFFIC) for name in POD_NETWORK),
        *(_at_times(name, _POD_TRAFFIC) for name in POD_DISK),  # Only once a container has touched a local disk.
    ),
)

INGRESS = Exporter(
    "The ingress controller",
    fix_for_all="Turn on the metrics of ingress-nginx or Traefik, and scrape them.",
    fix_for_some="Let the scrape keep these series.",
    series=(
        Expected(("nginx_ingress_controller_build_info", "traefik_config_reloads_total"), _TRAFFIC),
        _at_times(("nginx_ingress_controller_requests", "traefik_service_requests_total"), _TRAFFIC),
    ),
)

GSHARE = Exporter(
    "gShare",
    fix_for_all="Scrape gShare's /metrics with GSHARE_METRICS_TOKEN, in a job named gshare.",
    fix_for_some="Let the scrape keep all of gShare's series.",
    series=(
        _at_times(readings.SESSION_SHARE, _SESSIONS),
        _at_times(readings.SESSION_CORES, _SESSIONS),
        _at_times(readings.SESSION_BYTES, _SESSIONS),
        _at_times(readings.SESSION_PARKED, "leaving parked pods out of what teams hold"),
        _at_times("gshare_queue_gpus", "cards that are queued for"),
        _always("gshare_task_period_seconds", "the alert GshareTaskStalled"),
        _at_times("gshare_task_last_success_timestamp_seconds", "the alert GshareTaskStalled"),
        _always("gshare_cluster_connected", "the alert GshareClusterSilent"),
        _at_times("gshare_ledger_breaches", "the alert GshareLedgerBreach"),
        _always("gshare_ledger_check_timestamp_seconds", "the alert GshareLedgerUnchecked"),
    ),
)

EXPORTERS = (DCGM, HAMI, KUBE_STATE, NODE_EXPORTER, CADVISOR, INGRESS, GSHARE)
UP = "up"  # Prometheus's own.


def names_of(*expected: Expected) -> frozenset[str]:
    return frozenset(name for each in expected for name in each.names)


NAMES = names_of(*(each for exporter in EXPORTERS for each in exporter.series)) | {UP}
