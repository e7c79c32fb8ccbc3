"""What exporters call things, in every version that gShare accepts, and the text that they serve."""

from collections.abc import Collection, Mapping
from datetime import datetime

from prometheus_client.parser import text_string_to_metric_families

from apps.runtimes.series import Sample, Series
from apps.runtimes.usage import PodName

# Anything higher is a driver's code for "no value", or was made up: a pod can write its own figures.
MOST_PLAUSIBLE = 10**6
MOST_BYTES = 2**42

# HAMi renamed everything in 2.9. Its "ratios" still run from 0 to 100.
HAMI_CARD_PERCENT = ("HostCoreUtilization", "hami_host_gpu_utilization_ratio")
HAMI_CARD_BYTES = ("HostGPUMemoryUsage", "hami_host_gpu_memory_used_bytes")
HAMI_POD_PERCENT = ("Device_utilization_desc_of_container", "hami_container_device_utilization_ratio")
HAMI_POD_BYTES = ("vGPU_device_memory_usage_in_bytes", "hami_vgpu_memory_used_bytes")
HAMI_POD_LIMIT_BYTES = ("vGPU_device_memory_limit_in_bytes", "hami_vgpu_memory_limit_bytes")
HAMI_POD_SECONDS_SINCE_LAUNCH = ("Device_last_kernel_of_container", "hami_container_last_kernel_elapsed_seconds")
HAMI_POD_MIG = ("MigInfo", "hami_mig_device_info")
HAMI_CARD = (*HAMI_CARD_PERCENT, *HAMI_CARD_BYTES)
DCGM_PERCENT = "DCGM_FI_DEV_GPU_UTIL"
DCGM_ENGINE_RATIO = "DCGM_FI_PROF_GR_ENGINE_ACTIVE"  # From 0 to 1.
DCGM_TENSOR_RATIO = "DCGM_FI_PROF_PIPE_TENSOR_ACTIVE"
DCGM_MEMORY_COPY_PERCENT = "DCGM_FI_DEV_MEM_COPY_UTIL"
DCGM_USED_MIB = "DCGM_FI_DEV_FB_USED"
DCGM_FREE_MIB = "DCGM_FI_DEV_FB_FREE"
DCGM_WATTS = "DCGM_FI_DEV_POWER_USAGE"
DCGM_LIMIT_WATTS = "DCGM_FI_DEV_POWER_MGMT_LIMIT"
DCGM_MILLIJOULES = "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION"
DCGM_CELSIUS = "DCGM_FI_DEV_GPU_TEMP"
DCGM_SM_MEGAHERTZ = "DCGM_FI_DEV_SM_CLOCK"
DCGM_MEMORY_MEGAHERTZ = "DCGM_FI_DEV_MEM_CLOCK"
DCGM_POWER_THROTTLED_NANOSECONDS = "DCGM_FI_DEV_POWER_VIOLATION"
DCGM_THERMAL_THROTTLED_NANOSECONDS = "DCGM_FI_DEV_THERMAL_VIOLATION"
DCGM_UNCORRECTED_ECC_ERRORS = "DCGM_FI_DEV_ECC_DBE_VOL_TOTAL"
DCGM_XID = "DCGM_FI_DEV_XID_ERRORS"
DCGM_XID_COUNT = "DCGM_EXP_XID_ERRORS_COUNT"
DCGM_MIG_LABEL = "GPU_I_ID"
CADVISOR_CPU_SECONDS = "container_cpu_usage_seconds_total"
CADVISOR_MEMORY_BYTES = "container_memory_working_set_bytes"

# Each in order of trust. Where the exporter's own label clashes with the scrape's, Prometheus prefixes it.
CARD_LABELS = ("UUID", "uuid", "device_uuid", "deviceuuid")
NODE_LABELS = ("Hostname", "hostname", "nodeid", "exported_node", "node")
NAMESPACE_LABELS = ("podnamespace", "exported_namespace", "namespace")
POD_LABELS = ("podname", "exported_pod", "pod")
CONTAINER_LABELS = ("ctrname", "exported_container", "container")


def card_of(labels: Mapping[str, str]) -> str:
    return _first(labels, CARD_LABELS).partition("[")[0]  # Under MIG, HAMi adds a bracketed slot.


def pod_of(labels: Mapping[str, str]) -> PodName:
    return PodName(_first(labels, NAMESPACE_LABELS), _first(labels, POD_LABELS))


def parse(text: str, names: Collection[str], *, at: datetime) -> list[Series]:
    """Read these metrics from a page in Prometheus's text format, or raise ValueError."""
    # Picked first, as the parser is slow and gives up on a whole page over one line.
    lines = [line for line in text.split("\n") if line.partition("{")[0] in names]
    return [
        Series({**sample.labels, "__name__": sample.name}, [Sample(at, float(sample.value))])
        for family in text_string_to_metric_families("\n".join(lines))
        for sample in family.samples
    ]


def _first(labels: Mapping[str, str], names: tuple[str, ...]) -> str:
    return next((labels[name] for name in names if labels.get(name)), "")
