"""PromQL's operations on numbers. Where Python would raise an error, they give NaN or an infinity."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence

from apps.metrics.promql.tables import ascending, descending


def _divide(left: float, right: float) -> float:
    if right:
        return left / right
    return left * math.copysign(math.inf, right)


def _total(function: Callable[..., float]) -> Callable[..., float]:
    def calculate(*numbers: float) -> float:
        try:
            return float(function(*numbers))
        except OverflowError:
            return math.inf
        except ValueError:
            return math.nan

    return calculate


def _if_finite(function: Callable[[float], float]) -> Callable[[float], float]:
    return lambda value: float(function(value)) if math.isfinite(value) else value


def _logarithm(function: Callable[[float], float]) -> Callable[..., float]:
    return _total(lambda value: function(value) if value else -math.inf)


def _round(value: float, nearest: float = 1) -> float:
    inverse = _divide(1, nearest)
    return _divide(_if_finite(math.floor)(value * inverse + 0.5), inverse)


def _clamp(value: float, least: float, most: float) -> float:
    return math.nan if any(map(math.isnan, (value, least, most))) else max(least, min(most, value))


def _variance(values: Sequence[float]) -> float:
    mean = sum(values) / len(values)
    return sum((value - mean) * (value - mean) for value in values) / len(values)


def quantile(fraction: float, values: Sequence[float]) -> float:
    if not 0 <= fraction <= 1:
        return fraction * math.inf
    ordered = sorted(values, key=lambda value: (not math.isnan(value), value))
    below, weight = divmod(fraction * (len(ordered) - 1), 1)
    return ordered[int(below)] * (1 - weight) + ordered[min(int(below) + 1, len(ordered) - 1)] * weight


def bucket_quantile(fraction: float, buckets: Mapping[float, float]) -> float:
    """Of a classic histogram, which counts what lies at or below each bound."""
    if not 0 <= fraction <= 1:
        return fraction * math.inf
    if math.inf not in buckets or len(buckets) < 2 or not (total := max(buckets.values())):
        return math.nan
    rank, lower, counted = fraction * total, 0.0, 0.0
    for index, (upper, count) in enumerate(sorted(buckets.items())):
        if upper == math.inf:
            break
        if count >= rank:
            is_unbounded_below = index == 0 and upper <= 0
            return upper if is_unbounded_below else lower + (upper - lower) * _divide(rank - counted, count - counted)
        lower, counted = upper, max(counted, count)
    return lower


OPERATORS: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "%": _total(math.fmod),
    "^": _total(math.pow),
    "atan2": math.atan2,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
REDUCERS: dict[str, Callable[[Sequence[float]], float]] = {
    "sum": sum,
    "count": lambda values: float(len(values)),
    "group": lambda _: 1.0,
    "avg": lambda values: sum(values) / len(values),
    "min": lambda values: min(values, key=ascending),
    "max": lambda values: min(values, key=descending),
    "stdvar": _variance,
    "stddev": lambda values: math.sqrt(_variance(values)),
}
# Each takes a sample's value, and then the call's other arguments.
FUNCTIONS: dict[str, Callable[..., float]] = {
    "abs": abs,
    "ceil": _if_finite(math.ceil),
    "floor": _if_finite(math.floor),
    "round": _round,
    "sqrt": _total(math.sqrt),
    "exp": _total(math.exp),
    "ln": _logarithm(math.log),
    "log2": _logarithm(math.log2),
    "log10": _logarithm(math.log10),
    "clamp": _clamp,
    "clamp_min": lambda value, least: _clamp(value, least, math.inf),
    "clamp_max": lambda value, most: _clamp(value, -math.inf, most),
}
