"""What a replica is sent for one window. It depends on nothing but the spec and the source."""

from dataclasses import dataclass, field

from apps.metrics.errors import TooMuch
from apps.monitoring.delivery.patterns import Pattern, selector_for_names
from apps.monitoring.delivery.relabelling import Relabeller
from apps.monitoring.delivery.remote_write import Labels, Point
from apps.monitoring.delivery.source import Source, Stored
from apps.monitoring.delivery.spec import Spec
from apps.monitoring.delivery.windows import Window, floor, milliseconds
from apps.monitoring.tenants.fan_out import with_cluster

MAX_COLLECTED_SERIES = 200_000  # Before relabelling drops any.


@dataclass(frozen=True)
class Batch:
    window: Window
    timelines: dict[Labels, list[Point]] = field(default_factory=dict)
    series: frozenset[Labels] = frozenset()  # Those that had not ended before the window. Some have no new sample.
    matched: tuple[Pattern, ...] = ()
    unmatched: tuple[Pattern, ...] = ()
    problem: str = ""  # Why some samples, or all, are left out.


def collect(source: Source, spec: Spec, window: Window, *, deadline: float) -> Batch:
    """Raise `QueryError` or `RelabellingFailed`."""
    found, unmatched = _read(source, spec, window, deadline)
    relabeller = Relabeller(spec.extra_labels, spec.rules, honor_labels=spec.honor_labels)
    merged: dict[Labels, Stored] = {}
    clashes = 0
    for original, stored in sorted(found.items()):  # In order, so that the same one wins every clash.
        if (labels := relabeller.apply(with_cluster(dict(original), source.scope.cluster))) is None:
            continue
        if first := merged.get(labels):
            clashes += any(first.samples.get(at, value) != value for at, value in stored.samples.items())
            stored = Stored(stored.samples | first.samples, stored.alive_at | first.alive_at)
        merged[labels] = stored

    steps = [(milliseconds(floor(step.start, step.step)), milliseconds(step.end)) for step in window.steps()]
    end = milliseconds(window.end)
    clash = f"Relabelling gave {clashes} series the labels of another, whose samples were kept instead."
    return Batch(
        window,
        timelines={labels: points for labels, stored in merged.items() if (points := _timeline(stored, steps))},
        series=frozenset(labels for labels, stored in merged.items() if stored.samples or end in stored.alive_at),
        matched=tuple(pattern for pattern in spec.patterns if pattern not in unmatched),
        unmatched=unmatched,
        problem=clash if clashes else "",
    )


def _read(
    source: Source, spec: Spec, window: Window, deadline: float
) -> tuple[dict[Labels, Stored], tuple[Pattern, ...]]:
    selector = selector_for_names(spec.patterns)
    found = source.read(selector, spec.label_selectors, window, deadline) if selector else {}
    names = {dict(labels)["__name__"] for labels in found}
    unmatched = []
    for pattern in spec.patterns:
        if pattern.regex:
            is_matched = pattern.text in names or (not pattern.is_name and any(map(pattern.regex.matches, names)))
        else:
            found |= (selected := source.read(pattern.text, spec.label_selectors, window, deadline))
            is_matched = bool(selected)
        if len(found) > MAX_COLLECTED_SERIES:
            raise TooMuch(f"The patterns match more than {MAX_COLLECTED_SERIES:,} series.")
        if not is_matched:
            unmatched.append(pattern)
    return found, tuple(unmatched)


def _timeline(stored: Stored, steps: list[tuple[int, int]]) -> list[Point]:
    """The samples, and a stale marker at the end of each step during which the series went."""
    points: dict[int, float | None] = dict(stored.samples)
    for start, end in steps:
        if end not in stored.alive_at and (start in stored.alive_at or any(start < at < end for at in stored.samples)):
            points.setdefault(end, None)
    return sorted(points.items())
