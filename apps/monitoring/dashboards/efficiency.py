from apps.monitoring import series
from apps.monitoring.dashboards.layout import CARD_LEGEND, CLUSTER, Chart, Dashboard, Figure, Query, Table, Unit, select

_ROWS = 20


def _mean(name: str, unit: Unit, legend: str = "") -> Query:
    return Query(f"avg({select(name)})", legend, unit)


def _ranking(name: str, heading: str, unit: Unit) -> Query:
    return Query(f"sort_desc(topk({_ROWS}, max by (cluster, node, gpu, modelName) ({select(name)})))", heading, unit)


DASHBOARD = Dashboard(
    "gpu-efficiency",
    "GPU efficiency",
    "Tensor saturation, utilization for each watt, and throttling, overall and by card.",
    hours=1,
    filters=[CLUSTER],
    sections={
        "Overview": [
            [
                Figure("Mean tensor saturation", _mean(series.TENSOR_SATURATION, Unit.RATIO)),
                Figure("Mean utilization per watt", _mean(series.UTILIZATION_PER_WATT, Unit.PERCENT_PER_WATT)),
                Figure("Mean power throttling", _mean(series.POWER_THROTTLING, Unit.RATIO)),
                Figure("Mean thermal throttling", _mean(series.THERMAL_THROTTLING, Unit.RATIO)),
            ],
            [
                Chart(
                    "Utilization against tensor activity",
                    _mean(series.CARD_UTILIZATION, Unit.PERCENT, "Utilization (NVML)"),
                    Query(f"100 * avg({select(series.CARD_TENSOR)})", "Tensor pipes", Unit.PERCENT),
                    note="A wide gap is work that keeps cards busy without using their tensor cores.",
                ),
            ],
        ],
        "Rankings": [
            [
                Table("Highest tensor saturation", _ranking(series.TENSOR_SATURATION, "Saturation", Unit.RATIO)),
                Table(
                    "Highest utilization per watt",
                    _ranking(series.UTILIZATION_PER_WATT, "Utilization per watt", Unit.PERCENT_PER_WATT),
                ),
            ],
        ],
        "Throttling": [
            [
                Chart("Power throttling", Query(select(series.POWER_THROTTLING), CARD_LEGEND, Unit.RATIO)),
                Chart("Thermal throttling", Query(select(series.THERMAL_THROTTLING), CARD_LEGEND, Unit.RATIO)),
            ],
        ],
    },
)
