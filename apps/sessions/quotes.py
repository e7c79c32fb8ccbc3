from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from apps.core.errors import Refusal
from apps.credits.models import Wallet
from apps.scheduling.placement import Wait
from apps.sessions import admission, storage_checks
from apps.sessions.capacity import Fleet
from apps.sessions.models import Session
from apps.sessions.pricing import Price

_LONGEST_WORTH_SAYING = timedelta(days=366)


@dataclass(frozen=True)
class Quote:
    outlook: Literal["starts_now", "will_wait", "refused"]
    reason: str
    price: Price
    affordable_time: timedelta | None  # None if it is free, or if credit would last over a year.


def quote(draft: Session, fleet: Fleet | None = None) -> Quote:
    """What creating this session would do right now."""
    price, affordable_time = draft.asking_price, _affordable_time(draft)
    try:
        storage_checks.check_new(draft)
        decision = admission.admit(draft, fleet or Fleet.load())
    except Refusal as refusal:
        return Quote("refused", refusal.message, price, affordable_time)
    if isinstance(decision, Wait):
        return Quote("will_wait", decision.reason, price, affordable_time)
    return Quote("starts_now", "There is room for it now.", price, affordable_time)


def _affordable_time(draft: Session) -> timedelta | None:
    wallet = Wallet.objects.filter(owner=draft.owner).first()
    available = wallet.available_micros if wallet else 0
    if available >= draft.asking_price.cost_of(_LONGEST_WORTH_SAYING):
        return None
    return draft.asking_price.time_bought_by(available)
