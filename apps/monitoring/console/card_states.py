"""What each of a cluster's cards is doing just now. This uses the network."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

from django.utils import timezone

from apps.fleet import runtimes
from apps.fleet.models import Cluster, MetricSource
from apps.metrics.errors import QueryError
from apps.metrics.prometheus import Prometheus, prometheus_for
from apps.metrics.sources import Sources
from apps.monitoring.console.card_queries import CARD_LABEL, CardQueries
from apps.monitoring.console.plotting import ask_together
from apps.runtimes.protocol import RuntimeFailure
from apps.runtimes.series import MAX_SAMPLE_AGE, Window

_NO_SOURCE = "Nothing measures this cluster's cards. Install HAMi's monitor, or give the cluster a Prometheus."


@dataclass(frozen=True)
class CardState:
    percent: float | None = None
    memory_bytes: float | None = None
    celsius: float | None = None


@dataclass(frozen=True)
class CardStates:
    by_uuid: Mapping[str, CardState] = field(default_factory=dict)
    problems: tuple[str, ...] = ()


def measure(cluster: Cluster) -> CardStates:
    """Trouble is missing data, not an error."""
    try:
        prometheus = prometheus_for(cluster)
        return _recorded(prometheus) if prometheus else _live(cluster)
    except (QueryError, RuntimeFailure) as error:
        return CardStates(problems=(str(error),))


def _recorded(prometheus: Prometheus) -> CardStates:
    cards = CardQueries(prometheus, MAX_SAMPLE_AGE)
    queries = {
        "percent": cards.utilization(),
        "memory_bytes": cards.memory_bytes(),
        "celsius": cards.temperature(),
    }
    answers = ask_together(partial(prometheus.instant, at=timezone.now()), list(queries.values()))
    figures: dict[str, dict[str, float]] = defaultdict(dict)
    for name, answer in zip(queries, answers, strict=True):
        for series in answer:
            figures[series.labels.get(CARD_LABEL, "")][name] = series.samples[0].value
    return CardStates({uuid: CardState(**found) for uuid, found in figures.items()})


def _live(cluster: Cluster) -> CardStates:
    now = timezone.now()
    cards = Sources(cluster, runtimes.runtime_for(cluster), None).cards([], Window(now - MAX_SAMPLE_AGE, now))
    states = {uuid: CardState(card.percent, card.memory_bytes) for uuid, card in cards.by_uuid.items()}
    return CardStates(states, (_NO_SOURCE,) if cards.source is MetricSource.NONE else cards.problems)
