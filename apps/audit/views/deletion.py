"""What the admin shows before it deletes. Django's own page asks for the right to delete each dependent row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from django.contrib.admin.utils import NestedObjects
from django.db import DEFAULT_DB_ALIAS, models

from apps.audit.in_use import Kind, Obstacle, by_kind
from apps.core.models import Row


@dataclass(frozen=True)
class Deletion:
    rows: list[models.Model]
    dependents: list[Kind]  # They go with the rows.
    obstacles: list[Obstacle]


def plan(rows: Sequence[Row], *, is_allowed: Callable[[Row], bool], can_outlive_use: Callable[[Row], bool]) -> Deletion:
    """By the collector that deleting uses too. Rows are looked at one by one only if something is in the way."""
    obstacles = {row: Obstacle(row, []) for row in rows if not is_allowed(row)}
    erased = [row for row in rows if row not in obstacles and not can_outlive_use(row)]
    if (found := _collect(erased)).protected:
        obstacles |= {row: Obstacle(row, by_kind(users)) for row in erased if (users := _collect([row]).protected)}
        found = _collect([row for row in erased if row not in obstacles])
    dependents = {row for table in found.model_objs.values() for row in table if not row._meta.auto_created}
    going: list[models.Model] = [row for row in rows if row not in obstacles]
    return Deletion(going, by_kind(dependents - set(rows)), list(obstacles.values()))


def _collect(rows: Sequence[models.Model]) -> NestedObjects:
    collector = NestedObjects(using=DEFAULT_DB_ALIAS)
    collector.collect(rows)
    return collector
