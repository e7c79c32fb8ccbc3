"""What must hold between runs, the ledger and the cards. Each breach is yielded as a sentence."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection, transaction
from django.db.models import Count, F, Q, Sum

from apps.core.amounts import format_credits
from apps.credits import invariants as ledger
from apps.credits.models import SYSTEM_WALLET_ID, Entry, Hold
from apps.fleet.models import Device
from apps.sessions.bookings import invariants as bookings
from apps.sessions.bookings.models import BOOKING_PREFIX
from apps.sessions.models import Allocation, Job, Run, Session
from apps.sessions.states import PARKING_STATES, ParkingStep, RunPhase, State, StopCause


def all_breaches() -> list[str]:
    """Read one snapshot, so that it is safe to run while people are being billed."""
    with _snapshot():
        return [
            *ledger.breaches(),
            *bookings.breaches(),
            *_wrong_bills(),
            *_wrong_holds(),
            *_wrong_reservations(),
            *_wrong_parking(),
            *_wrong_spot(),
        ]


@contextmanager
def _snapshot() -> Iterator[None]:
    """A transaction for reading, which keeps no writer waiting."""
    if connection.in_atomic_block:
        yield
    elif connection.vendor == "postgresql":
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
            yield
    else:
        # Not `atomic`, which on SQLite takes the one write lock.
        with connection.cursor() as cursor:
            cursor.execute("BEGIN DEFERRED")
            try:
                yield
            finally:
                connection.rollback()


def _wrong_bills() -> Iterator[str]:
    entries = Entry.objects.exclude(wallet=SYSTEM_WALLET_ID).filter(transfer__reference__startswith="run_").order_by()
    totals = entries.values_list("transfer__reference", "wallet").annotate(total=Sum("amount_micros"))
    paid = {(run_id, wallet_id): -total for run_id, wallet_id, total in totals.filter(transfer__refund_of=None)}
    by_admins = {(run_id, wallet_id): total for run_id, wallet_id, total in totals.exclude(transfer__refund_of=None)}
    for run in Run.objects.defer("log_tail").iterator():
        kept = run.charged_micros - run.refunded_micros
        in_ledger = paid.pop((run.pk, run.wallet_id), 0)
        # What an admin has given back already is not refunded a second time.
        if not kept <= in_ledger <= kept + by_admins.get((run.pk, run.wallet_id), 0):
            charged = format_credits(kept)
            yield f"Run {run} was charged {charged}, but the ledger has {format_credits(in_ledger)}."
        until = run.billable_until if run.is_settled else run.posted_until
        cost = run.cost_by(until)
        if run.posted_micros != cost:
            posted = format_credits(run.posted_micros)
            yield f"Run {run} has {posted} posted for time that costs {format_credits(cost)}."
        faulty = run.faulty_micros(until)
        least = faulty - run.written_off_micros if run.is_settled else 0
        if not least <= run.refunded_micros <= faulty:
            refunded = format_credits(run.refunded_micros)
            yield f"Run {run} was refunded {refunded} for faulty time that costs {format_credits(faulty)}."
    for run_id, wallet_id in paid:
        yield f"Wallet {wallet_id} was charged for {run_id}, which is no run of its own."


def _wrong_holds() -> Iterator[str]:
    holds = set(Hold.objects.exclude(reference__startswith=BOOKING_PREFIX).values_list("reference", "wallet"))
    runs = set(Run.objects.unsettled().values_list("pk", "wallet"))
    for reference, wallet_id in sorted(holds - runs):
        yield f"Wallet {wallet_id} holds credit for {reference}, which is not under way."
    for run_id, _ in sorted(runs - holds):
        yield f"Run {run_id} is under way without a hold."


def _wrong_reservations() -> Iterator[str]:
    allocations = Allocation.objects.held().values_list("device")
    totals = allocations.annotate(Sum("run__gpu_memory_milli"), Sum("run__gpu_cores_milli"), Count("pk"))
    allocated = {device_id: amounts for device_id, *amounts in totals}
    counters = Device.objects.values_list("pk", "reserved_memory_milli", "reserved_cores_milli", "reserved_slots")
    for device_id, *reserved in counters:
        if reserved != (expected := allocated.get(device_id, [0, 0, 0])):
            yield f"Card {device_id} has {reserved} (memory, cores, slots) reserved, but its runs have {expected}."


def _wrong_parking() -> Iterator[str]:
    ever_parked = Run.objects.filter(~Q(parking="") | Q(parking_turn__gt=0)).select_related("session")
    for run in ever_parked.defer("log_tail").iterator():
        moments = [run.ready_at, *(moment for period in run.parked_times for moment in period)]
        known = [moment for moment in moments if moment]
        if known != sorted(known) or None in moments[:-1]:
            yield f"Run {run} has parked periods that overlap, or begin before it was ready."
        is_unbilled = run.parked_at is not None
        if not run.has_cards and not is_unbilled:
            yield f"Run {run} is billed for cards that it has given up."
        if is_unbilled and run.parking not in (ParkingStep.PARKED, ParkingStep.RESTORING):
            yield f"Run {run} is not billed for cards that it has."
        if run.parking in (ParkingStep.PARKING, ParkingStep.PARKED) and not run.parked_memory_mib:
            yield f"Run {run} is {run.parking} with no host memory reserved for that."
        if run.phase == RunPhase.RUNNING and run.session.state != (expected := _state_for(run)):
            yield f"Session {run.session_id} is {run.session.state}, but its run is {expected}."
    running = Run.objects.filter(phase=RunPhase.RUNNING).exclude(parking="").values("session")
    for session in Session.objects.filter(state__in=PARKING_STATES).exclude(pk__in=running):
        yield f"Session {session.pk} is {session.state}, but has no such run."


def _wrong_spot() -> Iterator[str]:
    for run in Run.objects.filter(stop_cause=StopCause.PREEMPTED, spot=False):
        yield f"Run {run} was preempted, but it is not spot work."
    unlike_its_job = Q(job__isnull=False) & ~Q(spot=F("job__spot"))
    unlike_its_session = Q(phase__in=[RunPhase.STARTING, RunPhase.RUNNING]) & ~Q(spot=F("session__spot"))
    for run in Run.objects.filter(unlike_its_job | unlike_its_session):
        yield f"Run {run} is priced as {'spot' if run.spot else 'firm'} work, which was not asked for."
    for job_id in Job.objects.filter(spot=True, requeue=False).values_list("pk", flat=True):
        yield f"Job {job_id} is spot work, but would not begin again after it yields."


def _state_for(run: Run) -> State:
    if run.parked_at or (run.parking == ParkingStep.RESTORING and not run.is_undoing_park):
        return State.RESUMING if run.cards_wanted_at else State.PARKED
    return State.PARKING if run.parking else State.RUNNING
