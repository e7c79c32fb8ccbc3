"""Writing the runs for places that have been decided. The caller holds the fleet's lock and the sessions'."""

from collections.abc import Mapping
from copy import copy

from django.db import transaction

from apps.core.tasks import nudge_first
from apps.credits import services as credits
from apps.credits.models import Hold
from apps.fleet.services import inventory
from apps.scheduling.placement import Place
from apps.sessions.admission import HOLD_PURPOSE
from apps.sessions.bookings.services import warnings
from apps.sessions.capacity import Fleet
from apps.sessions.models import Allocation, Run, Session
from apps.sessions.services import origins, timeline
from apps.sessions.states import State


@transaction.atomic
def start_all(places: Mapping[Session, Place], fleet: Fleet) -> None:
    """Start all or none. The sessions in memory are left as they are, so that a caller can try again."""
    wallet_ids = credits.wallet_ids_of({session.owner for session in places})
    runs = {_run(copy(session), place, fleet, wallet_ids[session.owner_id]): place for session, place in places.items()}
    # Admission read the wallets without their locks, and a billing tick may have got there since.
    holds = [_hold(run) for run in runs]
    credits.open_holds(holds, purpose=HOLD_PURPOSE)
    Run.objects.bulk_create(runs)
    cards = [(run, card_id) for run, place in runs.items() for card_id in place.card_ids]
    Allocation.objects.bulk_create(Allocation(run_id=run.pk, device_id=card_id) for run, card_id in cards)
    inventory.reserve((card_id, gpu) for run, card_id in cards if (gpu := run.gpu))
    queued = (run for run in runs if run.session.state == State.QUEUED)  # One that restarts is tied already.
    reasons = {run.session: f"Starting on {fleet.machines[run.node_id].name}." for run in queued}
    timeline.move_all(reasons, State.STARTING, also=["cluster", "namespace"])
    warnings.tell_newcomers(runs)
    nudge_first("reconcile_run", [run.pk for run in runs])


def _hold(run: Run) -> Hold:
    group_id = run.session.group_id
    return Hold(reference=run.pk, wallet_id=run.wallet_id, group_id=group_id, amount_micros=run.price.hold_micros)


def _run(session: Session, place: Place, fleet: Fleet, wallet_id: str) -> Run:
    """Also ties the session to the place's cluster."""
    cluster, offering = fleet.clusters[fleet.machines[place.machine_id].cluster], fleet.offering_at(place, session)
    session.cluster, session.namespace = cluster, session.namespace or cluster.namespace_for(session.group)
    price = session.price_on(offering)
    return Run(
        session=session,
        job=session.job,
        job_attempt=session.job.attempt if session.job else None,
        spot=session.spot,
        node_id=place.machine_id,
        offering=offering,
        gpu_count=session.gpu_count,
        gpu_memory_milli=session.gpu_memory_milli,
        gpu_cores_milli=session.gpu_cores_milli,
        cpu_millis=session.preset.cpu_millis,
        memory_mib=session.preset.memory_mib,
        resources=session.preset.resources,
        namespace=session.namespace,
        image_reference=session.image.reference,
        base_path=origins.base_path(session, cluster),
        wallet_id=wallet_id,
        gpu_rate_micros=price.gpu_rate_micros,
        preset_rate_micros=price.preset_rate_micros,
    )
