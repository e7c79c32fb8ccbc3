"""Whose turn it is: priority first, then time of arrival, set back by recent use."""

import heapq
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from statistics import fmean

from apps.scheduling.snapshot import WHOLE_CARD, Request

# The most that a person's use can set a request back, and again their group's. So waiting always wins in the end.
LONGEST_SETBACK = timedelta(hours=6)
# What runs counts as if it had already run this much longer, so that people take turns from the first minute.
HOURS_AHEAD = 1.0
_SMALLEST_YARDSTICK_HOURS = 1.0

Usage = Mapping[tuple[str, str], float]  # Recent GPU-hours, by person and group.
_Turn = tuple[int, float, str]


@dataclass(frozen=True)
class Ticket:
    """A request in the queue."""

    id: str
    person: str
    group: str
    request: Request
    queued_at: datetime
    priority: int = 0
    longest_stay: timedelta | None = None  # On hardware, once it has some. None if nothing bounds it.


class _Tally:
    """The GPU-hours of each person, or of each group."""

    def __init__(self, hours: Iterable[tuple[str, float]]) -> None:
        self.hours: defaultdict[str, float] = defaultdict(float)
        for name, amount in sorted(hours):
            self.hours[name] += amount
        self._yardstick = max(_SMALLEST_YARDSTICK_HOURS, fmean(self.hours.values() or [0]))

    def setback_seconds(self, name: str) -> float:
        """Nothing for no use, and half of the most for average use."""
        hours = self.hours[name]
        return LONGEST_SETBACK.total_seconds() * hours / (hours + self._yardstick)


class FairShare:
    def __init__(self, usage: Usage) -> None:
        self._people = _Tally((person, hours) for (person, _), hours in usage.items())
        self._groups = _Tally((group, hours) for (_, group), hours in usage.items())

    def charge(self, ticket: Ticket) -> None:
        """Count a start against the person's and the group's later requests."""
        if gpu := ticket.request.gpu:
            hours = HOURS_AHEAD * gpu.total_milli / WHOLE_CARD
            self._people.hours[ticket.person] += hours
            self._groups.hours[ticket.group] += hours

    def turns(self, tickets: Iterable[Ticket]) -> Iterator[Ticket]:
        """Yield the tickets in order. A charge for the one just yielded bears on those that follow."""
        by_group = defaultdict(list)
        for ticket in tickets:
            by_group[ticket.group].append(ticket)
        # A heap of heaps, so that charging a group moves one entry and not one for each of its people.
        lanes = {group: self._lanes(members) for group, members in by_group.items()}
        groups = sorted((self._group_turn(group, own[0][0]), group) for group, own in lanes.items())
        while groups:
            _, group = heapq.heappop(groups)
            turn, lane = heapq.heappop(own := lanes[group])
            if turn == self._own_turn(lane[0]):  # Or else the person was charged in another group.
                yield lane.popleft()
            if lane:
                heapq.heappush(own, (self._own_turn(lane[0]), lane))
            if own:
                heapq.heappush(groups, (self._group_turn(group, own[0][0]), group))

    def _lanes(self, tickets: list[Ticket]) -> list[tuple[_Turn, deque[Ticket]]]:
        by_person: defaultdict[str, deque[Ticket]] = defaultdict(deque)
        for ticket in sorted(tickets, key=lambda ticket: (-ticket.priority, ticket.queued_at, ticket.id)):
            by_person[ticket.person].append(ticket)
        return sorted((self._own_turn(lane[0]), lane) for lane in by_person.values())

    def _own_turn(self, ticket: Ticket) -> _Turn:
        return -ticket.priority, ticket.queued_at.timestamp() + self._people.setback_seconds(ticket.person), ticket.id

    def _group_turn(self, group: str, own_turn: _Turn) -> _Turn:
        rank, moment, ticket_id = own_turn
        return rank, moment + self._groups.setback_seconds(group), ticket_id
