"""Each device's history, which is also how an Xid is told from one that is already known."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Q

from apps.core.models import save_all
from apps.health import xids
from apps.health.models import DeviceHealth, HealthEvent, Source

ONE_ROW = timedelta(hours=1)
# dcgm-exporter collects every 30 s, and Prometheus may scrape it only every minute.
DCGM_LAG = timedelta(minutes=2)


@dataclass(frozen=True)
class Sighting:
    """One source's word of one Xid."""

    device_id: str
    source: Source
    code: int
    at: datetime
    pod_uids: tuple[str, ...] = ()
    run_ids: tuple[str, ...] = ()
    is_dated: bool = True  # False for what a gauge already showed when it was first read.
    may_be_over: bool = False  # It is not dated, and nothing else says that the card is in trouble.


@dataclass(frozen=True)
class News:
    sighting: Sighting
    is_echo: bool  # The other source has reported this very Xid.


def record(device: DeviceHealth, message: str, *, source: str = "") -> None:
    HealthEvent.objects.create(device=device, message=message, source=source)


def record_xids(device: DeviceHealth, sightings: Sequence[Sighting]) -> list[News]:
    """Return those that are not repeats, oldest first."""
    if not sightings:
        return []
    times = [sighting.at for sighting in sightings]
    near = device.history.filter(xid__isnull=False, last_at__gte=min(times) - ONE_ROW, at__lte=max(times) + ONE_ROW)
    rows_by_code = defaultdict(list)
    for row in near:
        rows_by_code[row.xid].append(row)
    news = []
    for sighting in sorted(sightings, key=lambda sighting: sighting.at):
        rows = rows_by_code[sighting.code]
        if _fold(sighting, rows):
            news.append(News(sighting, is_echo=any(_is_echo(sighting, row) for row in rows)))
    touched = [row for code in {each.sighting.code for each in news} for row in rows_by_code[code]]
    save_all([row for row in touched if row.pk], ["at", "last_at", "count"])
    HealthEvent.objects.bulk_create(sorted((row for row in touched if not row.pk), key=lambda row: row.at))
    return news


def has_xid_near(device: DeviceHealth, codes: Iterable[int], at: datetime) -> bool:
    """Within the time by which two sources can differ. A row knows only the first and the last of its repeats."""
    near = (at - DCGM_LAG, at + DCGM_LAG)
    return device.history.filter(Q(at__range=near) | Q(last_at__range=near), xid__in=codes).exists()


def _fold(sighting: Sighting, rows: list[HealthEvent]) -> bool:
    """Count it in one of its code's rows, or a new one. Return False if a row's span already covers it."""
    at, own = sighting.at, [row for row in rows if row.source == sighting.source]
    if any(row.at <= at <= row.last_at for row in own):
        return False
    if row := next((row for row in own if max(at, row.last_at) - min(at, row.at) < ONE_ROW), None):
        row.at, row.last_at, row.count = min(at, row.at), max(at, row.last_at), row.count + 1
    else:
        facts = {"source": sighting.source, "xid": sighting.code, "message": f"{xids.describe(sighting.code)}."}
        rows.append(HealthEvent(device_id=sighting.device_id, at=at, last_at=at, **facts))
    return True


def _is_echo(sighting: Sighting, row: HealthEvent) -> bool:
    """The agent gives an Xid's own time, and DCGM that of a scrape after it."""
    if row.source == sighting.source:
        return False
    if sighting.source == Source.DCGM:
        return row.at <= sighting.at <= row.last_at + DCGM_LAG
    return row.at - DCGM_LAG <= sighting.at <= row.last_at
