"""Answering a query whose series lie on several servers.

The servers compute each part in which no two series meet, such as `rate(x[5m]) * 8`. The rest is computed here, from
those parts. Adding up the servers' own sums would be cheaper, but would count twice a series that two of them hold.
"""

import math
import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache

from apps.metrics.promql import arithmetic, clusters, tables, tree
from apps.metrics.promql.errors import QueryRefused
from apps.metrics.promql.tables import Labels
from apps.metrics.promql.tree import LabelList, Node
from apps.metrics.promql.vocabulary import ABSENCES, COMPARISONS, MATRIX, SCALAR, SET_OPERATORS, SORTS, STRING, VECTOR

Vector = dict[Labels, float]  # At one time. A scalar is one series with no labels.
Step = Callable[[Mapping[Node, Vector]], Vector]  # From each part's vector at a time, to the result at that time.

MAX_PARTS = 16
MAX_OPERATIONS = 100
NO_LABELS: Labels = frozenset()

_NAME = "__name__"
_MIXING_FUNCTIONS = ABSENCES | SORTS | {"scalar", "histogram_quantile", "histogram_fraction"}


class Plan:
    """`parts` are what each server is asked, and `step` puts their answers together."""

    def __init__(self, root: Node) -> None:
        self.parts: list[Node] = []
        self.is_exact = True  # Or a part needs series side by side that may lie apart.
        self._operations = 0
        self.step = self._step_of(root)
        if self._operations > MAX_OPERATIONS or len(self.parts) > MAX_PARTS:
            self.parts, self.is_exact = [], False
            self.step = self._part(root)

    def _step_of(self, node: Node) -> Step:
        node = tree.without_parentheses(node)
        self._operations += 1
        if isinstance(node, tree.Number):
            constant = {NO_LABELS: node.value}
            return lambda _: constant
        if _keeps_series_apart(node) or self._operations > MAX_OPERATIONS:
            return self._part(node)
        if is_absence(node) and _keeps_series_apart(node.children[0]):
            return self._part(node)
        if operation := _operation_of(node):
            operands = [self._step_of(child) for child in node.children if child.type != STRING]
            return lambda parts: operation(*(operand(parts) for operand in operands))
        self.is_exact = False
        return self._part(node)

    def _part(self, node: Node) -> Step:
        self.parts.append(node)
        return operator.itemgetter(node)


def is_absence(node: Node) -> bool:
    """It holds only where it holds on every server."""
    return isinstance(node, tree.Call) and node.function in ABSENCES


def _keeps_series_apart(root: Node) -> bool:
    def mixes(node: Node) -> bool:
        match node:
            case tree.Binary():
                return node.left.type == node.right.type == VECTOR
            case tree.Call():
                return node.function in _MIXING_FUNCTIONS
        return isinstance(node, tree.Aggregation)

    return clusters.is_constant(root) or not any(map(mixes, tree.walk(root)))


def _operation_of(node: Node) -> Callable[..., Vector] | None:
    """It takes a vector for each operand that is not a string."""
    if node.type == MATRIX or any(child.type == MATRIX for child in node.children):
        return None
    match node:
        case tree.Signed(sign="+"):
            return dict
        case tree.Signed():
            return _on_each(operator.neg)
        case tree.Aggregation():
            return _aggregation(node)
        case tree.Binary() if node.operator in SET_OPERATORS:
            return _set_operation(node)
        case tree.Binary():
            return _joined(node) if node.left.type == node.right.type == VECTOR else _with_scalar(node)
        case tree.Call():
            return _function(node.function)
    return None


def _function(name: str) -> Callable[..., Vector] | None:
    match name:
        case "vector":
            return dict
        case "scalar":
            return lambda vector: {NO_LABELS: next(iter(vector.values())) if len(vector) == 1 else math.nan}
        case "absent":
            return lambda vector: {} if vector else {NO_LABELS: 1.0}
        case "sort" | "sort_desc":
            order = tables.ascending if name == "sort" else tables.descending
            return lambda vector: dict(sorted(vector.items(), key=lambda sample: order(sample[1])))
        case "histogram_quantile":
            return _histogram_quantile()
    return _on_each(arithmetic.FUNCTIONS[name]) if name in arithmetic.FUNCTIONS else None


def _key_by(listed: LabelList | None) -> Callable[[Labels], Labels]:
    """What series are grouped or matched by. With no list, that is every label but the name."""
    listed = listed or LabelList("ignoring", ())
    names_count = listed.keyword in ("by", "on")
    return cache(lambda labels: frozenset(p for p in labels if listed.keeps(p[0]) and (names_count or p[0] != _NAME)))


def _number(scalar: Vector) -> float:
    return scalar.get(NO_LABELS, math.nan)


def _on_each(function: Callable[..., float]) -> Callable[..., Vector]:
    unnamed = _key_by(None)
    return lambda vector, *rest: {unnamed(each): function(value, *map(_number, rest)) for each, value in vector.items()}


def _aggregation(node: tree.Aggregation) -> Callable[..., Vector] | None:
    key = _key_by(node.grouping)

    def groups(vector: Vector) -> dict[Labels, Vector]:
        found: dict[Labels, Vector] = defaultdict(dict)
        for labels, value in vector.items():
            found[key(labels)][labels] = value
        return found

    def reduced(vector: Vector, reducer: Callable[[list[float]], float]) -> Vector:
        return {labels: reducer([*group.values()]) for labels, group in groups(vector).items()}

    def best(count: Vector, vector: Vector) -> Vector:
        order = tables.descending if node.operator == "topk" else tables.ascending
        most = int(min(_number(count), len(vector))) if _number(count) > 0 else 0
        ranked = (sorted(group.items(), key=lambda sample: order(sample[1])) for group in groups(vector).values())
        return dict(sample for samples in ranked for sample in samples[:most])

    def counted(label: str, vector: Vector) -> Vector:
        keys = (frozenset((dict(key(each)) | {label: tables.written(value)}).items()) for each, value in vector.items())
        return {labels: float(count) for labels, count in Counter(keys).items()}

    match node.operator, node.parameter and tree.without_parentheses(node.parameter):
        case "topk" | "bottomk", _:
            return best
        case "quantile", _:
            return lambda rank, vector: reduced(vector, lambda values: arithmetic.quantile(_number(rank), values))
        case "count_values", tree.String(value=label):
            return lambda vector: counted(label, vector)
        case name, _ if name in arithmetic.REDUCERS:
            return lambda vector: reduced(vector, arithmetic.REDUCERS[name])
    return None


def _histogram_quantile() -> Callable[[Vector, Vector], Vector]:
    key = _key_by(LabelList("without", ("le",)))

    def calculate(fraction: Vector, vector: Vector) -> Vector:
        histograms: dict[Labels, dict[float, float]] = defaultdict(dict)
        for labels, count in vector.items():
            with suppress(KeyError, ValueError):  # It is no bucket.
                bound = float(dict(labels)["le"])
                histograms[key(labels)][bound] = count
        return {labels: arithmetic.bucket_quantile(_number(fraction), each) for labels, each in histograms.items()}

    return calculate


def _set_operation(node: tree.Binary) -> Callable[[Vector, Vector], Vector]:
    key = _key_by(node.matching)

    def kept(vector: Vector, other: Vector, *, if_matched: bool) -> Vector:
        keys = set(map(key, other))
        return {labels: value for labels, value in vector.items() if (key(labels) in keys) == if_matched}

    if node.operator == "or":
        return lambda left, right: left | kept(right, left, if_matched=False)
    return lambda left, right: kept(left, right, if_matched=node.operator == "and")


def _filters(node: tree.Binary) -> bool:
    return node.operator in COMPARISONS and not node.returns_bool


def _with_scalar(node: tree.Binary) -> Callable[[Vector, Vector], Vector]:
    apply, unnamed = arithmetic.OPERATORS[node.operator], _key_by(None)

    def calculate(left: Vector, right: Vector) -> Vector:
        if node.right.type == SCALAR:
            vector, results = left, {labels: apply(value, _number(right)) for labels, value in left.items()}
        else:
            vector, results = right, {labels: apply(_number(left), value) for labels, value in right.items()}
        if _filters(node):
            return {labels: vector[labels] for labels, holds in results.items() if holds}
        return {unnamed(labels): float(result) for labels, result in results.items()}

    return calculate


def _joined(node: tree.Binary) -> Callable[[Vector, Vector], Vector]:
    apply, key, unnamed = arithmetic.OPERATORS[node.operator], _key_by(node.matching), _key_by(None)
    is_swapped = node.grouping is not None and node.grouping.keyword == "group_right"

    @cache
    def labels_of(own: Labels, partner: Labels) -> Labels:
        own = own if _filters(node) else unnamed(own)
        if node.grouping is None:
            return frozenset(pair for pair in own if node.matching is None or node.matching.keeps(pair[0]))
        copied = node.grouping.labels
        return frozenset([*(p for p in own if p[0] not in copied), *(p for p in partner if p[0] in copied)])

    def calculate(left: Vector, right: Vector) -> Vector:
        many, one = (right, left) if is_swapped else (left, right)
        partners = {key(labels): labels for labels in one}
        if many and len(partners) < len(one):
            raise _ambiguous(node)
        result: Vector = {}
        for own, value in many.items():
            if (partner := partners.get(key(own))) is None:
                continue
            operands = (one[partner], value) if is_swapped else (value, one[partner])
            if (outcome := apply(*operands)) or not _filters(node):
                if (labels := labels_of(own, partner)) in result:
                    raise _ambiguous(node)
                result[labels] = operands[0] if _filters(node) else float(outcome)
        return result

    return calculate


def _ambiguous(node: tree.Binary) -> QueryRefused:
    return QueryRefused(f"Several series match one across {node.operator}. Match on more labels, or use group_left.")
