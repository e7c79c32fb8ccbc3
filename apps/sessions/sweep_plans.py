"""From an array, in the syntax of Slurm's `sbatch --array`, and a grid to the index and settings of each job."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from django.core.exceptions import ValidationError

from apps.core.limits import MAX_ARRAY_INDEX, MAX_JOBS_PER_SWEEP

_PART = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10})(?::([0-9]{1,10}))?)?")
_EXAMPLES = "Write it as 1-12, 1,3,7, 0-15:4 for a step, or 1-12%4 for at most four at a time."


@dataclass(frozen=True)
class Array:
    indexes: tuple[int, ...]
    max_parallel: int | None = None


@dataclass(frozen=True)
class Plan:
    settings: dict[int, dict[str, str]]  # By index, in order.
    max_parallel: int | None = None

    @property
    def setting_names(self) -> list[str]:
        return list(next(iter(self.settings.values())))


def parse_array(text: str) -> Array:
    """An index that is named twice runs once."""
    ranges, has_limit, limit = (part.strip() for part in text.partition("%"))
    if has_limit and not (re.fullmatch("[0-9]{1,9}", limit) and int(limit)):
        raise ValidationError(f"What follows % is how many may run at a time, from 1 up. {_EXAMPLES}")
    indexes: set[int] = set()
    for part in ranges.removeprefix("[").removesuffix("]").split(","):
        indexes.update(_range(part.strip())[: MAX_JOBS_PER_SWEEP + 1])
        if len(indexes) > MAX_JOBS_PER_SWEEP:
            raise ValidationError(f"A sweep has at most {MAX_JOBS_PER_SWEEP:,} jobs, and this array has more.")
    return Array(tuple(sorted(indexes)), int(limit) if has_limit else None)


def plan(array: Array | None, grid: Mapping[str, Sequence[str]], max_parallel: int | None = None) -> Plan:
    """A grid's combinations are numbered from 1, and its last variable changes fastest."""
    if array and grid:
        raise ValidationError(
            "Give an array or a grid, not both. To repeat each combination, add a variable such as seed=1,2,3. "
            "To limit how many run at a time, use max_parallel."
        )
    if array:
        limits = [limit for limit in (array.max_parallel, max_parallel) if limit]
        return Plan({index: {} for index in array.indexes}, min(limits, default=None))
    if not (grid and (count := math.prod(map(len, grid.values())))):
        raise ValidationError("Give an array, or a grid with a value for each of its variables.")
    if count > MAX_JOBS_PER_SWEEP:
        raise ValidationError(f"A sweep has at most {MAX_JOBS_PER_SWEEP:,} jobs, and this grid makes {count:,}.")
    combinations = (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))
    return Plan(dict(enumerate(combinations, start=1)), max_parallel)


def _range(part: str) -> range:
    if not (match := _PART.fullmatch(part)):
        raise ValidationError(f"“{part[:40]}” is no index or range. {_EXAMPLES}")
    first, last, step = int(match[1]), int(match[2] or match[1]), int(match[3] or 1)
    if last < first or not step:
        raise ValidationError(f"“{part}” has no index: a range counts upwards, in steps of 1 or more.")
    if last > MAX_ARRAY_INDEX:
        raise ValidationError(f"An index is from 0 to {MAX_ARRAY_INDEX:,}.")
    return range(first, last + 1, step)
