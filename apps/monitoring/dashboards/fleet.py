from apps.monitoring import series
from apps.monitoring.dashboards.layout import (
    CARD_LEGEND,
    CLUSTER,
    Bars,
    Chart,
    Dashboard,
    Figure,
    Query,
    Table,
    Unit,
    select,
)

_MOST_LINES = 20
_WORST = f"The {_MOST_LINES} highest cards at each moment."


def _overall(operator: str, name: str, unit: Unit = Unit.NUMBER, legend: str = "") -> Query:
    return Query(f"{operator}({select(name)})", legend, unit)


def _of_nodes(name: str, unit: Unit) -> Query:
    return Query(f"sort_desc({select(name)})", "{{node}}", unit)


def _highest(name: str, unit: Unit, suffix: str = "") -> Query:
    return Query(f"topk({_MOST_LINES}, {select(name)})", CARD_LEGEND + suffix, unit)


def _column(heading: str, unit: Unit, *summed: str) -> Query:
    return Query(f"max by (cluster, node, gpu, modelName, UUID) ({' + '.join(map(select, summed))})", heading, unit)


DASHBOARD = Dashboard(
    "gpu-fleet",
    "GPU fleet",
    "Inventory, capacity, utilization, and each node's power against its cards' limits.",
    hours=6,
    filters=[CLUSTER],
    sections={
        "Capacity": [
            [
                Figure("Cards", _overall("sum", series.CLUSTER_CARDS)),
                Figure("Allocated", _overall("sum", series.CLUSTER_ALLOCATED), note="A quarter card is 0.25."),
                Figure("Free", _overall("sum", series.CLUSTER_FREE)),
                Figure("GPU nodes", _overall("count", series.NODE_CARDS)),
                Figure("Mean utilization", _overall("avg", series.CARD_UTILIZATION, Unit.PERCENT)),
                Figure("Power", _overall("sum", series.CLUSTER_POWER, Unit.WATTS)),
            ],
        ],
        "Utilization and power": [
            [
                Bars("Utilization by node", _of_nodes(series.NODE_UTILIZATION, Unit.PERCENT)),
                Bars(
                    "Power against the limit, by node",
                    _of_nodes(series.NODE_POWER_OF_LIMIT, Unit.RATIO),
                    note="The limit is the cards' TDP, unless an admin has changed it.",
                ),
            ],
            [
                Chart(
                    "Utilization over time", Query(select(series.CLUSTER_UTILIZATION), "Mean {{cluster}}", Unit.PERCENT)
                ),
                Chart("Power over time", _overall("sum", series.CLUSTER_POWER, Unit.WATTS, "All cards")),
            ],
        ],
        "Health": [
            [
                Figure(
                    "Cards with an Xid",
                    Query(f"sum({select(series.CARD_XID)} > bool 0)"),
                    note="A code stays after recovery.",
                ),
                Figure("Mean power throttling", _overall("avg", series.POWER_THROTTLING, Unit.RATIO)),
                Figure("Mean thermal throttling", _overall("avg", series.THERMAL_THROTTLING, Unit.RATIO)),
                Figure("Hottest card", _overall("max", series.CARD_TEMPERATURE, Unit.CELSIUS)),
            ],
            [
                Chart("Temperature", _highest(series.CARD_TEMPERATURE, Unit.CELSIUS), note=_WORST),
                Chart(
                    "Throttling",
                    _highest(series.POWER_THROTTLING, Unit.RATIO, " power"),
                    _highest(series.THERMAL_THROTTLING, Unit.RATIO, " thermal"),
                    note=_WORST,
                ),
            ],
        ],
        "Inventory": [
            [
                Table(
                    "All cards",
                    _column("Utilization", Unit.PERCENT, series.CARD_UTILIZATION),
                    _column("Memory", Unit.BYTES, series.CARD_MEMORY_USED, series.CARD_MEMORY_FREE),
                    _column("Power", Unit.WATTS, series.CARD_POWER),
                    _column("Power limit", Unit.WATTS, series.CARD_POWER_LIMIT),
                    _column("Last Xid", Unit.NUMBER, series.CARD_XID),
                ),
            ],
        ],
    },
)
