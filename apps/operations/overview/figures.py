"""Capacity, use and the queue, as they are now."""

from dataclasses import dataclass

from django.db.models import Count, Q, Sum
from django.db.models.functions import Greatest

from apps.catalog.models import Offering
from apps.fleet.models import Cluster, Device
from apps.operations.overview.links import list_of
from apps.scheduling.snapshot import WHOLE_CARD
from apps.sessions.idle.models import Watch
from apps.sessions.models import Session
from apps.sessions.states import PARKING_STATES, State

MOST_QUEUED_SHOWN = 5


@dataclass(frozen=True)
class Capacity:
    """The cards of one model."""

    offering: Offering
    cards: int
    reserved_milli: int  # Of each card, the larger of its memory's and its compute's share.
    free: int  # Wholly, and open to new sessions.
    closed: int  # Faulty, or on a node or in a cluster that takes no sessions.

    @property
    def reserved(self) -> float:
        return self.reserved_milli / WHOLE_CARD

    @property
    def path(self) -> str:
        return list_of("fleet_device", offering__id__exact=self.offering.pk, present__exact=1)


@dataclass(frozen=True)
class Figure:
    count: int
    label: str
    path: str


@dataclass(frozen=True)
class Use:
    figures: list[Figure]
    queued_count: int
    longest_queued: list[Session]


def capacity(clusters: list[Cluster]) -> list[Capacity]:
    open_clusters = [cluster for cluster in clusters if cluster.is_connected and not cluster.origin_problem]
    is_open = Q(healthy=True, fenced=False, node__cluster__in=open_clusters) & Q(
        node__online=True, node__ready=True, node__schedulable=True, node__cordoned=False
    )
    cards = Device.objects.filter(present=True, node__deleted=False, node__cluster__retired_at=None)
    totals = cards.values("offering").annotate(
        cards=Count("pk"),
        reserved_milli=Sum(Greatest("reserved_memory_milli", "reserved_cores_milli")),
        free=Count("pk", filter=is_open & Q(reserved_slots=0, foreign_slots=0)),
        open=Count("pk", filter=is_open),
    )
    offerings = Offering.objects.in_bulk()
    found = [
        Capacity(
            offerings[row["offering"]], row["cards"], row["reserved_milli"], row["free"], row["cards"] - row["open"]
        )
        for row in totals.order_by()
    ]
    return sorted(found, key=lambda each: str(each.offering))


def use() -> Use:
    sessions, running = "gpu_sessions_session", Q(state=State.RUNNING)
    counts = Session.objects.filter(state__in=[State.QUEUED, State.STARTING, State.RUNNING, *PARKING_STATES]).aggregate(
        running=Count("pk", filter=running),
        starting=Count("pk", filter=Q(state=State.STARTING)),
        parked=Count("pk", filter=Q(state__in=PARKING_STATES)),
        queued=Count("pk", filter=Q(state=State.QUEUED)),
    )
    idle = Watch.objects.running().exclude(pause_at=None).count()
    figures = [
        Figure(counts["running"], "running", list_of(sessions, state__exact=State.RUNNING)),
        Figure(counts["starting"], "starting", list_of(sessions, state__exact=State.STARTING)),
        Figure(counts["queued"], "queued", list_of(sessions, state__exact=State.QUEUED)),
        Figure(counts["parked"], "parked", list_of(sessions, state__in=",".join(sorted(PARKING_STATES)))),
        Figure(idle, "idle, and warned", list_of("reaper_watch", pause_at__isempty=0)),
    ]
    queued = Session.objects.filter(state=State.QUEUED).with_related().prefetch_related("other_offerings")
    return Use(figures, counts["queued"], list(queued.order_by("state_changed_at", "pk")[:MOST_QUEUED_SHOWN]))
