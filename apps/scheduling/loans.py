"""Who has a right to cards that they are not using, and who uses cards that they have no right to.

A snapshot's cards count what is resident on them, spot work included. Its hosts count parked runs too.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto

from apps.scheduling.decisions import Place
from apps.scheduling.snapshot import Request


class Right(Enum):
    """Spot work may use a claim of any kind. The kinds differ in what other firm work may do."""

    BOOKED_LATER = auto()  # It prefers other free cards.
    PARKED = auto()  # It takes them only when nothing else fits.
    WANTED = auto()  # Parked, and waiting to come back. It may not start there.
    BOOKED = auto()  # The slot is on, or about to begin. It may neither start nor come back there.


@dataclass(frozen=True)
class Claim:
    """A share of one card that is somebody's, and that they are not using."""

    holder: str  # A session's id or a booking's, as in `Request.claims`.
    kind: Right
    machine_id: str
    card_id: str
    memory_milli: int
    cores_milli: int
    cpu_millis: int = 0  # Of the host, to go with it. A parked run still has its own.
    memory_mib: int = 0
    until: datetime | None = None  # When a booked slot ends or, if it is booked for later, begins.
    since: datetime | None = None  # When a booked slot begins.


class Yielding(Enum):
    PARK = auto()  # Frees its cards, and keeps its host.
    STOP = auto()


@dataclass(frozen=True)
class Borrower:
    """A spot run, or any parked one: that still has its part of the host, and its slot on each of its cards."""

    id: str  # Its session's.
    request: Request  # Only its size and `spot` are read.
    place: Place
    work_seconds: float = 0  # What stopping it would lose, in seconds of a whole card.
    idle_seconds: float = 0  # For how long a firm one has been parked.
    can_park: bool = False
    is_parked: bool = False
    leaving: Yielding | None = None  # What is under way already.


@dataclass(frozen=True)
class Loans:
    claims: Sequence[Claim] = ()
    borrowers: Sequence[Borrower] = ()

    def __bool__(self) -> bool:
        return bool(self.claims or self.borrowers)
