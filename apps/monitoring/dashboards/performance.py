from apps.monitoring import series
from apps.monitoring.dashboards.layout import CARD_LEGEND, CLUSTER, NODE, Chart, Dashboard, Figure, Query, Unit, select


def _of_cards(name: str, unit: Unit = Unit.NUMBER) -> Query:
    return Query(select(name, NODE), CARD_LEGEND, unit)


def _over_cards(operator: str, name: str, unit: Unit = Unit.NUMBER) -> Query:
    return Query(f"{operator}({select(name, NODE)})", unit=unit)


DASHBOARD = Dashboard(
    "gpu-performance",
    "GPU performance",
    "Each card's utilization, memory, power, temperature and health.",
    hours=1,
    filters=[CLUSTER, NODE],
    sections={
        "Overview": [
            [
                Figure("Cards", _over_cards("count", series.CARD)),
                Figure("Allocated", Query(f"sum({select(series.CLUSTER_ALLOCATED)})"), note="On all nodes."),
                Figure("Mean utilization", _over_cards("avg", series.CARD_UTILIZATION, Unit.PERCENT)),
                Figure("Power", _over_cards("sum", series.CARD_POWER, Unit.WATTS)),
            ],
        ],
        "Utilization": [
            [
                Chart(
                    "Utilization (NVML)",
                    _of_cards(series.CARD_UTILIZATION, Unit.PERCENT),
                    note="Time in which any kernel ran, however small. Under MIG, the graphics engine's activity.",
                ),
                Chart("Tensor pipes", _of_cards(series.CARD_TENSOR, Unit.RATIO)),
            ],
            [
                Chart("Graphics engine", _of_cards(series.CARD_ENGINE, Unit.RATIO)),
                Chart("Memory copy", _of_cards(series.CARD_MEMORY_COPY, Unit.PERCENT)),
            ],
        ],
        "Memory": [
            [
                Chart("Memory used", _of_cards(series.CARD_MEMORY_USED, Unit.BYTES)),
                Chart("Memory free", _of_cards(series.CARD_MEMORY_FREE, Unit.BYTES)),
            ],
        ],
        "Power and heat": [
            [
                Chart("Power by card", _of_cards(series.CARD_POWER, Unit.WATTS)),
                Chart("Temperature", _of_cards(series.CARD_TEMPERATURE, Unit.CELSIUS)),
            ],
        ],
        "Health": [
            [
                Chart("Last Xid", _of_cards(series.CARD_XID), note="0 is none. A code stays after recovery."),
                Chart("Uncorrected ECC errors", _of_cards(series.CARD_ECC_ERRORS), note="Since the driver was loaded."),
            ],
            [
                Chart("Power throttling", _of_cards(series.POWER_THROTTLING, Unit.RATIO)),
                Chart("Thermal throttling", _of_cards(series.THERMAL_THROTTLING, Unit.RATIO)),
            ],
        ],
    },
)
