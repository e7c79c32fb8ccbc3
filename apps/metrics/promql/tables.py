"""An answer's numbers, read from Prometheus's JSON and written back to it."""

import math
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

Json = dict[str, Any]
Labels = frozenset[tuple[str, str]]
Table = dict[Labels, dict[float, float]]  # Each series' value at each time.


def table_of(result: Iterable[Json]) -> Table:
    return {
        frozenset(series["metric"].items()): {
            at: float(value) for at, value in ([series["value"]] if "value" in series else series["values"])
        }
        for series in result
    }


def result_of(table: Table, *, is_range: bool) -> list[Json]:
    result = []
    for labels, values in table.items():
        points = [[at, written(value)] for at, value in sorted(values.items())]
        result.append({"metric": dict(sorted(labels)), **({"values": points} if is_range else {"value": points[0]})})
    return result


def has_histograms(result: Iterable[Json]) -> bool:
    """Native ones, which no table can hold."""
    return any("histogram" in series or "histograms" in series for series in result)


def ascending(value: float) -> tuple[bool, float]:
    return math.isnan(value), value  # In Prometheus, NaN loses to every number, in either direction.


def descending(value: float) -> tuple[bool, float]:
    return math.isnan(value), -value


def written(value: float) -> str:
    if math.isfinite(value):
        return f"{Decimal(repr(value)).normalize():f}"
    return "NaN" if math.isnan(value) else "+Inf" if value > 0 else "-Inf"
