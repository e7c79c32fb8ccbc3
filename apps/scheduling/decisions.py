"""What placement can answer."""

from dataclasses import dataclass, field
from datetime import datetime


@dataclass(frozen=True)
class Place:
    machine_id: str
    card_ids: tuple[str, ...] = ()


@dataclass(frozen=True)
class Wait:
    reason: str
    booked_until: datetime | None = field(default=None, kw_only=True)  # When the booking that is in its way ends.


@dataclass(frozen=True)
class Impossible:
    """It would not fit even if the whole fleet were empty and healthy."""

    reason: str


Decision = Place | Wait | Impossible
