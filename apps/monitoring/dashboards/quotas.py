from apps.monitoring import series
from apps.monitoring.dashboards.layout import (
    CLUSTER,
    NAMESPACE,
    Bars,
    Chart,
    Dashboard,
    Figure,
    Query,
    Table,
    Unit,
    or_zero,
    select,
)
from apps.monitoring.rules.allocation import CARDS, CORES_PERCENT, MEMORY_MIB

_ALLOCATABLE = f"sum({select(series.CLUSTER_ALLOCATABLE)})"
_ALLOCATED = select(series.NAMESPACE_ALLOCATED, NAMESPACE)
_PENDING = select(series.NAMESPACE_PENDING, NAMESPACE)
# gShare's queue serves every cluster, and its series has the label of the one that gShare runs in.
_QUEUED = f'{series.NAMESPACE_QUEUED}{{namespace=~"${NAMESPACE.variable}"}}'
_QUEUE_IS_RECORDED = f"gshare_cluster_connected and on () {series.CLUSTER_CARDS}"

_ALL_ALLOCATED = or_zero(f"sum({_ALLOCATED})")
_ALL_PENDING = or_zero(f"sum({_PENDING})", given=select(series.CLUSTER_PENDING))
_ALL_REQUESTED = f"({_ALL_ALLOCATED}) + ({_ALL_PENDING})"
_PENDING_PODS = or_zero(f"count({select(series.POD_PENDING, NAMESPACE)})", given=select(series.CLUSTER_PENDING))


def _columns(labels: str) -> list[Query]:
    def column(heading: str, name: str, resource: str = "", unit: Unit = Unit.NUMBER) -> Query:
        return Query(f"sum by ({labels}) ({select(name, NAMESPACE, resource=resource)})", heading, unit)

    return [
        column("Allocated", series.POD_ALLOCATED),
        column("Pending", series.POD_PENDING),
        column("GPU requests", series.POD_REQUESTS, CARDS),
        column("GPU limits", series.POD_LIMITS, CARDS),
        column("Memory limits", series.POD_LIMITS, MEMORY_MIB, Unit.MIB),
        column("Core limits", series.POD_LIMITS, CORES_PERCENT, Unit.PERCENT),
    ]


_AS_WRITTEN = "Allocated and Pending count shares. Requests and limits are as the pod's manifest has them."

DASHBOARD = Dashboard(
    "gpu-quotas",
    "GPU quotas",
    "What is allocated against what is requested, what waits, and each pod's requests and limits.",
    hours=6,
    filters=[CLUSTER, NAMESPACE],
    sections={
        "Overview": [
            [
                Figure("Allocatable", Query(_ALLOCATABLE), note="Cards that the kubelets hold to be healthy."),
                Figure("Allocated", Query(_ALL_ALLOCATED), note="To running pods. A quarter card is 0.25."),
                Figure("Requested", Query(_ALL_REQUESTED), note="By running and pending pods."),
                Figure(
                    "Requested of allocatable", Query(f"({_ALL_REQUESTED}) / ({_ALLOCATABLE} > 0)", unit=Unit.RATIO)
                ),
                Figure("Pending pods", Query(_PENDING_PODS)),
                Figure(
                    "Queued in gShare",
                    Query(or_zero(f"sum({_QUEUED})", given=_QUEUE_IS_RECORDED)),
                    note="Cards that sessions wait for, in any cluster. They have no pod yet.",
                ),
            ],
        ],
        "Allocation": [
            [
                Bars(
                    "Requests by tenant",
                    Query(f"sort_desc(sum by (namespace) ({_ALLOCATED}))", "{{namespace}}"),
                    Query(f"sort_desc(sum by (namespace) ({_PENDING}))", "{{namespace}} pending"),
                    Query(f"sort_desc(sum by (namespace) ({_QUEUED}))", "{{namespace}} queued"),
                ),
                Chart(
                    "Allocation over time",
                    Query(_ALL_ALLOCATED, "Allocated"),
                    Query(_ALL_REQUESTED, "Requested"),
                    Query(_ALLOCATABLE, "Allocatable"),
                ),
            ],
        ],
        "Requests and limits": [
            [Table("Namespaces", *_columns("namespace"), note=_AS_WRITTEN)],
            [Table("Pods", *_columns("cluster, namespace, pod"), note=_AS_WRITTEN)],
        ],
    },
)
