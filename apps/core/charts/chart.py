"""Lines over a time axis, and bars, as the coordinates that the templates draw."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from apps.core.charts.time_axis import Band, MonthAxis, Tick, TimeAxis
from apps.core.charts.units import Unit

COLOURS = tuple(f"colour-{number}" for number in range(1, 9))  # Classes in charts.css.
_HEIGHT = 1000


@dataclass(frozen=True)
class Line:
    label: str
    style: str  # Classes in charts.css.
    values: Sequence[float | None]  # One for each column. None is a gap.


@dataclass(frozen=True)
class Chart:
    title: str
    unit: Unit
    axis: TimeAxis | MonthAxis
    lines: Sequence[Line]

    @property
    def view_box(self) -> str:
        """Two units to a column, so that its middle is a whole number."""
        return f"0 0 {2 * len(self.axis.columns)} {_HEIGHT}"

    @property
    def levels(self) -> list[Tick]:
        return [Tick(round(100 - 100 * amount / self._top, 2), label) for amount, label in self._ticks]

    @property
    def paths(self) -> list[tuple[Line, str]]:
        """The first line comes last, and so lies on top."""
        return [(line, self._path(line)) for line in reversed(self.lines)]

    @property
    def readout(self) -> str:
        """What charts.js shows for the column under the pointer."""
        lines = [
            {
                "label": line.label,
                "style": line.style,
                "values": [None if value is None else self.unit.spell(value) for value in line.values],
            }
            for line in self.lines
        ]
        return json.dumps({"titles": self.axis.titles, "lines": lines}, ensure_ascii=False, separators=(",", ":"))

    @cached_property
    def _ticks(self) -> list[tuple[float, str]]:
        return self.unit.ticks(max((value or 0 for line in self.lines for value in line.values), default=0))

    @property
    def _top(self) -> float:
        return self._ticks[-1][0]

    def _path(self, line: Line) -> str:
        """Each unbroken piece reaches the outer edges of its columns, so that a lone value shows too."""
        pieces = []
        for is_gap, columns in groupby(enumerate(line.values), key=lambda column: column[1] is None):
            if not is_gap:
                points = [(2 * index + 1, self._height_of(value or 0)) for index, value in columns]
                (left, first), (right, last) = points[0], points[-1]
                pieces.append("M" + " ".join(f"{x},{y}" for x, y in [(left - 1, first), *points, (right + 1, last)]))
        return "".join(pieces)

    def _height_of(self, value: float) -> int:
        return round(_HEIGHT * (1 - max(value, 0) / self._top))


class Part(NamedTuple):
    line: Line
    band: Band
    amount: str


class Bar(NamedTuple):
    label: str
    amount: str
    parts: list[Part]


@dataclass(frozen=True)
class Bars:
    """Stacked horizontal bars, which leave room for a long name above each."""

    title: str
    unit: Unit
    labels: Sequence[str]
    lines: Sequence[Line]  # Each is one part of every bar. A part below zero counts, but is not drawn.

    @property
    def bars(self) -> list[Bar]:
        stacks = [[line.values[index] or 0 for line in self.lines] for index in range(len(self.labels))]
        longest = max(sum(value for value in stack if value > 0) for stack in stacks)
        return [
            Bar(label, self.unit.spell(sum(stack)), self._parts(stack, longest))
            for label, stack in zip(self.labels, stacks, strict=True)
        ]

    def _parts(self, stack: list[float], longest: float) -> list[Part]:
        parts, start = [], 0.0
        for line, value in zip(self.lines, stack, strict=True):
            if (width := round(100 * value / longest, 2)) > 0:
                parts.append(Part(line, Band(round(start, 2), width), self.unit.spell(value)))
                start += width
        return parts
