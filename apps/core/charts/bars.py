"""Stacked horizontal bars, which leave room for a long name above each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from apps.core.charts.chart import Line
from apps.core.charts.time_axis import Band
from apps.core.charts.units import Unit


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
