"""Cells added up along one dimension. Every cell lands in exactly one row, so all breakdowns have one total."""

import calendar
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from django.db import models

from apps.accounts.models import User
from apps.core.months import Month
from apps.reports.spending.question import Question
from apps.reports.spending.tally import Cell, Figures

NONE = "none"  # The key of the row for what has no person, group, organization or GPU.
STORAGE = "storage"


class By(models.TextChoices):
    PERSON = "person"
    GROUP = "group"
    ORGANIZATION = "organization"
    MODEL = "model", "GPU model"
    MONTH = "month"


class Row(NamedTuple):
    key: str
    label: str
    detail: str
    figures: Figures


@dataclass(frozen=True)
class Report:
    question: Question
    cells: Mapping[Cell, Figures]

    @property
    def total(self) -> Figures:
        return sum(self.cells.values(), Figures())

    def rows(self, by: By) -> list[Row]:
        """Every month in its order, and anything else with the dearest first."""
        sums: dict[str, Figures] = defaultdict(Figures)
        key_of = self._key_functions[by]
        for cell, figures in self.cells.items():
            sums[key_of(cell) or NONE] += figures
        if by == By.MONTH:
            return [Row(str(month), name_of(month), "", sums[str(month)]) for month in self.question.months]
        names = self._names(by, sums.keys())
        rows = [Row(key, *names.get(key, (key, "")), figures) for key, figures in sums.items()]
        return sorted(rows, key=lambda row: (-row.figures.micros, -row.figures.gpu.hours, row.label, row.key))

    @property
    def _key_functions(self) -> dict[By, Callable[[Cell], str | None]]:
        return {
            By.PERSON: lambda cell: cell.person_id,
            By.GROUP: lambda cell: cell.group_id,
            By.ORGANIZATION: lambda cell: cell.organization.pk if cell.organization else None,
            By.MODEL: lambda cell: STORAGE if cell.is_storage else cell.gpu_model,
            By.MONTH: lambda cell: str(cell.month),
        }

    def _names(self, by: By, keys: Collection[str]) -> dict[str, tuple[str, str]]:
        groups = self.question.groups.values()
        if by == By.PERSON:
            people = User.objects.filter(pk__in=keys).values_list("pk", "email", "name")
            return {NONE: ("Group volumes", "")} | {pk: (email, name) for pk, email, name in people}
        if by == By.GROUP:
            latest = {pk: periods[-1].organization for pk, periods in self.question.periods.items() if periods}
            return {NONE: ("No group", "")} | {
                group.pk: (group.name, str(latest.get(group.pk) or "")) for group in groups
            }
        if by == By.ORGANIZATION:
            organizations = (cell.organization for cell in self.cells if cell.organization)
            return {NONE: ("No organization", "")} | {each.pk: (each.name, "") for each in organizations}
        return {NONE: ("CPU only", ""), STORAGE: ("Storage", "")}


def name_of(month: Month) -> str:
    return f"{calendar.month_name[month.number]} {month.year}"
