"""Suggesting a smaller size. Too little memory ends work, so its peak counts. Too little compute only slows it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from apps.catalog.models import Preset
from apps.scheduling.snapshot import WHOLE_CARD
from apps.sessions.models import Run, Session
from apps.sessions.orders import GpuOrder, Size
from apps.sessions.usage.history import MIB, RunUsage, summarize
from apps.sessions.usage.stretches import Measure

HEADROOM = 1.25
LEAST_MEASURED = timedelta(hours=1)
SUSTAINED_SECONDS = 600
SHARES_MILLI = (125, 250, 500, 750)  # Those that "Change size" has ready.


@dataclass(frozen=True)
class Advice:
    size: Size
    resized: Session  # An unsaved copy, at that size.
    changes_gpu: bool
    changes_preset: bool
    hourly_saving_micros: int
    past_saving_micros: int  # Over the time that it ran at its present size, at today's rates.


def advice_for(session: Session, usage: Sequence[RunUsage]) -> Advice | None:
    """Only runs of its present size count: what it did with another says little about this one."""
    runs = [each for each in usage if _has_size_of(each.run, session)]
    present = Size.of(session)
    size = replace(present, gpu=present.gpu and _enough_gpu(present.gpu, runs), preset=_enough(present.preset, runs))
    if size == present:
        return None
    resized = size.given_to(session)
    before, after = session.asking_price, resized.asking_price
    time = sum((each.run.billable_time for each in runs), timedelta())
    parked = sum((each.run.parked_time for each in runs), timedelta())
    return Advice(
        size,
        resized,
        changes_gpu=size.gpu != present.gpu,
        changes_preset=size.preset != present.preset,
        hourly_saving_micros=before.hourly_micros - after.hourly_micros,
        past_saving_micros=before.cost_of(time, parked=parked) - after.cost_of(time, parked=parked),
    )


def _has_size_of(run: Run, session: Session) -> bool:
    columns = ("gpu_count", "gpu_memory_milli", "gpu_cores_milli")
    has_its_preset = (run.cpu_millis, run.memory_mib) == (session.preset.cpu_millis, session.preset.memory_mib)
    has_its_model = run.offering is None or run.offering in session.offerings
    return has_its_preset and has_its_model and all(getattr(run, name) == getattr(session, name) for name in columns)


def _enough_gpu(gpu: GpuOrder, runs: Sequence[RunUsage]) -> GpuOrder | None:
    """The least that would do if that is at most half, and otherwise the same."""
    percent, memory_bytes = _sustained(runs, Measure.GPU_PERCENT), _peak(runs, Measure.GPU_MEMORY_BYTES)
    if percent is None or memory_bytes is None:
        return gpu
    if not (percent or memory_bytes):
        return None
    # Use is in percent of a whole card, so a share that is held at its limit needs more than it has, never less.
    busy_cards = gpu.count * percent / 100
    filled_cards = HEADROOM * memory_bytes / (min(offering.memory_mib for offering in gpu.offerings) * MIB)
    needed_milli = WHOLE_CARD * max(HEADROOM * busy_cards, filled_cards)
    if share := next((share for share in SHARES_MILLI if share >= needed_milli), None):
        smaller = GpuOrder(gpu.offerings, 1, share, share)
    else:  # A card's worth of work is one card's job, so whole cards get no headroom for it.
        smaller = GpuOrder(gpu.offerings, math.ceil(round(max(busy_cards, filled_cards), 3)))
    return smaller if 2 * _paid_milli(smaller) <= _paid_milli(gpu) else gpu


def _enough(preset: Preset, runs: Sequence[RunUsage]) -> Preset:
    """The cheapest that would do with at most half the CPUs or half the memory, and otherwise the same."""
    cores, memory_bytes = _sustained(runs, Measure.CPU_CORES), _peak(runs, Measure.MEMORY_BYTES)
    if cores is None or memory_bytes is None:
        return preset
    between = Preset.objects.enabled().filter(
        cpu_millis__range=(math.ceil(HEADROOM * cores * 1000), preset.cpu_millis),
        memory_mib__range=(math.ceil(HEADROOM * memory_bytes / MIB), preset.memory_mib),
        hourly_rate_micros__lte=preset.hourly_rate_micros,
        resources=preset.resources,  # Nothing measures their use.
    )
    for other in between.order_by("hourly_rate_micros", "cpu_millis", "memory_mib"):
        if 2 * other.cpu_millis <= preset.cpu_millis or 2 * other.memory_mib <= preset.memory_mib:
            return other
    return preset


def _paid_milli(gpu: GpuOrder) -> int:
    return gpu.count * max(gpu.memory_milli, gpu.cores_milli)


def _peak(runs: Sequence[RunUsage], measure: Measure) -> float | None:
    """None without enough data."""
    summary = summarize(runs, measure)
    is_enough = summary and summary.measured_time >= LEAST_MEASURED and not summary.is_patchy
    return summary.peak if summary and is_enough else None


def _sustained(runs: Sequence[RunUsage], measure: Measure) -> float | None:
    """The mean of its busiest ten minutes, or of its busiest point once those are wider. None without enough data."""
    if _peak(runs, measure) is None:
        return None
    cuts = (each.cut_into(max(min(each.seconds // SUSTAINED_SECONDS, len(each.stretches)), 1)) for each in runs)
    return max(mean or 0 for cut in cuts for mean in cut.means_of(measure))
