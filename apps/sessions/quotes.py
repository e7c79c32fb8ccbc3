from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from apps.core.errors import Refusal
from apps.credits import holdings
from apps.credits.services.wallets import peek
from apps.scheduling.placement import Wait
from apps.sessions import admission
from apps.sessions.capacity import Fleet
from apps.sessions.models import Session
from apps.sessions.pricing import Price
from apps.sessions.workspaces import storage_checks

_LONGEST_WORTH_SAYING = timedelta(days=366)


@dataclass(frozen=True)
class Quote:
    outlook: Literal["starts_now", "will_wait", "refused"]
    reason: str
    price: Price
    available_micros: int  # Of its owner's credit, what can be spent in its group.

    @property
    def affordable_time(self) -> timedelta | None:
        """None if it is free, or if credit would last over a year."""
        if self.available_micros >= self.price.cost_of(_LONGEST_WORTH_SAYING):
            return None
        return self.price.time_bought_by(self.available_micros)


def quote(draft: Session, fleet: Fleet | None = None) -> Quote:
    """What creating this session would do right now."""
    price, available = draft.asking_price, holdings.available_for(peek(draft.owner), draft.group_id)
    try:
        storage_checks.check_new(draft)
        decision = admission.admit(draft, fleet or Fleet.load())
    except Refusal as refusal:
        return Quote("refused", refusal.message, price, available)
    if isinstance(decision, Wait):
        return Quote("will_wait", decision.reason, price, available)
    return Quote("starts_now", "There is room for it now.", price, available)
