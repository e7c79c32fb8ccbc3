"""From each cluster's answer to the one that a single store with all their series would give, where that is exact."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from apps.metrics.promql import clusters, tree
from apps.metrics.promql.tables import Labels, Table, ascending, descending
from apps.metrics.promql.vocabulary import STRING, VECTOR
from apps.monitoring.tenants.fan_out import Json

_PART_LABEL = "__gshare_part__"


class Merge(NamedTuple):
    part: tree.Node  # What each cluster is asked.
    combine: Callable[[Sequence[Table]], Table]
    keeps_series: bool = False  # Whether it picks among series, which then need their `cluster` label.


class Sorting(NamedTuple):
    inner: tree.Node
    key: Callable[[Json], tuple[bool, float]]


def sorting(node: tree.Node) -> Sorting | None:
    """An outermost `sort` has to wait until the parts are together."""
    match tree.without_parentheses(node):
        case tree.Call(function="sort" | "sort_desc" as function, arguments=(inner,)):
            order = ascending if function == "sort" else descending
            return Sorting(inner, lambda series: order(float(series["value"][1]) if "value" in series else math.nan))
    return None


def plan(node: tree.Node) -> Merge | None:
    """Return None unless the outermost operation is an aggregation that can be put together from its parts."""
    node = tree.without_parentheses(node)
    if not isinstance(node, tree.Aggregation):
        return None
    if not (clusters.is_per_series(node.inner) or _repeats_its_inside(node)):
        return None
    match node.operator, node.parameter and tree.without_parentheses(node.parameter):
        case "sum" | "count", _:
            return Merge(node, partial(_reduce, sum))
        case "count_values", tree.String(value=label) if label != clusters.CLUSTER_LABEL:
            return Merge(node, partial(_reduce, sum))
        case "min", _:
            return Merge(node, partial(_reduce, partial(min, key=ascending)))
        case "max" | "group", _:
            return Merge(node, partial(_reduce, partial(min, key=descending)))
        case "avg", _:
            both = tree.Binary(VECTOR, _tagged(node, "sum"), "or", _tagged(node, "count"), False, None, None)
            return Merge(both, _average)
        case "topk" | "bottomk", tree.Number(value=count) if math.isfinite(count):
            order = descending if node.operator == "topk" else ascending
            return Merge(node, partial(_pick, int(count), order, node.grouping), keeps_series=True)
    return None


def _repeats_its_inside(node: tree.Aggregation) -> bool:
    """A sum of sums or counts, a maximum of maxima and a minimum of minima do not care where the series lie."""
    inner = tree.without_parentheses(node.inner)
    repeated = {"sum": ("sum", "count"), "max": ("max",), "min": ("min",)}.get(node.operator, ())
    return isinstance(inner, tree.Aggregation) and inner.operator in repeated and plan(inner) is not None


def _tagged(node: tree.Aggregation, operator: str) -> tree.Node:
    texts = (tree.String(STRING, text) for text in (_PART_LABEL, operator, "", ""))
    return tree.Call(VECTOR, "label_replace", (replace(node, operator=operator), *texts))


def _reduce(reducer: Callable[[list[float]], float], tables: Sequence[Table]) -> Table:
    found: dict[Labels, dict[float, list[float]]] = defaultdict(lambda: defaultdict(list))
    for table in tables:
        for labels, values in table.items():
            for at, value in values.items():
                found[labels][at].append(value)
    return {labels: {at: reducer(parts) for at, parts in values.items()} for labels, values in found.items()}


def _average(tables: Sequence[Table]) -> Table:
    totals, averages = _reduce(sum, tables), {}
    for tagged, sums in totals.items():
        if (labels := tagged - {(_PART_LABEL, "sum")}) != tagged:
            counts = totals.get(labels | {(_PART_LABEL, "count")}, {})
            if values := {at: total / counts[at] for at, total in sums.items() if at in counts}:
                averages[labels] = values
    return averages


def _pick(
    count: int, order: Callable[[float], tuple[bool, float]], grouping: tree.LabelList, tables: Sequence[Table]
) -> Table:
    """The best of all is among the best of each."""
    rivals: Mapping[tuple[Labels, float], list[tuple[float, Labels]]] = defaultdict(list)
    for table in tables:
        for labels, values in table.items():
            # `without` drops the name too.
            kept = (pair for pair in labels if grouping.keeps(pair[0]))
            group = frozenset(pair for pair in kept if pair[0] != "__name__" or grouping.keyword == "by")
            for at, value in values.items():
                rivals[group, at].append((value, labels))
    picked: Table = defaultdict(dict)
    for (_, at), candidates in rivals.items():
        for value, labels in sorted(candidates, key=lambda candidate: order(candidate[0]))[:count]:
            picked[labels][at] = value
    return picked
