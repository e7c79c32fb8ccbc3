"""What placement can answer."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Place:
    machine_id: str
    card_ids: tuple[str, ...] = ()


@dataclass(frozen=True)
class Wait:
    reason: str


@dataclass(frozen=True)
class Impossible:
    """It would not fit even if the whole fleet were empty and healthy."""

    reason: str


Decision = Place | Wait | Impossible
