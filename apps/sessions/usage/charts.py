"""A session's whole life on one axis. A pause is a narrow band however long it was, or a week's would hide the runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from apps.core.charts import units
from apps.core.charts.chart import COLOURS, Chart, Line
from apps.core.charts.time_axis import Column, TimeAxis
from apps.sessions.usage.history import RunUsage, Summary, summarize
from apps.sessions.usage.stretches import Measure, Stretches

_COLUMNS = 120
_LEAST_COLUMN_SECONDS = 30  # As often as a run is measured.
_PAUSE_PART = 0.04  # Of the runs' width, for one pause,
_ALL_PAUSES_PART = 0.25  # and for all together.
_APPEARANCE = {
    Measure.GPU_PERCENT: ("GPU", units.PERCENT_OF_SHARE),
    Measure.GPU_MEMORY_BYTES: ("GPU memory", units.BYTES),
    Measure.CPU_CORES: ("CPU", units.CORES),
    Measure.MEMORY_BYTES: ("Memory", units.BYTES),
}


@dataclass(frozen=True)
class UsageChart:
    measure: Measure
    chart: Chart
    summary: Summary | None


@dataclass(frozen=True)
class _Part:
    """A run, and the pause that came before it."""

    usage: RunUsage
    stretches: Stretches
    pause: list[Column]

    @property
    def columns(self) -> list[Column]:
        spans = zip(self.stretches.starts.tolist(), self.stretches.ends.tolist(), strict=True)
        return [*self.pause, *(Column(_moment(start), _moment(end)) for start, end in spans)]


def charts_of(runs: Sequence[RunUsage]) -> list[UsageChart]:
    """One for each measure of which it has ever reserved any."""
    parts = _parts(runs)
    axis = TimeAxis([column for part in parts for column in part.columns])
    return [
        UsageChart(measure, Chart(title, unit, axis, _lines(parts, measure)), summarize(runs, measure))
        for measure, (title, unit) in _APPEARANCE.items()
        if any(usage.reserved(measure) for usage in runs)
    ]


def _parts(runs: Sequence[RunUsage]) -> list[_Part]:
    column_seconds = max(sum(usage.seconds for usage in runs) / _COLUMNS, _LEAST_COLUMN_SECONDS)
    counts = [max(round(usage.seconds / column_seconds), 1) for usage in runs]
    pause_count = max(round(sum(counts) * min(_PAUSE_PART, _ALL_PAUSES_PART / max(len(runs), 1))), 1)
    parts: list[_Part] = []
    for usage, count in zip(runs, counts, strict=True):
        pause = [Column(_moment(parts[-1].usage.end), _moment(usage.start), is_pause=True)] if parts else []
        parts.append(_Part(usage, usage.cut_into(count), pause * pause_count))
    return parts


def _lines(parts: Sequence[_Part], measure: Measure) -> list[Line]:
    means: list[float | None] = []
    peaks: list[float | None] = []
    reserved: list[float | None] = []
    for part in parts:
        pause = [None] * len(part.pause)
        means += [*pause, *part.stretches.means_of(measure)]
        peaks += [*pause, *part.stretches.peaks_of(measure)]
        reserved += [*pause, *[part.usage.reserved(measure) or None] * len(part.stretches)]
    return [
        Line("Mean", COLOURS[0], means),
        Line("Peak", f"{COLOURS[0]} faint", peaks),
        Line("Reserved", "reference", reserved),
    ]


def _moment(epoch_seconds: int) -> datetime:
    return datetime.fromtimestamp(epoch_seconds, UTC)
