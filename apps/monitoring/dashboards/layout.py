"""What a dashboard is made of."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from apps.metrics import expressions
from apps.monitoring import series

TIME_RANGE = "$__range"  # Grafana puts the chosen one in its place.
CARD_LEGEND = "{{node}} #{{gpu}}"


class Unit(StrEnum):
    """By Grafana's names."""

    NUMBER = "none"
    PERCENT = "percent"
    RATIO = "percentunit"
    BYTES = "bytes"
    BYTES_PER_SECOND = "Bps"
    MIB = "mbytes"
    WATTS = "watt"
    KWH = "kwatth"
    CELSIUS = "celsius"
    PERCENT_PER_WATT = "suffix: %/W"
    REQUESTS_PER_SECOND = "reqps"


class Query(NamedTuple):
    promql: str
    name: str = ""  # A line's legend, which can have {{labels}}, or a column's heading.
    unit: Unit = Unit.NUMBER


class Panel:
    """Its first query gives it its unit."""

    def __init__(self, title: str, *queries: Query, note: str = "") -> None:
        self.title, self.queries, self.note = title, queries, note


class Figure(Panel):
    """One number, for now."""


class Bars(Panel):
    """A bar for each series, for now."""


class Chart(Panel):
    """A line for each series, over time."""


class Table(Panel):
    """A column for each query. Series with the same labels share a row."""


class Filter(NamedTuple):
    """A drop-down of a label's values."""

    variable: str
    title: str
    label: str
    source: str  # A selector whose series have them all.


CLUSTER = Filter("cluster", "Cluster", "cluster", series.CLUSTER_CARDS)
NODE = Filter("Hostname", "Node", "node", series.NODE_CARDS)
_HOLDING_OR_WAITING = (series.NAMESPACE_ALLOCATED, series.NAMESPACE_PENDING, series.NAMESPACE_QUEUED)
NAMESPACE = Filter("namespace", "Namespace", "namespace", f"{{{expressions.one_of('__name__', _HOLDING_OR_WAITING)}}}")


@dataclass(frozen=True)
class Dashboard:
    uid: str
    title: str
    description: str
    hours: int  # The time range that it opens with.
    filters: Sequence[Filter]
    sections: Mapping[str, Sequence[Sequence[Panel]]]  # By heading, lines of panels that share the width equally.

    @property
    def panels(self) -> Iterator[Panel]:
        return (panel for lines in self.sections.values() for line in lines for panel in line)


def select(name: str, *filters: Filter, resource: str = "") -> str:
    """A series of the chosen clusters, narrowed by these drop-downs."""
    matchers = [f'{each.label}=~"${each.variable}"' for each in (CLUSTER, *filters)]
    matchers += [f'resource="{resource}"'] if resource else []
    return f"{name}{{{', '.join(matchers)}}}"


def or_zero(total: str, *, given: str = select(series.CLUSTER_CARDS)) -> str:
    """For a total over series that exist only at times. No data is not zero, so `given` has to show their source."""
    return f"{total} or 0 * count({given})"


def gpu_hours(allocated: str) -> str:
    """From one sample a minute."""
    return f"sum_over_time({allocated}[{TIME_RANGE}]) / 60"


def kilowatt_hours(joules: str) -> str:
    return f"sum_over_time({joules}[{TIME_RANGE}]) / 3.6e6"
