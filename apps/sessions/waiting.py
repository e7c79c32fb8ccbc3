"""Reading the queue into the snapshot that a pass decides on, in a fixed number of queries."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Self

from django.conf import settings
from django.db.models import DurationField, F, Max, Q, Sum, Value, prefetch_related_objects
from django.db.models.functions import Greatest
from django.utils import timezone

from apps.accounts.models import Group, User
from apps.catalog.models import Image, Offering, Preset
from apps.catalog.policies import Rulebook
from apps.core.errors import Refusal
from apps.fleet.models import Cluster
from apps.scheduling.clearing import Stint
from apps.scheduling.fair_share import HOURS_AHEAD, FairShare, Ticket, Usage
from apps.scheduling.placement import Place
from apps.scheduling.queue import Order
from apps.scheduling.snapshot import WHOLE_CARD
from apps.sessions import admission
from apps.sessions.allowances import Allowances, runtime_left
from apps.sessions.capacity import Fleet
from apps.sessions.loans import BORROWING, STUCK_AFTER
from apps.sessions.models import Allocation, Run, Session, SessionQuerySet
from apps.sessions.pricing import HOUR
from apps.sessions.states import ParkingStep, RunPhase, State

WAITING_STATES = (State.QUEUED, State.RESUMING)
WAITING_FOR_QUOTA = "Waiting for quota, which its owner's other sessions are using."
WAITING_FOR_CREDIT = "Waiting until credit and budget allow its sweep to go on."
FAIR_SHARE_WINDOW = timedelta(days=7)


@dataclass
class Queue:
    """The queued sessions, and the parked ones that wait for their cards. It is also the pass's `Allowance`."""

    fleet: Fleet
    sessions: dict[str, Session]
    allowances: Allowances
    share: FairShare
    returning: dict[str, Run]  # The runs of the parked ones, by session.

    @classmethod
    def load(cls, fleet: Fleet) -> Self:
        return cls._of(fleet, Session.objects.filter(state__in=WAITING_STATES).order_by(), recent_usage())

    @classmethod
    def of_firm_returns(cls, fleet: Fleet) -> Self:
        """They come before the rest of the queue whatever is in it, so somebody's resume need not wait to read that."""
        return cls._of(fleet, Session.objects.filter(state=State.RESUMING, spot=False).order_by(), {})

    @classmethod
    def _of(cls, fleet: Fleet, waiting: SessionQuerySet, usage: Usage) -> Self:
        sessions, returning = _with_related(waiting, fleet.clusters), {}
        if resuming := {pk: session for pk, session in sessions.items() if session.state == State.RESUMING}:
            runs = Run.objects.waiting_for_cards().select_related("offering").defer("log_tail")
            returning = {run.session_id: run for run in runs if run.session_id in resuming}
            for run in returning.values():
                run.session = resuming[run.session_id]
            for being_restored in resuming.keys() - returning.keys():
                del sessions[being_restored]
        return cls(fleet, sessions, Allowances.for_all(waiting), FairShare(usage), returning)

    @cached_property
    def tickets(self) -> dict[str, Ticket]:
        return {session.pk: self._ticket(session) for session in self.sessions.values()}

    def refusal_of(self, session: Session) -> Refusal | None:
        try:
            if run := self.returning.get(session.pk):
                admission.check_return(run, self.allowances)
            else:
                admission.check_person(session, self.allowances)
        except Refusal as refusal:
            return refusal.with_traceback(None)
        return None

    def allows(self, ticket: Ticket) -> bool:
        return not self.is_locked_out(ticket.id) and not self.refusal_of(self.sessions[ticket.id])

    def is_locked_out(self, session_id: str) -> bool:
        """Its last run is not yet known to be gone."""
        return session_id in self.allowances.with_hardware and session_id not in self.returning

    def spend(self, ticket: Ticket, place: Place) -> None:
        if run := self.returning.get(ticket.id):
            self.allowances.spend_on_return(run)
            return
        session = self.sessions[ticket.id]
        self.allowances.spend(session, session.price_on(self.fleet.offering_at(place, session)).hold_micros)

    def order_of(self, session_ids: Iterable[str]) -> Order:
        """Leaves out those who could not start if it were their turn."""
        tickets = filter(
            self.allows, (self.tickets[session_id] for session_id in session_ids if session_id not in self.returning)
        )
        return Order.of(tickets, self.fleet.book, self.share)

    def _ticket(self, session: Session) -> Ticket:
        limits, parked = self.allowances.limits_of(session), self.returning.get(session.pk)
        return Ticket(
            id=session.pk,
            person=session.owner_id,
            group=session.group_id,
            request=self.fleet.request_to_return(parked) if parked else self.fleet.request_of(session),
            queued_at=session.state_changed_at,
            priority=limits.priority or 0,
            longest_stay=None if parked else runtime_left(session, limits),
        )


def recent_usage() -> Usage:
    since = timezone.now() - FAIR_SHARE_WINDOW
    gpu_runs = Run.objects.filter(gpu_count__gt=0).order_by()
    by_size = gpu_runs.annotate(milli=F("gpu_count") * Greatest("gpu_memory_milli", "gpu_cores_milli")).values_list(
        "session__owner", "session__group", "milli"
    )
    is_recent = (Q(stopped_at=None) | Q(stopped_at__gt=since)) & Q(alive_at__gt=since, ready_at__isnull=False)
    recent = by_size.filter(is_recent)
    time_used = Sum(F("alive_at") - Greatest("ready_at", Value(since)), output_field=DurationField())
    usage: defaultdict[tuple[str, str], float] = defaultdict(float)
    totals = recent.annotate(time_used=time_used, turns=Max("parking_turn"))
    for person, group, milli, duration, _ in totals:
        usage[person, group] += milli / WHOLE_CARD * (duration / HOUR)
    if any(turns for *_, turns in totals):
        once_parked = gpu_runs.filter(is_recent, parking_turn__gt=0).select_related("session")
        for run in once_parked.only(*Run.COST_COLUMNS, "session__owner", "session__group"):
            parked = run.parked_between(since, run.alive_at or since)
            usage[run.session.owner_id, run.session.group_id] -= run.gpu_milli / WHOLE_CARD * (parked / HOUR)
    on_cards = by_size.filter(phase__in=[RunPhase.STARTING, RunPhase.RUNNING]).exclude(parking=ParkingStep.PARKED)
    for person, group, milli in on_cards:
        usage[person, group] += milli / WHOLE_CARD * HOURS_AHEAD
    return usage


class Stints:
    """The firm work that runs on each node. Few passes ask, so it is read when one first does."""

    def __call__(self, node_id: str) -> Sequence[Stint]:
        return self._by_node[node_id]

    @cached_property
    def _by_node(self) -> defaultdict[str, list[Stint]]:
        rules, runs = Rulebook.for_everyone(), Run.objects.live().exclude(BORROWING)
        cards = defaultdict(list)
        for run_id, device_id in Allocation.objects.filter(run__in=runs).values_list("run", "device"):
            cards[run_id].append(device_id)
        by_node = defaultdict(list)
        for run in runs.select_related("session__owner", "session__group").defer("log_tail"):
            size = run.cpu_millis, run.memory_mib + run.parked_memory_mib, run.gpu_memory_milli, run.gpu_cores_milli
            span = run.created_at, _freed_by(run, rules)
            by_node[run.node_id].append(Stint(tuple(cards[run.pk]), *size, *span, tuple(run.resources.items())))
        return by_node


def _freed_by(run: Run, rules: Rulebook) -> datetime | None:
    """Only from stops that its owner cannot call off."""
    now, session = timezone.now(), run.session
    if run.phase == RunPhase.LOST:
        return None
    stops = [run.admin_deadline, None if session.state == State.STARTING else run.stopped_at]  # Or it is restarting.
    if (left := runtime_left(session, rules.limits_for(session.owner, session.group))) is not None:
        stops.append((run.ready_at or now) + left + run.parked_between(run.created_at, now))
    stop, grace = min(filter(None, stops), default=None), timedelta(seconds=settings.STOP_GRACE_SECONDS)
    return max(stop, now) + grace if stop and now <= stop + grace + STUCK_AFTER else None


def _with_related(queued: SessionQuerySet, registered: dict[str, Cluster]) -> dict[str, Session]:
    """Shares each related row among its sessions, where a join would build it again for every one."""
    sessions = queued.in_bulk()
    owners = User.objects.filter(pk__in=queued.values("owner")).in_bulk()
    groups = Group.objects.filter(pk__in=queued.values("group")).in_bulk()
    images = Image.objects.filter(Q(owner=None) | Q(pk__in=queued.values("image"))).in_bulk()
    presets, offerings = Preset.objects.in_bulk(), Offering.objects.in_bulk()
    retired = {session.cluster_id for session in sessions.values() if session.cluster_id} - registered.keys()
    clusters = registered | Cluster.objects.in_bulk(retired)
    others = defaultdict(list)
    for session_id, offering_id in queued.filter(other_offerings__isnull=False).values_list("pk", "other_offerings"):
        others[session_id].append(offerings[offering_id])
    # One that left the queue between these queries may have lost its rows. It is no longer our business.
    sessions = {
        pk: s for pk, s in sessions.items() if s.owner_id in owners and s.group_id in groups and s.image_id in images
    }
    for session in sessions.values():
        session.owner, session.group = owners[session.owner_id], groups[session.group_id]
        session.image, session.preset = images[session.image_id], presets[session.preset_id]
        session.cluster = clusters[session.cluster_id] if session.cluster_id else None
        session.offering = offerings[session.offering_id] if session.offering_id else None
        session.offerings = [session.offering, *others[session.pk]] if session.offering else []
    prefetch_related_objects([session for session in sessions.values() if session.cluster_was_chosen], "volumes")
    return sessions
