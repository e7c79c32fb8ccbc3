"""What a session's page and the API say about parking it."""

from dataclasses import dataclass
from datetime import datetime

from apps.catalog.policies import Rulebook
from apps.sessions.capacity import Fleet
from apps.sessions.comeback import Comeback, comeback_of
from apps.sessions.models import Session
from apps.sessions.parking.eligibility import Eligibility
from apps.sessions.services.planned_stops import parked_deadline
from apps.sessions.states import RunPhase


@dataclass(frozen=True)
class ParkingOutlook:
    obstacle: str = ""  # Why a request to park it would be refused.
    last_refusal: str = ""  # Why its last park was called off. Another may succeed.
    cause: str | None = None
    parked_at: datetime | None = None
    host_memory_mib: int = 0
    hourly_micros: int = 0  # While it is parked.
    pause_at: datetime | None = None
    comeback: Comeback | None = None


def parking_of(session: Session) -> ParkingOutlook:
    run = session.live_run
    if run is None or run.phase != RunPhase.RUNNING:
        return ParkingOutlook("It is not running.")
    if not run.parking:
        return ParkingOutlook(Eligibility([run]).obstacle(run), run.park_refusal, hourly_micros=run.preset_rate_micros)
    too_long_at = parked_deadline(run, Rulebook.for_one(session.owner, session.group))
    return ParkingOutlook(
        "It is on its way back onto its cards." if run.is_moving_back else "",
        cause=run.park_cause,
        parked_at=run.parked_at,
        host_memory_mib=run.parked_memory_mib,
        hourly_micros=run.preset_rate_micros,
        pause_at=run.planned_stop_at or too_long_at,
        comeback=None if run.has_cards else comeback_of(run, Fleet.load()),
    )
