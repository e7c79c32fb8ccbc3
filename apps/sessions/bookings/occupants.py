"""Runs, as decisions about bookings see them. Spot work is left out, since it is never in anybody's way."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from apps.scheduling.bookings import Booked, Occupant
from apps.scheduling.decisions import Place
from apps.sessions.models import Allocation, Run, RunQuerySet
from apps.sessions.states import ParkingStep, RunPhase


def on(node_ids: Collection[str]) -> dict[Run, Occupant]:
    return {run: _occupant(run, place) for run, place in _with_places(Run.objects.live().filter(node__in=node_ids))}


def around(node_ids: Collection[str], bookings: Iterable[Booked]) -> dict[Run, Occupant]:
    """Also on the other nodes of the classes that are booked there, since a person has one seat in all."""
    classes = (each for each in bookings if each.is_for_a_class and not each.rooms.keys().isdisjoint(node_ids))
    return on({*node_ids, *(node_id for booked in classes for node_id in booked.rooms)})


def stays(node_ids: Collection[str], since: datetime) -> Iterator[Occupant]:
    """Each time on the cards of these nodes that may have lasted beyond that moment. Starting counts as using."""
    recent = Run.objects.filter(~Q(phase=RunPhase.ENDED) | Q(stopped_at__gt=since), node__in=node_ids, gpu_count__gt=0)
    for run, place in _with_places(recent):
        starts = [run.created_at, *(end for _, end in run.parked_times)]
        ends = [*(start for start, _ in run.parked_times), run.stopped_at if run.phase == RunPhase.ENDED else None]
        size = run.gpu_memory_milli, run.gpu_cores_milli, run.cpu_millis, run.memory_mib
        for start, end in zip(starts, ends, strict=True):
            if start:
                yield Occupant(run.pk, run.session.owner_id, run.session.group_id, place, *size, start, end)


def _with_places(runs: RunQuerySet) -> list[tuple[Run, Place]]:
    runs = runs.filter(spot=False).order_by()
    cards = defaultdict(list)
    for run_id, device_id in Allocation.objects.filter(run__in=runs).values_list("run", "device"):
        cards[run_id].append(device_id)
    rows = runs.select_related("session").defer("log_tail")
    return [(run, Place(run.node_id, tuple(sorted(cards[run.pk])))) for run in rows]


def _occupant(run: Run, place: Place) -> Occupant:
    return Occupant(
        id=run.pk,
        person=run.session.owner_id,
        group=run.session.group_id,
        place=place,
        gpu_memory_milli=run.gpu_memory_milli,
        gpu_cores_milli=run.gpu_cores_milli,
        cpu_millis=run.cpu_millis,
        memory_mib=run.memory_mib + run.parked_memory_mib,
        since=timezone.now() if run.has_cards and run.parked_at else run.restored_at or run.created_at,
        host_since=_host_since(run),
        ends_by=_ends_by(run),
        is_parked=not run.has_cards,
    )


def _host_since(run: Run) -> datetime:
    if not run.parked_memory_mib:
        return run.created_at
    if run.parking in (ParkingStep.PREPARING, ParkingStep.PARKING):
        return run.session.state_changed_at
    return max(filter(None, [run.created_at, run.park_refused_at, *(start for start, _ in run.parked_times)]))


def _ends_by(run: Run) -> datetime | None:
    """Only what is certain. A session's maximum runtime is not: time spent parked does not count towards it."""
    if run.phase == RunPhase.LOST:
        return None
    if run.phase == RunPhase.STOPPING:
        return run.stopped_at
    ends = [run.admin_deadline]
    if run.job_id and run.time_limit and run.has_cards:
        now = timezone.now()
        ends.append((run.ready_at or now) + run.time_limit + run.parked_between(run.ready_at or now, now))
    end = min(filter(None, ends), default=None)
    return end and end + timedelta(seconds=settings.STOP_GRACE_SECONDS)
