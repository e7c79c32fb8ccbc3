"""How fast runs use credit, and how much they have used that the ledger does not show yet."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from django.utils import timezone

from apps.credits.purses import SYSTEM, Funds
from apps.sessions.models import Run
from apps.sessions.states import RunPhase


@dataclass(frozen=True)
class Burn:
    unposted_micros: int
    hourly_micros: int

    @classmethod
    def of(cls, unsettled: Iterable[Run], *, since: datetime | None = None) -> Self:
        """Counts what runs up to now, not to its last sign of life, so that a forecast stays put between reports."""
        now, unposted, hourly = timezone.now(), 0, 0
        for run in unsettled:
            until = min(now, run.limit_at or now) if run.phase == RunPhase.RUNNING else run.billable_until
            if run.ready_at and until:
                start = max(filter(None, [run.ready_at, run.posted_until, since]))
                unposted += max(0, run.price.cost_of(until - start, parked=run.parked_between(start, until)))
            if run.phase == RunPhase.RUNNING:
                hourly += run.current_price.hourly_micros
        return cls(unposted, hourly)


def first_to_run_out(funds: Funds, burns: Mapping[str, Burn]) -> tuple[int, int]:
    """The credit that is left for the groups whose work will stop first, and what they use of it in an hour.

    Each group lives on its own credit and then on the system's, which all of them share.
    """
    left, hourly = funds.given[SYSTEM], 0
    own = {group_id: funds.given_for(group_id) - burn.unposted_micros for group_id, burn in burns.items()}
    spending = [group_id for group_id, burn in burns.items() if burn.hourly_micros]
    left += sum(min(0, own[group_id]) for group_id in burns.keys() - spending)
    for group_id in sorted(spending, key=lambda group_id: own[group_id] / burns[group_id].hourly_micros):
        if hourly and own[group_id] / burns[group_id].hourly_micros >= left / hourly:
            break
        left, hourly = left + own[group_id], hourly + burns[group_id].hourly_micros
    return max(0, left), hourly
