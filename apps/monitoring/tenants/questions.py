"""Six ready-made queries for "are we using these?", on a tenant's own series.

Each keeps clusters apart, so that it is exact on one cluster or several, and can be pasted into Grafana as it is.
"""

from dataclasses import dataclass
from enum import StrEnum

from apps.monitoring.tenants.series import MEMORY_RESERVED, MEMORY_USED, POWER, REQUESTS, UTILIZATION
from apps.sessions.idle.verdicts import IDLE_PERCENT

_BUSY_PERCENT = 70
_FEW_REQUESTS = 1
_MANY_REQUESTS = 10
_LEAST_SAMPLES = 48  # Of an hour's 60.


class Measure(StrEnum):
    PERCENT = "percent"
    WATTS = "watts"
    GPUS = "gpus"
    REQUESTS_PER_SECOND = "requests_per_second"


@dataclass(frozen=True)
class Question:
    key: str
    title: str
    meaning: str
    promql: str
    unit: Measure
    needs: str  # What to say when there is nothing to answer it from.
    # For a query that picks out trouble: where it had data to judge by. Without that, no result is no answer.
    judged: str = ""


def _by_namespace(operator: str, expression: str) -> str:
    return f"{operator} by (cluster, namespace) ({expression})"


_MEASURED_FOR_AN_HOUR = f"count_over_time({UTILIZATION}[1h]) >= {_LEAST_SAMPLES} and {UTILIZATION}"
IDLE_PODS = f"avg_over_time({UTILIZATION}[1h]) < {IDLE_PERCENT} and {_MEASURED_FOR_AN_HOUR}"
_USE = _by_namespace("avg", UTILIZATION)
_TRAFFIC = _by_namespace("sum", REQUESTS)
_NEEDS_TRAFFIC = "It needs utilization, and Prometheus has to scrape ingress-nginx, or Traefik and kube-state-metrics."

QUESTIONS = (
    Question(
        "utilization",
        "Average utilization",
        "In percent of what each pod reserved, so a busy quarter of a card reads 100%.",
        _USE,
        Measure.PERCENT,
        needs="Prometheus has to scrape HAMi's monitor or, for whole cards, dcgm-exporter.",
    ),
    Question(
        "memory",
        "Memory used against reserved",
        "Low means reserved but empty: a smaller share would do.",
        "100 * {} / {}".format(
            _by_namespace("sum", f"{MEMORY_USED} and {MEMORY_RESERVED}"),
            _by_namespace("sum", f"{MEMORY_RESERVED} and {MEMORY_USED}"),
        ),
        Measure.PERCENT,
        needs="Prometheus has to scrape HAMi's monitor or, for whole cards, dcgm-exporter.",
    ),
    Question(
        "power",
        "Power",
        "Each card's draw, times the share of that card that the team holds.",
        _by_namespace("sum", POWER),
        Measure.WATTS,
        needs="Prometheus has to scrape dcgm-exporter.",
    ),
    Question(
        "idle",
        "Idle GPUs",
        f"Cards, or shares of one, that are still held and were under {IDLE_PERCENT}% for the last hour.",
        _by_namespace("count", IDLE_PODS),
        Measure.GPUS,
        needs="No GPU that the team holds has been measured for most of the last hour.",
        judged=_by_namespace("count", _MEASURED_FOR_AN_HOUR),
    ),
    Question(
        "busy_without_traffic",
        "Busy with no traffic",
        f"Over {_BUSY_PERCENT}% busy with under {_FEW_REQUESTS} request a second. "
        "That is normal for training, but a service may be stuck.",
        f"{_USE} > {_BUSY_PERCENT} and {_TRAFFIC} < {_FEW_REQUESTS}",
        Measure.PERCENT,
        needs=_NEEDS_TRAFFIC,
        judged=f"{_USE} and {_TRAFFIC}",
    ),
    Question(
        "traffic_without_use",
        "Traffic with idle GPUs",
        f"Over {_MANY_REQUESTS} requests a second while under {IDLE_PERCENT}% busy. The work is not reaching the GPUs.",
        f"{_TRAFFIC} > {_MANY_REQUESTS} and {_USE} < {IDLE_PERCENT}",
        Measure.REQUESTS_PER_SECOND,
        needs=_NEEDS_TRAFFIC,
        judged=f"{_USE} and {_TRAFFIC}",
    ),
)
