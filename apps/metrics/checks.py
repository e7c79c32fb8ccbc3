"""Whether a cluster's sources work and, where they do not, what to do about it. None of it stops sessions running."""

from collections.abc import Collection

from django.utils import timezone

from apps.core.wording import counted
from apps.fleet.models import MetricSource
from apps.metrics.errors import QueryError
from apps.metrics.prometheus import Prometheus
from apps.metrics.sources import Cards, Sources
from apps.runtimes import exporters
from apps.runtimes.protocol import HOST_USAGE_CHECK, Check, Verdict
from apps.runtimes.series import Window

GPU_CHECK = "GPU use"

_NO_SOURCE = (
    "There is no Prometheus, and HAMi's monitor was not found, so idle reclamation of GPU sessions is off and only "
    "the maximum runtime applies. Set a Prometheus URL or a HAMi monitor URL."
)
_ADVICE = {
    MetricSource.PROMETHEUS: "Have it scrape every HAMi monitor pod at least once a minute, and check the matcher.",
    MetricSource.HAMI: "Each GPU node needs its monitor read, and a Service's outside address leads to only one.",
    MetricSource.NVML: "Check nvidia-smi.",
}


def run(sources: Sources, card_uuids: Collection[str]) -> tuple[MetricSource, list[Check]]:
    now = timezone.now()
    others = list(sources.runtime.probe_usage())
    try:
        cards = sources.cards([], Window(now, now))
        if sources.prometheus and _has_cadvisor(sources.prometheus):
            others = [check for check in others if check.name != HOST_USAGE_CHECK]
            others.insert(0, Check(HOST_USAGE_CHECK, Verdict.OK, "Prometheus has cAdvisor's series."))
    except QueryError as error:
        return MetricSource.PROMETHEUS, [unusable(error), *others]
    return cards.source, [_coverage(cards, card_uuids), *others]


def unusable(error: Exception) -> Check:
    return Check(GPU_CHECK, Verdict.WARNING, f"{error} Until that is mended, no session can be found idle.")


def _coverage(cards: Cards, uuids: Collection[str]) -> Check:
    if cards.source is MetricSource.NONE:
        return Check(GPU_CHECK, Verdict.WARNING, _NO_SOURCE)
    if cards.problems:
        return Check(GPU_CHECK, Verdict.WARNING, " ".join(cards.problems))
    if not uuids:
        return Check(GPU_CHECK, Verdict.OK, "There are no cards to measure.")
    measured = [card for uuid in uuids if (card := cards.by_uuid.get(uuid)) and card.percent is not None]
    found = f"{cards.source.label} measures {len(measured)} of {counted(len(uuids), 'card')}."
    if len(measured) < len(uuids):
        consequence = "Sessions on the others are never found idle."
    elif not all(card.lists_users for card in measured):
        consequence = "It cannot tell sessions apart on all of them, so a busy one hides its idle neighbours."
    else:
        return Check(GPU_CHECK, Verdict.OK, found)
    return Check(GPU_CHECK, Verdict.WARNING, f"{found} {consequence} {_ADVICE[cards.source]}")


def _has_cadvisor(prometheus: Prometheus) -> bool:
    return bool(prometheus.instant(f"count({prometheus.select(exporters.CADVISOR_CPU_SECONDS)})", at=timezone.now()))
