"""For gShare's `/prometheus`, which picks the namespaces. It merges clusters exactly only in an outermost aggregate."""

from apps.monitoring import scraped, series
from apps.monitoring.dashboards.layout import (
    Bars,
    Chart,
    Dashboard,
    Figure,
    Panel,
    Query,
    Table,
    Unit,
    gpu_hours,
    kilowatt_hours,
)
from apps.monitoring.tenants import series as tenant_series
from apps.monitoring.tenants.questions import QUESTIONS, Measure, Question

_UNITS = {
    Measure.PERCENT: Unit.PERCENT,
    Measure.WATTS: Unit.WATTS,
    Measure.GPUS: Unit.NUMBER,
    Measure.REQUESTS_PER_SECOND: Unit.REQUESTS_PER_SECOND,
}
_PLACE = "{{namespace}} {{cluster}}"


def _answer(question: Question) -> Panel:
    query = Query(question.promql, _PLACE, _UNITS[question.unit])
    if question.judged:
        return Bars(question.title, query, note=f"{question.meaning} Empty while there is no such case, or no data.")
    return Chart(question.title, query, note=question.meaning)


def _column(heading: str, name: str, unit: Unit) -> Query:
    return Query(f"max by (cluster, namespace, pod, UUID) ({name})", heading, unit)


def _per_pod(heading: str, expression: str, apart: str, unit: Unit) -> Query:
    """A series that is scraped twice counts once."""
    pod = "cluster, namespace, pod"
    return Query(f"sum by ({pod}) (max by ({pod}, {apart}) ({expression}))", heading, unit)


def _traffic(headings: tuple[str, str], names: tuple[str, str], apart: str, matcher: str) -> list[Query]:
    return [
        _per_pod(heading, f"rate({name}{{{matcher}}}[5m])", apart, Unit.BYTES_PER_SECOND)
        for heading, name in zip(headings, names, strict=True)
    ]


DASHBOARD = Dashboard(
    "gpu-team",
    "Our GPUs",
    "A team's own cards, and whether it uses them.",
    hours=24,
    filters=[],
    sections={
        "Overview": [
            [
                Figure("Cards held", Query(f"sum({series.NAMESPACE_ALLOCATED})"), note="A quarter card is 0.25."),
                Figure("Mean utilization", Query(f"avg({tenant_series.UTILIZATION})", unit=Unit.PERCENT)),
                Figure("GPU-hours", Query(f"sum({gpu_hours(series.NAMESPACE_ALLOCATED)})")),
                Figure("Energy", Query(f"sum({kilowatt_hours(tenant_series.ENERGY)})", unit=Unit.KWH)),
            ],
        ],
        "Are we using them?": [
            [_answer(question) for question in QUESTIONS if not question.judged],
            [_answer(question) for question in QUESTIONS if question.judged],
        ],
        "Pods": [
            [
                Chart("Utilization by pod", Query(tenant_series.UTILIZATION, "{{pod}} {{UUID}}", Unit.PERCENT)),
                Chart("Requests", Query(tenant_series.REQUESTS, _PLACE, Unit.REQUESTS_PER_SECOND)),
            ],
            [
                Table(
                    "Shares",
                    _column("Share of the card", tenant_series.SHARE, Unit.RATIO),
                    _column("Utilization", tenant_series.UTILIZATION, Unit.PERCENT),
                    _column("Memory used", tenant_series.MEMORY_USED, Unit.BYTES),
                    _column("Memory reserved", tenant_series.MEMORY_RESERVED, Unit.BYTES),
                    _column("Power", tenant_series.POWER, Unit.WATTS),
                ),
            ],
            [
                Table(
                    "Restarts, network and disk",
                    _per_pod("Restarts", scraped.POD_RESTARTS, "container", Unit.NUMBER),
                    *_traffic(("Received", "Sent"), scraped.POD_NETWORK, "interface", 'pod!=""'),
                    *_traffic(("Read", "Written"), scraped.POD_DISK, "container, device", 'container!=""'),
                ),
            ],
        ],
    },
)
