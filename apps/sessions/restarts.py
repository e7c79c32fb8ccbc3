"""Where a running session would start again, asked before its work is stopped. Nothing is written."""

from dataclasses import dataclass, replace

from apps.core.amounts import format_credits
from apps.core.errors import Refusal
from apps.core.plans import Consequence, comfort, loss, remark
from apps.credits.models import Hold
from apps.fleet.models import Node
from apps.scheduling.placement import Impossible, Place, Wait
from apps.scheduling.snapshot import Request
from apps.sessions import admission
from apps.sessions.capacity import Fleet
from apps.sessions.models import Run, Session
from apps.sessions.pricing import Price
from apps.sessions.stop_plans import memory_is_lost
from apps.sessions.workspaces import storage_checks


class PlaceClosed(Refusal):
    code = "place_closed"


@dataclass(frozen=True)
class RestartPlan:
    run: Run
    price: Price
    why_it_moves: str  # Empty if it keeps its place.
    lost_volumes: list[str]

    @property
    def consequences(self) -> list[Consequence]:
        rate = "the same price"
        if self.price.hourly_micros != self.run.price.hourly_micros:
            now, before = format_credits(self.price.hourly_micros), format_credits(self.run.price.hourly_micros)
            rate = f"today’s price of {now} credits/h, where it has been paying {before}"
        said = [comfort("Files are kept,", f"and it starts again on the same hardware, at {rate}.")]
        if self.why_it_moves:
            queue = f"It joins the queue for other hardware, which has room just now, at {rate}."
            said = [loss("It gives up its place.", f"{self.why_it_moves} {queue}"), comfort("Files are kept.")]
        without = [remark(f"It starts without “{name}”, which it can no longer mount.") for name in self.lost_volumes]
        return [memory_is_lost(), *said, *without]


def plan(session: Session, run: Run, fleet: Fleet) -> RestartPlan:
    """Ask now what `queue.restart_in` will once the run has stopped, and refuse to leave it with nowhere to go."""
    if run.admin_deadline:
        raise Refusal("An admin has asked for this session's hardware, so it cannot be restarted on it.")
    spare = Hold.objects.get(pk=run.pk).amount_micros - run.unposted_micros
    admission.check_restart(session, returning_micros=max(0, spare))
    place = Place(run.node_id, tuple(run.allocations.values_list("device", flat=True)))
    why, price = "", session.price_on(run.offering)
    if not isinstance(decision := _once_released(run, place, fleet).decide(session), Place):
        why, price = _why_closed(session, run.node, decision), session.asking_price
        if not isinstance(fleet.decide(session), Place):
            is_tied = session.workspace_nodes == [run.node.name]
            elsewhere = "Its files are only there" if is_tied else "No other node has room for it"
            raise PlaceClosed(f"{why} {elsewhere}, so it would stop and not start again.")
    kept = storage_checks.without_lost(session).chosen_volumes
    lost = [volume.name for volume in session.chosen_volumes if volume not in kept]
    return RestartPlan(run, price, why, lost)


def _once_released(run: Run, place: Place, fleet: Fleet) -> Fleet:
    fleet = fleet.narrowed_to(place)
    memory_mib, resources = run.memory_mib + run.parked_memory_mib, tuple(run.resources.items())
    taken = Request(run.cpu_millis, memory_mib, frozenset(), run.gpu, resources=resources)
    machines = {pk: machine.holding(taken, place.card_ids, times=-1) for pk, machine in fleet.machines.items()}
    others = [borrower for borrower in fleet.loans.borrowers if borrower.id != run.session_id]
    return replace(fleet, machines=machines, loans=replace(fleet.loans, borrowers=others))


def _why_closed(session: Session, node: Node, decision: Wait | Impossible) -> str:
    if node.pool and node.pool.tenant_id not in (None, session.group_id, session.group.organization_id):
        return f"{node} is now dedicated to another group."
    if node.drain_at and (node.cordoned or node.drain_mode == Node.DrainMode.TERMINATE):
        return f"{node} is being drained."
    if not node.takes_sessions:
        return f"{node} takes no new sessions just now."
    return admission.why_waiting(session, decision).replace("Waiting for", "It would have to wait for", 1)
