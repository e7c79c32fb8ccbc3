"""What a cluster's Prometheus lacks, what suffers for it, and how to fix it."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace

from django.utils import timezone

from apps.metrics import expressions
from apps.metrics.prometheus import Prometheus
from apps.monitoring import needs, scraped
from apps.monitoring.rules import readings
from apps.monitoring.rules.control_plane import BELIEVED, WITNESSES
from apps.monitoring.scraped import Expected, Exporter

# The other recorded series exist only while a pod holds a card, or lack the labels that tell clusters apart.
_STEADY_RECORDS = frozenset(
    rule.record
    for rule in needs.RULES
    if rule.record.startswith(("gpu:", "node:", "cluster:", readings.CARD, BELIEVED))
)
_LOAD_RULES = (
    "Load deploy/monitoring/rules/rules.yaml, and allow it five minutes. Where the exporters run in other namespaces, "
    "or other labels tell clusters apart, write the rules with `gshare monitoring_rules` instead."
)
_NAME_NAMESPACES = (
    "Unless it started in the last two minutes, it runs in a namespace that the rules take for a tenant's. Write them "
    "with `gshare monitoring_rules --exporter-namespaces`, naming every namespace that an exporter or gShare runs in."
)


@dataclass(frozen=True)
class Gap:
    source: str
    missing: Sequence[str]
    features: Sequence[str]
    empty_panels: Set[tuple[str, str]]  # Each dashboard's uid, with a title.
    fix: str


def find(prometheus: Prometheus, *, has_gpus: bool) -> list[Gap]:
    """Raises `QueryError`. This uses the network."""
    found = _names_in(prometheus)
    exporters = [exporter for exporter in scraped.EXPORTERS if has_gpus or not exporter.is_for_gpus]
    gaps = [gap for exporter in exporters for gap in _gaps_of(exporter, found)]
    for exporter in _ignored(prometheus, exporters):
        gap = _unscraped(exporter, exporter.series, _NAME_NAMESPACES)
        gaps.append(replace(gap, source=f"{exporter.name}, which the rules ignore", missing=[]))
        found -= scraped.names_of(*exporter.series)
    if unrecorded := (needs.with_recorded(found & scraped.NAMES) & _STEADY_RECORDS) - found:
        gaps.append(_unrecorded(unrecorded, found))
    return gaps


def _names_in(prometheus: Prometheus) -> set[str]:
    own = scraped.names_of(*scraped.GSHARE.series)
    of_cluster = prometheus.select(sorted((scraped.NAMES - own) | _STEADY_RECORDS))
    of_any_cluster = (
        f"{{{expressions.one_of('__name__', sorted(own))}}}"  # The rules take gShare's series from anywhere.
    )
    return {
        series.name
        for selector in (of_cluster, of_any_cluster)
        for series in prometheus.instant(f"group by (__name__) ({selector})", at=timezone.now())
    }


def _ignored(prometheus: Prometheus, exporters: Sequence[Exporter]) -> Iterator[Exporter]:
    """Those that are scraped and not believed. Rules that believe none at all may just not be loaded."""
    query = f"group by (__name__, {readings.NAME_LABEL}) ({prometheus.select([BELIEVED, *WITNESSES])})"
    answer = prometheus.instant(query, at=timezone.now())
    believed = {series.labels.get(readings.NAME_LABEL) for series in answer if series.name == BELIEVED}
    for exporter in exporters:
        names = scraped.names_of(*exporter.series)
        if believed and believed.isdisjoint(names) and any(series.name in names for series in answer):
            yield exporter


def _gaps_of(exporter: Exporter, found: Set[str]) -> Iterator[Gap]:
    missing = [each for each in exporter.series if found.isdisjoint(each.names)]
    if len(missing) == len(exporter.series):
        yield _unscraped(exporter, missing, exporter.fix_for_all)
        return
    missing = [each for each in missing if not each.is_occasional]
    for fix in dict.fromkeys(each.fix for each in missing):
        yield _unscraped(exporter, [each for each in missing if each.fix == fix], fix or exporter.fix_for_some)


def _unscraped(exporter: Exporter, missing: Sequence[Expected], fix: str) -> Gap:
    """A gap is blamed only for the panels that it would empty by itself."""
    return Gap(
        exporter.name,
        missing=[" or ".join(each.names) for each in missing if not each.is_occasional],
        features=list(dict.fromkeys(each.purpose for each in missing)),
        empty_panels=needs.empty_panels(needs.with_recorded(scraped.NAMES - scraped.names_of(*missing))),
        fix=fix,
    )


def _unrecorded(missing: Set[str], found: Set[str]) -> Gap:
    if found.isdisjoint(_STEADY_RECORDS):
        features, present = ["each team's series and Metrics page", "the alerts"], set(scraped.NAMES)
    else:
        features, present = [], needs.with_recorded(scraped.NAMES) - missing
    return Gap("The rules", sorted(missing), features, needs.empty_panels(present), _LOAD_RULES)
