"""What the cards last said, for the jobs that must not wait for the driver themselves."""

import time
from collections.abc import Mapping

from apps.runtimes.health import CardCondition
from workers.agent.cards import NO_POD, UNKNOWN, CardReading

# A hung driver's last figures are not passed off as current.
_FRESH_SECONDS = 3
# An Xid often kills its process, which the latest reading then lacks.
_RECENT_SECONDS = 3


class CardLog:
    """One thread writes. It replaces each mapping whole, so that the others read without a lock."""

    def __init__(self) -> None:
        self._latest: tuple[float, Mapping[str, CardReading] | None] = (0, None)
        self._users: dict[str, dict[str, float]] = {}  # For each card, when each pod was last on it.

    def note(self, readings: Mapping[str, CardReading] | None) -> None:
        now, users = time.monotonic(), dict(self._users)
        for uuid, reading in (readings or {}).items():
            if reading.memory_bytes is not None:  # A card that no longer says keeps those that it had.
                recent = {pod: at for pod, at in users.get(uuid, {}).items() if now - at < _RECENT_SECONDS}
                users[uuid] = recent | dict.fromkeys(reading.users, now)
        self._latest, self._users = (now, readings), users

    def current(self) -> Mapping[str, CardReading]:
        at, readings = self._latest
        return readings if readings and time.monotonic() - at < _FRESH_SECONDS else {}

    def conditions(self) -> tuple[CardCondition, ...] | None:
        """None while the driver is missing or hung."""
        at, readings = self._latest
        if readings is None or time.monotonic() - at >= _FRESH_SECONDS:
            return None
        return tuple(reading.condition for reading in readings.values())

    def recent_pods(self, card_uuid: str) -> tuple[str, ...]:
        """The node's own processes count as one more pod, so that no session takes their blame."""
        users = self._users.get(card_uuid, {})
        return () if UNKNOWN in users and NO_POD not in users else tuple(sorted(users))
