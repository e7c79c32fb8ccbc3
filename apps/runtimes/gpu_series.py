"""From HAMi's and dcgm-exporter's series to the use of each card, whether Prometheus kept them or not.

Series are matched to cards by UUID alone. Duplicates, as two scrapers make, are never added up: the highest counts.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import timedelta

from apps.runtimes import exporters
from apps.runtimes.series import Sample, Series, Window
from apps.runtimes.usage import CardUsage, GpuUse, PodName

_HAMI_POD = (*exporters.HAMI_POD_PERCENT, *exporters.HAMI_POD_BYTES, *exporters.HAMI_POD_SECONDS_SINCE_LAUNCH)
NAMES = (
    *(*exporters.HAMI_CARD, *_HAMI_POD, *exporters.HAMI_POD_MIG),
    *(exporters.DCGM_PERCENT, exporters.DCGM_ENGINE_RATIO, exporters.DCGM_USED_MIB),
)

_MIB = 2**20
_MOST_SECONDS = 10**9


def cards(series: Iterable[Series], window: Window) -> dict[str, CardUsage]:
    of_card = defaultdict(list)
    for each in series:
        if (uuid := exporters.card_of(each.labels)) and window.current(each.samples):
            of_card[uuid].append(each)
    return {uuid: _card(found, window) for uuid, found in of_card.items()}


def _card(series: list[Series], window: Window) -> CardUsage:
    is_mig = any(each.labels.get(exporters.DCGM_MIG_LABEL) or each.name in exporters.HAMI_POD_MIG for each in series)
    percents = _valid(series, [exporters.DCGM_ENGINE_RATIO], scale=100, most=100)
    if not is_mig:  # Under MIG these read 0 whatever the load, and HAMi sees no pods.
        percents += _valid(series, [exporters.DCGM_PERCENT, *exporters.HAMI_CARD_PERCENT], most=100)
    memory = _valid(series, exporters.HAMI_CARD_BYTES, most=exporters.MOST_BYTES)
    memory += _valid(series, [exporters.DCGM_USED_MIB], scale=_MIB, most=exporters.MOST_BYTES)
    of_pod: dict[PodName, list[Series]] = defaultdict(list)
    for each in series:
        if each.name in _HAMI_POD:
            of_pod[exporters.pod_of(each.labels)].append(each)
    return CardUsage(
        percent=window.peak(percents) if window.is_covered_by(percents) else None,
        memory_bytes=_whole(window.peak(memory)),
        users={pod: _use(found, window) for pod, found in of_pod.items()},
        lists_users=not is_mig and window.is_covered_by(_valid(series, exporters.HAMI_CARD, most=exporters.MOST_BYTES)),
    )


def _use(series: list[Series], window: Window) -> GpuUse:
    percent = window.peak(_valid(series, exporters.HAMI_POD_PERCENT, most=math.inf))
    launches = [
        sample.at - timedelta(seconds=sample.value)
        for samples in _valid(series, exporters.HAMI_POD_SECONDS_SINCE_LAUNCH, most=_MOST_SECONDS)
        for sample in samples
    ]
    return GpuUse(
        percent=None if percent is None else min(percent, 100),  # HAMi adds up a pod's processes.
        memory_bytes=_whole(window.peak(_valid(series, exporters.HAMI_POD_BYTES, most=exporters.MOST_BYTES))),
        launched_at=max(launches, default=None),
    )


def _valid(series: list[Series], names: Collection[str], *, most: float, scale: float = 1) -> list[list[Sample]]:
    """The samples of each series with one of these names, scaled, and without those that are out of range or NaN."""
    return [
        [Sample(at, value * scale) for at, value in each.samples if 0 <= value * scale <= most]
        for each in series
        if each.name in names
    ]


def _whole(amount: float | None) -> int | None:
    return None if amount is None else round(amount)
