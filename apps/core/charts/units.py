"""How amounts are spelled, and where an axis of them has its ticks."""

import math
from dataclasses import dataclass
from typing import NamedTuple

_MOST_INTERVALS = 4


class Multiple(NamedTuple):
    size: float
    suffix: str


@dataclass(frozen=True)
class Unit:
    multiples: tuple[Multiple, ...]  # Smallest first.
    least_top: float = 1  # An axis reaches at least this high, so that next to nothing does not look like a lot.
    is_whole: bool = False

    def spell(self, amount: float) -> str:
        return _spell(amount, self._multiple_for(amount))

    def ticks(self, highest: float) -> list[tuple[float, str]]:
        """Round amounts and their labels, from zero to the first that is at least `highest`."""
        highest = max(highest, self.least_top)
        multiple = self._multiple_for(highest)
        top = round(highest / multiple.size, 4)  # Or a sum's rounding error could cost a whole interval.
        power = 10 ** math.floor(math.log10(top / _MOST_INTERVALS))
        steps = (factor * power for factor in (1, 2, 2.5, 5, 10))
        step = next(s for s in steps if s * _MOST_INTERVALS >= top and not (self.is_whole and s % 1))
        amounts = (index * step * multiple.size for index in range(math.ceil(top / step) + 1))
        return [(amount, _spell(amount, multiple)) for amount in amounts]

    def _multiple_for(self, amount: float) -> Multiple:
        fitting = (each for each in reversed(self.multiples) if round(amount / each.size, 3) >= 1)
        return next(fitting, self.multiples[0])


def _spell(amount: float, multiple: Multiple) -> str:
    number = amount / multiple.size
    places = 0 if number >= 100 else 1 if number >= 10 else 2
    return f"{round(number, places):,.10g}{multiple.suffix}"


def _plain(suffix: str, *, least_top: float) -> Unit:
    return Unit((Multiple(1, suffix),), least_top)


PERCENT = _plain("%", least_top=100)
PERCENT_OF_SHARE = _plain("%", least_top=1)  # Its axis ends near the share, and not at the whole card.
CORES = _plain(" CPU", least_top=0.2)
CELSIUS = _plain(" °C", least_top=80)
WATTS = _plain(" W", least_top=100)
MEGAHERTZ = _plain(" MHz", least_top=1000)
COUNT = Unit((Multiple(1, ""),), least_top=4, is_whole=True)
BYTES = Unit((Multiple(2**20, " MiB"), Multiple(2**30, " GiB"), Multiple(2**40, " TiB")), least_top=2**27)
BYTES_PER_SECOND = Unit((Multiple(1e3, " kB/s"), Multiple(1e6, " MB/s"), Multiple(1e9, " GB/s")), least_top=1e5)
AMOUNT = Unit((Multiple(1, ""), Multiple(1e6, " M"), Multiple(1e9, " G")))
