"""The manual's tables of series, alerts and dashboards."""

import re
from collections.abc import Iterable, Sequence

from apps.monitoring import needs, scraped
from apps.monitoring.dashboards import DASHBOARDS
from apps.monitoring.rules import groups
from apps.monitoring.rules.builders import Site

_GENERATED = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def refreshed(page: str) -> str:
    """Write each table anew, between `<!-- generated: NAME -->` and `<!-- end -->`."""
    tables = {"recorded": _recorded, "alerts": _alerts, "dashboards": _dashboards, "scraped": _scraped}
    return _GENERATED.sub(lambda found: found[1] + tables[found[2]]() + found[3], page)


def _recorded() -> str:
    return "\n".join(
        f"### `{group.name}`\n\n"
        + _table(["Series", "Is"], ([f"`{rule.record}`", rule.meaning] for rule in group.rules if rule.meaning))
        for group in groups.every(Site())
        if group.rules
    )


def _alerts() -> str:
    rows = (
        [f"`{alert.name}`", alert.condition, f"{alert.minutes} min", alert.severity]
        for group in groups.every(Site())
        for alert in group.alerts
    )
    return _table(["Alert", "Fires when", "For", "Severity"], rows)


def _dashboards() -> str:
    rows = (
        [f"`{each.uid}`", each.description.rstrip("."), f"{each.hours} h", ", ".join(f.title for f in each.filters)]
        for each in DASHBOARDS
    )
    return _table(["Dashboard", "Shows", "Opens with", "Filters"], rows)


def _scraped() -> str:
    def row(expected: scraped.Expected) -> list[str]:
        names = " or ".join(f"`{name}`" for name in expected.names) + (" †" if expected.is_occasional else "")
        empty = needs.empty_panels(needs.with_recorded(scraped.NAMES - set(expected.names)))
        uids = ", ".join(f"`{uid}`" for uid in sorted({uid for uid, _ in empty}))
        return [names, expected.purpose[0].upper() + expected.purpose[1:], uids]

    return "\n".join(
        f"### {exporter.name}\n\n" + _table(["Series", "Needed for", "Empties panels of"], map(row, exporter.series))
        for exporter in scraped.EXPORTERS
    )


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))
