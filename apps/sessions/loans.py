"""Reading spot and parked runs into the loans that placement decides on, in a fixed number of queries."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from apps.scheduling.loans import Borrower, Claim, Loans, Right, Yielding
from apps.scheduling.placement import Place
from apps.scheduling.snapshot import WHOLE_CARD, Request
from apps.sessions.models import Allocation, Run
from apps.sessions.parking.eligibility import Eligibility
from apps.sessions.states import ParkingStep, RunPhase

BORROWING = Q(spot=True) | Q(parking=ParkingStep.PARKED)  # Of a live run.
STUCK_AFTER = timedelta(minutes=5)  # A pod that is this late in stopping may never stop.
_CPU_ONLY_WEIGHT_MILLI = 100  # Its work counts as that of a tenth of a card.
_COLUMNS = (
    *("session", "node", "phase", "spot", "offering__gpu_model", "gpu_count", "gpu_memory_milli", "gpu_cores_milli"),
    *("cpu_millis", "memory_mib", "parked_memory_mib", "resources", "ready_at", "stopped_at", "host_needed_at"),
    *("parking", "parked_periods", "cards_wanted_at", "park_refusal", "park_refused_at"),
)


def load() -> Loans:
    """A run that is lost or stuck is left out, and so counts as firm: nobody is to wait for it to yield."""
    now = timezone.now()
    stuck = Q(stopped_at__lt=now - timedelta(seconds=settings.STOP_GRACE_SECONDS) - STUCK_AFTER)
    rows = Run.objects.unsettled().filter(BORROWING).exclude(stuck).order_by("pk")
    runs = list(rows.select_related("offering").only(*_COLUMNS))
    cards = defaultdict(list)
    for run_id, card_id in Allocation.objects.filter(run__in=rows).order_by("device").values_list("run", "device"):
        cards[run_id].append(card_id)
    eligibility = Eligibility([run for run in runs if run.spot])
    places = {run: Place(run.node_id, tuple(cards[run.pk])) for run in runs}
    return Loans(
        claims=[claim for run in runs if not run.spot for claim in _claims(run, places[run])],
        borrowers=[_borrower(run, places[run], eligibility, now) for run in runs],
    )


def _claims(run: Run, home: Place) -> Iterator[Claim]:
    kind = Right.WANTED if run.cards_wanted_at and run.phase == RunPhase.RUNNING else Right.PARKED
    for card_id in home.card_ids:
        yield Claim(run.session_id, kind, run.node_id, card_id, run.gpu_memory_milli, run.gpu_cores_milli)


def _borrower(run: Run, place: Place, eligibility: Eligibility, now: datetime) -> Borrower:
    memory_mib, resources = run.memory_mib + run.parked_memory_mib, tuple(run.resources.items())
    worked = now - run.ready_at - run.parked_between(run.ready_at, now) if run.ready_at else timedelta()
    return Borrower(
        id=run.session_id,
        request=Request(run.cpu_millis, memory_mib, frozenset(), run.gpu, resources=resources, spot=run.spot),
        place=place,
        work_seconds=worked.total_seconds() * (run.gpu_milli or _CPU_ONLY_WEIGHT_MILLI) / WHOLE_CARD,
        idle_seconds=(now - (run.parked_at or now)).total_seconds(),
        can_park=run.has_cards and not eligibility.why_not(run),
        is_parked=not run.has_cards,
        leaving=_leaving(run),
    )


def _leaving(run: Run) -> Yielding | None:
    if run.phase == RunPhase.STOPPING or run.host_needed_at:
        return Yielding.STOP
    return Yielding.PARK if run.parking in (ParkingStep.PREPARING, ParkingStep.PARKING) else None
