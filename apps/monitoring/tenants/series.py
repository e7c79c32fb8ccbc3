"""The series that a tenant has of its own. `apps.monitoring.rules` makes them from the exporters' series."""

from apps.runtimes import exporters

# Each has one series for each pod and card, with the labels namespace, pod and UUID.
SHARE = "tenant:gpu_share:ratio"
UTILIZATION = "tenant:gpu_utilization:percent"  # Of the pod's share, so a busy quarter card reads 100.
CARD_UTILIZATION = "tenant:gpu_card_utilization:percent"  # Of the whole card, so it reads 25.
MEMORY_USED = "tenant:gpu_memory_used:bytes"
MEMORY_RESERVED = "tenant:gpu_memory_reserved:bytes"
POWER = "tenant:gpu_power:watts"
ENERGY = "tenant:gpu_energy_joules:increase1m"

# One series for each namespace.
REQUESTS = "tenant:ingress_requests:rate5m"

# What a team gets that does not say which metrics it wants.
DEFAULT_GPU_SET = (
    *(SHARE, UTILIZATION, CARD_UTILIZATION, MEMORY_USED, MEMORY_RESERVED, POWER, ENERGY, REQUESTS),
    *(exporters.CADVISOR_CPU_SECONDS, exporters.CADVISOR_MEMORY_BYTES),
)
