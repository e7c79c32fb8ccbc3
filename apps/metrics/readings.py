"""What one run used over a stretch of time. None means that there is no data, which is never the same as zero."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from apps.runtimes.protocol import Workload
from apps.runtimes.usage import CardUsage, CpuCounter, GpuUse, HostUse, PodName


@dataclass(frozen=True)
class CardReading:
    """One of a run's cards. Percentages are of the whole card, from 0 to 100."""

    uuid: str
    is_shared: bool  # Another run, or something that is not gShare's, holds part of it or uses it.
    card_percent: float | None = None  # Everyone's use together.
    own_percent: float | None = None  # None too if the source cannot tell pods apart.
    others_percent: float | None = None  # What is known to be other pods'.
    own_memory_bytes: int | None = None
    has_loaded_cuda: bool | None = None
    launched_at: datetime | None = None  # Its latest kernel launch. That proves work, but an old one disproves none.
    others_launched_at: datetime | None = None

    @property
    def used_percent(self) -> float | None:
        """The best guess at the run's use. All that happens on a card that is its alone is its own."""
        if self.card_percent is None or (self.is_shared and self.card_percent > 0):
            return self.own_percent
        return max(self.card_percent, self.own_percent or 0)


@dataclass(frozen=True)
class Reading:
    cards: tuple[CardReading, ...] = ()  # One for each card that the run holds, measured or not.
    cpu_cores: float | None = None
    memory_bytes: int | None = None
    cpu_counter: CpuCounter | None = None  # To be handed back as `Workload.previous_cpu`.

    @property
    def gpu_percent(self) -> float | None:
        """The mean of its cards' `used_percent`, if each has one."""
        total = _total(card.used_percent for card in self.cards)
        return None if total is None else total / len(self.cards)

    @property
    def gpu_memory_bytes(self) -> int | None:
        total = _total(card.own_memory_bytes for card in self.cards)
        return None if total is None else round(total)


def card_reading(
    uuid: str, card: CardUsage | None, pod: PodName, *, has_other_holders: bool, is_unlisted: bool = False
) -> CardReading:
    """`is_unlisted` says that the source would not list the pod even if it used the card."""
    if card is None:
        return CardReading(uuid, has_other_holders)
    if is_unlisted and pod not in card.users:
        # A listed pod that holds no part of the card has left, and its series is about to.
        own_memory_bytes = None if has_other_holders else card.memory_bytes
        return CardReading(uuid, has_other_holders, card.percent, own_memory_bytes=own_memory_bytes)
    others = [use for user, use in card.users.items() if user != pod]
    is_shared = has_other_holders or bool(others)
    unseen = GpuUse(0, 0) if card.lists_users else GpuUse(None, None if is_shared else card.memory_bytes)
    own = card.users.get(pod, unseen)
    others_percent = min(sum(use.percent or 0 for use in others), 100)
    return CardReading(
        uuid,
        is_shared,
        card_percent=card.percent,
        # Across a gap, work that was seen still happened, but seeing none proves nothing.
        own_percent=own.percent if card.lists_users else own.percent or None,
        others_percent=others_percent if card.lists_users else others_percent or None,
        own_memory_bytes=own.memory_bytes,
        has_loaded_cuda=pod in card.users or (False if card.lists_users else None),
        launched_at=own.launched_at,
        others_launched_at=max((use.launched_at for use in others if use.launched_at), default=None),
    )


def cpu_cores(workload: Workload, use: HostUse) -> float | None:
    """The mean since the previous reading where counters allow it, and otherwise the latest rate."""
    earlier, later = workload.previous_cpu, use.cpu_counter
    if earlier and later and later.at > earlier.at and later.seconds >= earlier.seconds:
        return (later.seconds - earlier.seconds) / (later.at - earlier.at).total_seconds()
    return use.cpu_cores


def _total(amounts: Iterable[float | None]) -> float | None:
    listed = list(amounts)
    known = [amount for amount in listed if amount is not None]
    return sum(known) if known and len(known) == len(listed) else None
