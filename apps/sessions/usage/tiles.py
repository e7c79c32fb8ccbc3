"""The live panel's tiles: for each measure the latest figure, what bounds it, and a line of the last minute."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from operator import attrgetter
from statistics import fmean

from apps.core.charts import units
from apps.core.charts.chart import COLOURS, Chart, Line
from apps.core.charts.time_axis import Column, TimeAxis
from apps.runtimes.live import WINDOW_SECONDS, Sample
from apps.sessions.models import Run
from apps.sessions.usage.history import reserved_by
from apps.sessions.usage.stretches import Measure

Getter = Callable[[Sample], float | None]

_SECOND = timedelta(seconds=1)
_LONGEST_BRIDGED_GAP = 1  # A sample that came a little late leaves a second empty, and is no outage.


@dataclass(frozen=True)
class Tile:
    key: str
    figure: str  # Empty if there is no data.
    note: str
    chart: Chart


def tiles_of(run: Run, samples: Sequence[Sample]) -> list[Tile]:
    minute = _Minute(samples)
    tiles = [_cpu(run, minute), _memory(run, minute), _disk(minute)]
    if minute.latest.cpu_limit_cores:
        limit = units.CORES.spell(minute.latest.cpu_limit_cores)
        getter = attrgetter("throttled_percent")
        tiles.append(minute.tile("throttling", "Throttled", units.PERCENT, getter, f"at its limit of {limit}"))
    return tiles + _gpu(run, minute) if run.gpu_count and run.has_cards else tiles


class _Minute:
    def __init__(self, samples: Sequence[Sample]) -> None:
        self.latest = samples[-1]
        by_age = {round((self.latest.at - sample.at) / _SECOND): sample for sample in samples}
        ages = range(WINDOW_SECONDS - 1, -1, -1)
        self._columns = [by_age.get(age) or by_age.get(age + _LONGEST_BRIDGED_GAP) for age in ages]
        ends = (self.latest.at - age * _SECOND for age in ages)
        self._axis = TimeAxis([Column(end - _SECOND, end) for end in ends])

    def tile(self, key: str, title: str, unit: units.Unit, getter: Getter, note: str, bound: float = 0) -> Tile:
        lines = [Line(title, COLOURS[0], [getter(sample) if sample else None for sample in self._columns])]
        if bound:
            lines.append(Line(note, "reference", [bound] * WINDOW_SECONDS))
        amount = getter(self.latest)
        return Tile(key, "" if amount is None else unit.spell(amount), note, Chart(title, unit, self._axis, lines))


def _cpu(run: Run, minute: _Minute) -> Tile:
    reserved = reserved_by(run, Measure.CPU_CORES)
    note = f"of {units.CORES.spell(reserved)} reserved"
    if not minute.latest.cpu_limit_cores:
        note += ", not throttled"
    return minute.tile("cpu", "CPU", units.CORES, attrgetter("cpu_cores"), note, reserved)


def _memory(run: Run, minute: _Minute) -> Tile:
    limit = minute.latest.memory_limit_bytes
    bound = limit or reserved_by(run, Measure.MEMORY_BYTES)
    note = f"of its {units.BYTES.spell(bound)} limit" if limit else f"of {units.BYTES.spell(bound)} reserved"
    return minute.tile("memory", "Memory", units.BYTES, attrgetter("memory_bytes"), note, bound)


def _disk(minute: _Minute) -> Tile:
    def both_ways(sample: Sample) -> float | None:
        return _of_all(sum, [sample.read_bytes_per_second, sample.written_bytes_per_second])

    written = units.BYTES_PER_SECOND.spell(minute.latest.written_bytes_per_second or 0)
    return minute.tile("disk", "Disk", units.BYTES_PER_SECOND, both_ways, f"{written} of it written")


def _gpu(run: Run, minute: _Minute) -> list[Tile]:
    def over_cards(combine: Callable[[list[float]], float], figure: str) -> Getter:
        def getter(sample: Sample) -> float | None:
            is_whole = len(sample.cards) == run.gpu_count
            return _of_all(combine, [getattr(card, figure) for card in sample.cards]) if is_whole else None

        return getter

    share, memory = reserved_by(run, Measure.GPU_PERCENT), reserved_by(run, Measure.GPU_MEMORY_BYTES)
    if run.gpu_count == 1:
        use_note, heat_note = f"of the card, with {units.PERCENT.spell(share)} reserved", "of the whole card"
    else:
        use_note, heat_note = f"the mean of {run.gpu_count} cards", f"the hottest of {run.gpu_count} cards"
    memory_note = f"of {units.BYTES.spell(memory)} reserved"
    return [
        minute.tile("gpu", "GPU", units.PERCENT_OF_SHARE, over_cards(fmean, "percent"), use_note, share),
        minute.tile("gpu-memory", "GPU memory", units.BYTES, over_cards(sum, "memory_bytes"), memory_note, memory),
        minute.tile("temperature", "Temperature", units.CELSIUS, over_cards(max, "temperature_celsius"), heat_note),
    ]


def _of_all(combine: Callable[[list[float]], float], amounts: Sequence[float | None]) -> float | None:
    """None if any is, since the rest would pass for the whole."""
    known = [amount for amount in amounts if amount is not None]
    return combine(known) if len(known) == len(amounts) else None
