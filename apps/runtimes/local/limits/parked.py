"""Keeping a parked run off its cards, should its own helper not."""

import time
from collections.abc import Iterator

from psutil import Process

from apps.runtimes.breaches import Breach, Limit
from apps.runtimes.local.limits.caps import LimitFiles
from apps.runtimes.local.limits.card_memory import Holdings
from apps.runtimes.local.limits.members import Members, name_of

# Until then the helper may park it, which harms nothing. With the time that it takes to see it, that makes two.
GRACE_SECONDS = 1.5


class ParkedWatch:
    def __init__(self, files: LimitFiles, cards: list[str]) -> None:
        self._files = files
        self._cards = cards
        self._holdings: Holdings | None = None
        self._seen_at: dict[Process, float] = {}

    def look(self, members: Members) -> Iterator[Breach]:
        if not self._files.read_parking()[1]:
            self.close()
            return
        self._holdings = self._holdings or Holdings(self._cards)
        if not (by_card := self._holdings.read(members)):
            return
        now = time.monotonic()
        self._seen_at = {each: self._seen_at.get(each, now) for held in by_card.values() for each in held}
        for process, seen_at in self._seen_at.items():
            if now - seen_at >= GRACE_SECONDS:
                text = f"{name_of(process)} was stopped, because it used a card while the session was parked."
                yield Breach(Limit.CARD_MEMORY, text)
                members.kill([process])

    def close(self) -> None:
        if self._holdings:
            self._holdings.close()
        self._holdings, self._seen_at = None, {}
