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
    gpu_hours,
    kilowatt_hours,
    or_zero,
    select,
)
from apps.monitoring.tenants import series as tenant_series

_ALLOCATED = select(series.NAMESPACE_ALLOCATED, NAMESPACE)
_SHARE = select(tenant_series.SHARE, NAMESPACE)
_UTILIZATION = select(tenant_series.UTILIZATION, NAMESPACE)
_MEMORY = select(tenant_series.MEMORY_USED, NAMESPACE)
_POWER = select(tenant_series.POWER, NAMESPACE)
_HOURS = gpu_hours(_ALLOCATED)
_KWH = kilowatt_hours(select(tenant_series.ENERGY, NAMESPACE))

_OF_SHARE = "In percent of what each pod reserved, so a busy quarter of a card reads 100%."
_WHILE_RUNNING = "In the chosen time range. Only running pods count, each by its share."
_BY_SHARE = "Each card's draw, times the share of it that the tenant holds. What nobody holds is left out."


def _of_tenants(operator: str, expression: str, unit: Unit = Unit.NUMBER, name: str = "{{namespace}}") -> Query:
    return Query(f"{operator} by (namespace) ({expression})", name, unit)


def _ranked(query: Query) -> Query:
    return query._replace(promql=f"sort_desc({query.promql})")


def _of_nodes(name: str, unit: Unit) -> Query:
    return Query(select(name), "{{node}}", unit)


DASHBOARD = Dashboard(
    "gpu-tenants",
    "GPU tenants",
    "Each namespace's cards and shares, with its utilization, GPU-hours and kWh.",
    hours=24,
    filters=[CLUSTER, NAMESPACE],
    sections={
        "Overview": [
            [
                Figure("Tenants with GPUs", Query(or_zero(f"count(sum by (namespace) ({_ALLOCATED}) > 0)"))),
                Figure("Allocated", Query(or_zero(f"sum({_ALLOCATED})")), note="A quarter card is 0.25."),
                Figure("Mean utilization", Query(f"avg({_UTILIZATION})", unit=Unit.PERCENT), note=_OF_SHARE),
                Figure("Power", Query(f"sum({_POWER})", unit=Unit.WATTS), note=_BY_SHARE),
                Figure("GPU-hours", Query(f"sum({_HOURS})"), note=_WHILE_RUNNING),
                Figure("Energy", Query(f"sum({_KWH})", unit=Unit.KWH), note=_BY_SHARE),
            ],
        ],
        "Allocation": [
            [
                Bars("Cards by tenant", _ranked(_of_tenants("sum", _ALLOCATED))),
                Chart("Cards over time", _of_tenants("sum", _ALLOCATED)),
            ],
            [
                Table(
                    "Tenants",
                    _of_tenants("sum", _ALLOCATED, name="Cards"),
                    _of_tenants("avg", _UTILIZATION, Unit.PERCENT, "Utilization"),
                    _of_tenants("sum", _HOURS, name="GPU-hours"),
                    _of_tenants("sum", _KWH, Unit.KWH, "Energy"),
                ),
                Table(
                    "Shares",
                    Query(f"max by (namespace, pod, UUID) ({_SHARE})", "Share of the card", Unit.RATIO),
                    Query(f"max by (namespace, pod, UUID) ({_UTILIZATION})", "Utilization", Unit.PERCENT),
                ),
            ],
        ],
        "Use by tenant": [
            [
                Chart("Utilization by tenant", _of_tenants("avg", _UTILIZATION, Unit.PERCENT), note=_OF_SHARE),
                Chart("Memory by tenant", _of_tenants("sum", _MEMORY, Unit.BYTES)),
                Chart("Power by tenant", _of_tenants("sum", _POWER, Unit.WATTS), note=_BY_SHARE),
            ],
        ],
        "Accounting": [
            [
                Bars("GPU-hours by tenant", _ranked(_of_tenants("sum", _HOURS)), note=_WHILE_RUNNING),
                Bars("Energy by tenant", _ranked(_of_tenants("sum", _KWH, Unit.KWH)), note=_BY_SHARE),
                Bars(
                    "Energy by node",
                    _ranked(Query(kilowatt_hours(select(series.NODE_ENERGY)), "{{node}}", Unit.KWH)),
                    note="Of all its cards, held or not.",
                ),
            ],
        ],
        "Nodes, for all tenants": [
            [
                Chart("Utilization by node", _of_nodes(series.NODE_UTILIZATION, Unit.PERCENT)),
                Chart("Tensor pipes by node", _of_nodes(series.NODE_TENSOR, Unit.RATIO)),
            ],
            [
                Chart("Memory by node", _of_nodes(series.NODE_MEMORY_USED, Unit.BYTES)),
                Chart("Power by node", _of_nodes(series.NODE_POWER, Unit.WATTS)),
            ],
        ],
    },
)
