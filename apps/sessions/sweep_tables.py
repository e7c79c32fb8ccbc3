"""A sweep's table: a row for each job, with its settings and its results."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal, InvalidOperation
from typing import Self

from apps.core.amounts import credits_decimal
from apps.sessions.models import Job, Sweep
from apps.sessions.result_files import Value

MAX_RESULT_COLUMNS = 100


@dataclass(frozen=True)
class Row:
    job: Job
    settings: dict[str, str]
    results: dict[str, Value]


@dataclass(frozen=True)
class Table:
    setting_names: list[str]
    result_names: list[str]
    rows: list[Row]

    @classmethod
    def of(cls, sweep: Sweep) -> Self:
        jobs = list(sweep.jobs.with_runs().defer("command").order_by("array_index"))
        found = Counter(name for job in jobs for name, _ in job.results)
        shown = {name for name, _ in found.most_common(MAX_RESULT_COLUMNS)}
        rows = [
            Row(
                job,
                {name: job.variables[name] for name in sweep.setting_names},
                {name: value for name, value in job.results if name in shown},
            )
            for job in jobs
        ]
        return cls(sweep.setting_names, [name for name in found if name in shown], rows)

    @property
    def names(self) -> list[str]:
        return [*self.setting_names, *self.result_names]

    def values_of(self, row: Row) -> list[Value]:
        return [*row.settings.values(), *map(row.results.get, self.result_names)]

    def sorted_by(self, name: str, *, descending: bool) -> Self:
        """Numbers come before text, and rows without a value last, whichever way it goes."""
        values = [
            (row.results.get(name) if name in self.result_names else row.settings[name], row) for row in self.rows
        ]
        numbers = [(number, row) for value, row in values if (number := _number(value)) is not None]
        texts = [(str(value), row) for value, row in values if value is not None and _number(value) is None]
        rows = [row for _, row in sorted(numbers, key=lambda pair: pair[0], reverse=descending)]
        rows += [row for _, row in sorted(texts, key=lambda pair: pair[0], reverse=descending)]
        return type(self)(self.setting_names, self.result_names, rows + [row for value, row in values if value is None])

    @property
    def csv_header(self) -> list[str]:
        return ["index", *self.names, "state", "exit_code", "running_seconds", "cost", "job"]

    def csv_rows(self) -> Iterator[list[object]]:
        for row in self.rows:
            job, settings = row.job, map(_as_typed, row.settings.values())
            results = map(row.results.get, self.result_names)
            spent = [round(job.running_time / timedelta(seconds=1), 3), Decimal(credits_decimal(job.cost_micros))]
            yield [job.array_index, *settings, *results, job.state, job.exit_code, *spent, job.pk]


def _number(value: Value) -> float | None:
    try:
        number = float(value) if value is not None else math.nan
    except ValueError:
        return None
    return None if math.isnan(number) else number


def _as_typed(setting: str) -> object:
    """A setting is text, but 0.1 and 1e-3 are of use in a spreadsheet only as numbers. 007 stays text."""
    try:
        number = Decimal(setting)
    except InvalidOperation:
        return setting
    if not number.is_finite() or abs(number.adjusted()) > 20:
        return setting
    return number if f"{number:f}" == setting or "e" in setting.lower() else setting
