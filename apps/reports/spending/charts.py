"""A report as pictures: bars for the largest rows, and lines over the months."""

from collections.abc import Callable, Sequence

from apps.core.amounts import MICROS_PER_CREDIT
from apps.core.charts import units
from apps.core.charts.bars import Bars
from apps.core.charts.chart import Chart, Line
from apps.core.charts.month_axis import MonthAxis
from apps.reports.spending.breakdown import By, Report, Row
from apps.reports.spending.tally import Figures

MOST_BARS = 8


def bars_of(rows: Sequence[Row]) -> list[Bars]:
    credits = _bars(
        "Credits",
        rows,
        ("Sessions", "colour-3", lambda figures: figures.session_micros / MICROS_PER_CREDIT),
        ("Storage", "colour-5", lambda figures: figures.storage_micros / MICROS_PER_CREDIT),
    )
    hours = _bars(
        "GPU-hours",
        rows,
        ("Busy", "colour-1", lambda figures: figures.gpu.measured_hours - figures.gpu.idle_hours),
        ("Idle", "colour-2", lambda figures: figures.gpu.idle_hours),
        ("Not measured", "colour-8", lambda figures: figures.gpu.unmeasured_hours),
    )
    return [bars for bars in (credits, hours) if bars.labels]


def trends_of(report: Report) -> list[Chart]:
    if len(report.question.months) < 2:
        return []
    axis, months = MonthAxis(report.question.months), [row.figures for row in report.rows(By.MONTH)]
    credits = [
        Line("Paid", "colour-3", [_credits(each.micros) for each in months]),
        Line("Idle cost", "colour-2", [_credits(each.idle_micros) for each in months]),
    ]
    hours = [
        Line("Held", "colour-1", [each.gpu.hours for each in months]),
        Line("Idle", "colour-2", [each.idle_hours for each in months]),
    ]
    use = [Line("Of what was reserved", "colour-1", [each.gpu.utilization_percent for each in months])]
    return [
        Chart("Credits", units.AMOUNT, axis, credits),
        Chart("GPU-hours", units.AMOUNT, axis, hours),
        *([Chart("Utilization", units.PERCENT, axis, use)] if report.total.gpu.is_measured else []),
    ]


def _bars(title: str, rows: Sequence[Row], *parts: tuple[str, str, Callable[[Figures], float]]) -> Bars:
    def size(row: Row) -> float:
        return sum(value_of(row.figures) for _, _, value_of in parts)

    largest = sorted((row for row in rows if size(row) > 0), key=size, reverse=True)[:MOST_BARS]
    lines = [Line(label, style, [value_of(row.figures) for row in largest]) for label, style, value_of in parts]
    return Bars(title, units.AMOUNT, [row.label for row in largest], lines)


def _credits(micros: int | None) -> float | None:
    return None if micros is None else micros / MICROS_PER_CREDIT
