"""Turning a run's time into charges. The caller holds the run's lock."""

from datetime import datetime, timedelta

from django.utils import timezone

from apps.audit import services as audit
from apps.core.amounts import credits_decimal
from apps.core.months import Month
from apps.credits import services as credits
from apps.fleet.models import stale_after
from apps.sessions.models import Run
from apps.sessions.pricing import HOLD_WINDOW, HOUR
from apps.sessions.states import StopCause


def post_due(run: Run) -> None:
    """Post each whole hour, month's end and fault's end that the run is known to have lived through."""
    until = run.billable_until
    while until and (boundary := _next_boundary(run)) <= until:
        _post(run, boundary)


def is_posting_due(run: Run) -> bool:
    until = run.billable_until
    return until is not None and _next_boundary(run) <= until


def hold_target(run: Run) -> int:
    """The unposted cost and the next window."""
    parked = run.parked_time + (timedelta() if run.has_cards else HOLD_WINDOW)
    return max(0, run.price.cost_of(run.billable_time + HOLD_WINDOW, parked=parked) - run.posted_micros)


def keep_hold(run: Run) -> datetime | None:
    """Bring the hold to its target. If the wallet falls short, say when it runs out."""
    target = hold_target(run)
    held = credits.hold_up_to(run.wallet_id, run.pk, target)
    price = run.current_price
    if held == target or run.ready_at is None or not price.hourly_micros:
        return None
    # As if it had paid its present price from the start.
    return run.ready_at + price.time_bought_by(held - run.unposted_micros + price.cost_of(run.billable_time))


def end_stretch(run: Run, at: datetime) -> None:
    """Stop billing its GPU, and post what the stretch cost."""
    run.parked_periods = [*run.parked_periods, [at.isoformat(), None]]
    run.save(update_fields=["parked_periods"])
    if run.posted_until and run.posted_until > at:  # After an outage, the billing tick got here first.
        _post(run, run.posted_until)
    if until := run.billable_until:
        post_due(run)
        _post(run, until)


def begin_stretch(run: Run, at: datetime) -> None:
    """Bill its GPU again, if it is not billed already. Time that has been posted stays as it was."""
    if parked_at := run.parked_at:
        at = max(at, parked_at, run.posted_until or at)
        run.parked_periods = [*run.parked_periods[:-1], [parked_at.isoformat(), at.isoformat()]]
        run.save(update_fields=["parked_periods"])


def move_limit(run: Run, deadline: datetime | None) -> None:
    """Note ahead of time where its bill ends, so that it ends there even if gShare is down and the run goes on."""
    now, noted = timezone.now(), run.limit_at
    if deadline and deadline <= now:
        deadline = min(noted or now, now)  # One that was moved into the past binds from now.
    elif noted and noted < now:
        if not run.alive_at or now - run.alive_at > stale_after():
            return  # How far it overran is known at its next sign of life.
        _waive_overrun(run, noted, run.alive_at)
    if deadline != noted:
        run.limit_at = deadline
        run.save(update_fields=["limit_at"])


def settle(run: Run) -> None:
    """Close the run's bill, give back its hold, and count its time towards the maximum runtime."""
    if until := run.billable_until:
        post_due(run)
        _post(run, until)
    credits.release(run.wallet_id, run.pk)
    if run.job_id:
        return  # Each job has the whole of it, having had its own wait in the queue.
    session = run.session
    # Reaching the maximum sends a session through the queue again; it does not lock its files away.
    reached_maximum = run.stop_cause == StopCause.MAX_RUNTIME
    session.runtime_used = timedelta() if reached_maximum else session.runtime_used + run.running_time
    session.save(update_fields=["runtime_used"])


def excuse(run: Run, start: datetime, end: datetime) -> None:
    """Mark time on a faulty device, which the next posting refunds. No time is marked twice."""
    apart = []
    for other_start, other_end in run.faulty_times:
        if other_end < start or end < other_start:
            apart.append((other_start, other_end))
        else:
            start, end = min(start, other_start), max(end, other_end)
    run.faulty_periods = [[moment.isoformat() for moment in period] for period in sorted([*apart, (start, end)])]
    run.save(update_fields=["faulty_periods"])


def refund_due(run: Run) -> int:
    """Like a charge, a running total less what is already posted."""
    return max(0, run.faulty_micros(run.posted_until) - run.written_off_micros - run.refunded_micros)


def refund(run: Run) -> None:
    if due := refund_due(run):
        _refund(run, due, f"{run.session}: time on a faulty device")
        run.refunded_micros += due
        run.save(update_fields=["refunded_micros"])


def _next_boundary(run: Run) -> datetime:
    start, posted_until = _billing_marks(run)
    next_hour = start + ((posted_until - start) // HOUR + 1) * HOUR
    zone = run.session.group.zone
    fault_ends = (end for _, end in run.faulty_times if end > posted_until)
    return min(next_hour, Month.of(posted_until, zone).end(zone), *fault_ends)


def _post(run: Run, until: datetime) -> None:
    """Post the running total less what is already posted, so that rounding never accumulates."""
    _, posted_until = _billing_marks(run)
    due = run.cost_by(until) - run.posted_micros
    if due > 0:
        note, group_id = f"{run.session}: {run.gpu or 'CPU only'}", run.session.group_id
        taken = credits.charge(run.wallet_id, run.pk, due, group_id=group_id, note=note, start=posted_until, end=until)
        run.charged_micros += taken
        _write_off(run, due - taken)
    elif due < 0:  # It died before a sign of life that we had believed, or had left its cards by then.
        forgiven = min(-due, run.written_off_micros)
        _write_off(run, -forgiven)
        if overpaid := -due - forgiven:
            _take_back_charge(run, overpaid, until)
    run.posted_until = until
    run.save(update_fields=["posted_until", "charged_micros", "written_off_micros", "refunded_micros"])
    refund(run)


def _waive_overrun(run: Run, limit_at: datetime, alive_at: datetime) -> None:
    """Its limit was lifted after it had passed. The time in between stays free."""
    if alive_at > limit_at:
        _post(run, limit_at)
        _write_off(run, run.cost_by(alive_at) - run.posted_micros)
        run.posted_until = alive_at
        run.save(update_fields=["posted_until", "written_off_micros"])


def _take_back_charge(run: Run, micros: int, until: datetime) -> None:
    already_refunded = min(micros, max(0, run.refunded_micros - run.faulty_micros(until)))
    run.charged_micros -= micros
    run.refunded_micros -= already_refunded
    if rest := micros - already_refunded:
        what = "ended" if run.stopped_at or run.died_at else "was parked"
        _refund(run, rest, f"{run.session} {what} earlier than was known")


def _refund(run: Run, micros: int, note: str) -> None:
    credits.refund(run.wallet_id, run.pk, micros, group_id=run.session.group_id, note=note)


def _write_off(run: Run, micros: int) -> None:
    if micros:
        before = {"written_off": credits_decimal(run.written_off_micros)}
        run.written_off_micros += micros
        after = {"written_off": credits_decimal(run.written_off_micros)}
        audit.record("run.write_off", run, actor=None, before=before, after=after)


def _billing_marks(run: Run) -> tuple[datetime, datetime]:
    if run.ready_at is None:
        raise RuntimeError(f"{run.pk} was never ready, so it has nothing to post.")
    return run.ready_at, run.posted_until or run.ready_at
