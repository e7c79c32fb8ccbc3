"""The manual's tables of series, alerts and dashboards."""

from apps.monitoring import needs, scraped
from apps.monitoring.dashboards import DASHBOARDS
from apps.monitoring.exporter import INSTALLATION_COLLECTORS
from apps.monitoring.rules import groups
from apps.monitoring.rules.builders import Site
from manual.markup import codes, table

_SUFFIXES = {"counter": ["_total"], "summary": ["_count", "_sum"]}


def exposed() -> str:
    rows = (
        [
            codes(family.name + suffix for suffix in _SUFFIXES.get(family.type, [""])),
            codes(vars(family)["_labelnames"]),  # The client keeps them nowhere public.
            family.documentation,
        ]
        for collector in INSTALLATION_COLLECTORS
        for family in collector.collect()
    )
    return table(["Series", "Labels", "Is"], rows)


def recorded() -> str:
    return "\n".join(
        f"### `{group.name}`\n\n"
        + table(["Series", "Is"], ([f"`{rule.record}`", rule.meaning] for rule in group.rules if rule.meaning))
        for group in groups.every(Site())
        if group.rules
    )


def alerts() -> str:
    rows = (
        [f"`{alert.name}`", alert.condition, f"{alert.minutes} min", alert.severity]
        for group in groups.every(Site())
        for alert in group.alerts
    )
    return table(["Alert", "Fires when", "For", "Severity"], rows)


def dashboards() -> str:
    rows = (
        [f"`{each.uid}`", each.description.rstrip("."), f"{each.hours} h", ", ".join(f.title for f in each.filters)]
        for each in DASHBOARDS
    )
    return table(["Dashboard", "Shows", "Opens with", "Filters"], rows)


def scraped_series() -> str:
    def row(expected: scraped.Expected) -> list[str]:
        names = " or ".join(f"`{name}`" for name in expected.names) + (" †" if expected.is_occasional else "")
        empty = needs.empty_panels(needs.with_recorded(scraped.NAMES - set(expected.names)))
        uids = ", ".join(f"`{uid}`" for uid in sorted({uid for uid, _ in empty}))
        return [names, expected.purpose[0].upper() + expected.purpose[1:], uids]

    return "\n".join(
        f"### {exporter.name}\n\n" + table(["Series", "Needed for", "Empties panels of"], map(row, exporter.series))
        for exporter in scraped.EXPORTERS
    )
