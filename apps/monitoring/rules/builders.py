"""Pieces of PromQL, laid out so that the generated rule files can be read."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from textwrap import indent
from typing import Literal, NamedTuple

from apps.metrics import expressions
from apps.runtimes import exporters
from apps.runtimes.kubernetes.objects import SYSTEM_PREFIX

_WIDTH = 100
_EXPORTER_NAMESPACES = (
    *("monitoring", "hami", "hami-system", "gpu-operator", "nvidia-gpu-operator"),
    *("gshare", "ingress-nginx", "traefik"),
)


class Rule(NamedTuple):
    record: str
    expression: str
    meaning: str = ""  # For the manual. A working series, which only other rules read, has none.


class Alert(NamedTuple):
    name: str
    expression: str
    minutes: int  # How long the expression has to hold.
    severity: Literal["warning", "critical"]
    condition: str  # For the manual.
    summary: str
    advice: str


class Group(NamedTuple):
    """Its rules run in order, so each reads what those before it have just recorded."""

    name: str
    rules: Sequence[Rule] = ()
    alerts: Sequence[Alert] = ()
    minutes: int = 1  # Energy, GPU-hours and the team page count on one sample a minute.


@dataclass(frozen=True)
class Site:
    """What differs from one Prometheus to the next."""

    exporter_namespaces: tuple[str, ...] = _EXPORTER_NAMESPACES
    kept_labels: tuple[str, ...] = ("cluster",)  # Those that a cluster's `prometheus_matcher` names.

    def labels(self, *labels: str) -> str:
        return ", ".join([*self.kept_labels, *labels])

    def is_tenant(self, label: str) -> str:
        """A matcher for a label that holds a namespace. A card that nobody holds has none, or its exporter's."""
        others = ["", f"{SYSTEM_PREFIX}.*", *map(expressions.escape_regex, self.exporter_namespaces)]
        return f"{label}!~{expressions.quote('|'.join(others))}"

    def believed(self, expression: str) -> str:
        """Without what a tenant's pod served. That could name any namespace and any card, but cannot forge `up`."""
        # Its counters have a rate for five minutes after the pod has gone.
        tenants_targets = f"count_over_time(up{{{self.is_tenant('namespace')}}}[6m])"
        return chain(f"unless on ({self.labels('job', 'instance')})", expression, tenants_targets)


def call(function: str, *arguments: str) -> str:
    line = f"{function}({', '.join(arguments)})"
    if len(line) <= _WIDTH and "\n" not in line:
        return line
    first, *rest = arguments
    inside = ",\n".join([first, ", ".join(rest)] if rest else [first])
    return f"{function}(\n{indent(inside, '  ')}\n)"


def by(operator: str, labels: str, *arguments: str) -> str:
    return call(f"{operator} by ({labels}) ", *arguments)


def chain(operator: str, *operands: str) -> str:
    """In parentheses, so that it can be an operand itself."""
    line = f" {operator} ".join(operands)
    return call("", line if len(line) <= _WIDTH and "\n" not in line else f"\n{operator}\n".join(operands))


def relabelled(expression: str, target: str, replacement: str, source: str, regex: str) -> str:
    return call("label_replace", expression, *map(expressions.quote, [target, replacement, source, regex]))


def moved(expression: str, source: str, target: str) -> str:
    """Copy a label. The caller's aggregation is to drop the old one."""
    return relabelled(expression, target, "$1", source, "(.*)")


def with_first_of(expression: str, target: str, sources: Iterable[str]) -> str:
    """Set `target` to the first of these labels that has a value. Under MIG, HAMi adds a bracketed slot to a UUID."""
    # Not joined in `target` itself: VictoriaMetrics garbles a label that is also one of the sources.
    joined = call("label_join", expression, *map(expressions.quote, ["candidates", ";", *sources]))
    return relabelled(joined, target, "$1", "candidates", ";*([^;[]*).*")


def with_holder(expression: str) -> str:
    """Name the workload in `holder`, `holder_pod` and `holder_container`, however it was scraped."""
    expression = with_first_of(expression, "holder", exporters.NAMESPACE_LABELS)
    expression = with_first_of(expression, "holder_pod", exporters.POD_LABELS)
    return with_first_of(expression, "holder_container", exporters.CONTAINER_LABELS)


def with_namespace(expression: str) -> str:
    """Name the holder in `namespace` and `pod`, which lets that tenant read the series."""
    return moved(moved(expression, "holder", "namespace"), "holder_pod", "pod")
