"""The fleet's recorded series, for dashboards. A team's own are in `apps.monitoring.tenants.series`.

A series that has a `namespace` can be read by that tenant, so only the last two sets have one.
"""

# One for each card, with the labels node, gpu, modelName and UUID.
CARD = "gpu:info:group"
CARD_UTILIZATION = "gpu:util:percent"
CARD_TENSOR = "gpu:tensor_active:ratio"
CARD_ENGINE = "gpu:engine_active:ratio"
CARD_MEMORY_COPY = "gpu:mem_copy_util:percent"
CARD_MEMORY_USED = "gpu:fb_used:bytes"
CARD_MEMORY_FREE = "gpu:fb_free:bytes"
CARD_POWER = "gpu:power:watts"
CARD_POWER_LIMIT = "gpu:power_limit:watts"
CARD_ENERGY = "gpu:energy_joules:increase1m"
CARD_TEMPERATURE = "gpu:temperature:celsius"
CARD_XID = "gpu:last_xid:code"
CARD_ECC_ERRORS = "gpu:uncorrected_ecc_errors:max"
TENSOR_SATURATION = "gpu:tensor_saturation:avg5m"
UTILIZATION_PER_WATT = "gpu:util_per_watt:avg5m"
POWER_THROTTLING = "gpu:power_throttle_fraction:rate5m"
THERMAL_THROTTLING = "gpu:thermal_throttle_fraction:rate5m"

NODE_CARDS = "node:gpu_count:total"
NODE_ALLOCATABLE = "node:gpu_count:allocatable"
NODE_UTILIZATION = "node:gpu_util:avg"
NODE_TENSOR = "node:tensor_active:avg"
NODE_MEMORY_USED = "node:fb_used_bytes:sum"
NODE_POWER = "node:power_watts:sum"
NODE_POWER_OF_LIMIT = "node:power_of_limit:ratio"
NODE_ENERGY = "node:energy_joules:increase1m"

CLUSTER_CARDS = "cluster:gpu_count:total"
CLUSTER_ALLOCATABLE = "cluster:gpu_count:allocatable"
CLUSTER_ALLOCATED = "cluster:gpu_count:allocated"
CLUSTER_PENDING = "cluster:gpu_count:pending"
CLUSTER_FREE = "cluster:gpu_count:free"
CLUSTER_UTILIZATION = "cluster:gpu_util:avg"
CLUSTER_POWER = "cluster:gpu_power_watts:sum"

POD_ALLOCATED = "pod:gpu_count:allocated"
POD_PENDING = "pod:gpu_count:pending"
POD_REQUESTS = "pod:gpu_resource:requests"
POD_LIMITS = "pod:gpu_resource:limits"

NAMESPACE_ALLOCATED = "namespace:gpu_count:allocated"
NAMESPACE_PENDING = "namespace:gpu_count:pending"
NAMESPACE_QUEUED = "namespace:gpu_count:queued"
