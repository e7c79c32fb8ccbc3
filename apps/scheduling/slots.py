"""Finding cards for a booking, the nearest time that has some, and what can still be booked."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from enum import IntEnum
from itertools import islice, pairwise
from typing import NamedTuple

from apps.scheduling.bookings import (
    CPU,
    FREED_BY_PARKING,
    GPU_CORES,
    GPU_MEMORY,
    HOST_MEMORY,
    SLOTS,
    Booked,
    Leave,
    Occupant,
    Room,
    Schedule,
    card_ids_of,
    share_of,
    uptakes,
)
from apps.scheduling.decisions import Place
from apps.scheduling.snapshot import WHOLE_CARD

STEP = timedelta(minutes=15)  # Suggested times are round.
LEAST_NOTICE = timedelta(minutes=15)  # Even for work that knew when its own booking would end.
MOST_TIMES_TRIED = 200

_TIME_TO_DECIDE = timedelta(minutes=5)  # A suggestion must still hold when it is taken.
_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)


class Upset(IntEnum):
    """What a booking may do to running work. Each includes the ones before, and is tried only after them."""

    NOTHING = 0
    SHARE_WITH_ITS_OWN = 1
    TAKE_PARKED = 2
    PARK = 3
    STOP = 4


class Stretch(NamedTuple):
    starts_at: datetime
    ends_at: datetime
    free_milli: int
    whole_cards: int
    booked_milli: int


@dataclass(frozen=True)
class Finder:
    schedule: Schedule
    machine_ids: Sequence[str]  # Those that the booker may use, the preferred first.
    notice: timedelta  # How far ahead running work has to be told.
    closing: Mapping[str, datetime] = field(default_factory=dict)  # When machines are to be drained.
    parking_notice: timedelta = timedelta.max  # Will do, if it is shorter, for work that is only to be parked.
    # How many of a class's people have files that only these machines can reach.
    homes: Mapping[frozenset[str], int] = field(default_factory=dict)

    def places(self, wish: Booked, favourites: frozenset[str] = frozenset()) -> tuple[Place, ...]:
        """The places that the wish has, and as many more as it needs and can get. It is not in the schedule.

        They overlap no booking, and no running work unless that can be told in time. `favourites` are cards.
        """
        # Its own people's work counts towards it only up to their seats, which is known once those are chosen.
        for may_share in (True, False):
            if self._is_fair(replace(wish, places=(found := self._search(wish, favourites, may_share=may_share)))):
                return found
        return wish.places

    def nearest(self, wish: Booked, latest_start: datetime) -> Booked | None:
        """The same wish at the closest time at which all of it fits."""
        length, earliest = wish.ends_at - wish.starts_at, self.schedule.now + _TIME_TO_DECIDE
        starts = {_round_up(earliest + ahead) for ahead in (timedelta(), *self._notices)}
        for machine_id in self.machine_ids:
            starts |= {_round_up(moment) for moment in self._departures(machine_id)}
            ends = [booked.starts_at for booked in self.schedule.bookings_on(machine_id)]
            ends += filter(None, [self.closing.get(machine_id)])
            starts |= {booked.ends_at for booked in self.schedule.bookings_on(machine_id)}
            starts |= {end - length for end in ends}
        in_range = (start for start in starts if earliest <= start <= latest_start)
        nearest_first = sorted(in_range, key=lambda start: (abs(start - wish.starts_at), start < wish.starts_at))
        for start in nearest_first[:MOST_TIMES_TRIED]:
            moved = replace(wish, starts_at=start, ends_at=start + length)
            if len(self.places(moved)) == wish.seats:
                return moved
        return None

    def stretches(self, wish: Booked) -> list[Stretch]:
        """For the wish's time, model and people: how much a booking that starts in each stretch could have."""
        changes: dict[datetime, Counter[str]] = {wish.starts_at: Counter(), wish.ends_at: Counter()}
        for machine_id in self.machine_ids:
            for begin, end in pairwise(self._turning_points(machine_id, wish)):
                amounts = self._amounts(replace(wish, starts_at=begin, ends_at=end), machine_id)
                changes.setdefault(begin, Counter()).update(amounts)
                changes.setdefault(end, Counter()).subtract(amounts)
        stretches: list[Stretch] = []
        now: Counter[str] = Counter()
        for begin, end in pairwise(sorted(changes)):
            now.update(changes[begin])
            stretch = Stretch(begin, end, now["free"], now["whole"], now["booked"])
            if stretches and stretches[-1][2:] == stretch[2:]:
                stretch = stretch._replace(starts_at=stretches.pop().starts_at)
            stretches.append(stretch)
        return stretches

    @property
    def _notices(self) -> tuple[timedelta, ...]:
        return LEAST_NOTICE, min(self.parking_notice, self.notice), self.notice

    def _search(self, wish: Booked, favourites: frozenset[str], *, may_share: bool) -> tuple[Place, ...]:
        """A seat is of use only where its person's files are, so those come first, whatever runs there."""
        machine_ids = [pk for pk in self.machine_ids if self.closing.get(pk, wish.ends_at) >= wish.ends_at]
        for home in sorted(self.homes, key=lambda home: (len(home), sorted(home))):
            people = sum(count for other, count in self.homes.items() if other <= home)
            missing = people - sum(place.machine_id in home for place in wish.places)
            seats, there = min(wish.seats, len(wish.places) + missing), [pk for pk in machine_ids if pk in home]
            wish = self._seated(wish, seats, there, favourites, may_share=may_share)
        return self._seated(wish, wish.seats, machine_ids, favourites, may_share=may_share).places

    def _seated(
        self, wish: Booked, seats: int, machine_ids: list[str], favourites: frozenset[str], *, may_share: bool
    ) -> Booked:
        """With up to so many places in all, beside those that it has if there is room."""
        machine_ids = sorted(machine_ids, key=lambda pk: pk not in wish.rooms)
        rounds = [(Upset.STOP, favourites)] if favourites else []
        for upset, only in [*rounds, *((upset, None) for upset in Upset)]:
            for machine_id in machine_ids:
                card_ids = [pk for pk in self._cards(wish, machine_id) if only is None or pk in only]
                if card_ids and len(wish.places) < seats:
                    staying = self._staying(wish, machine_id, upset, may_share=may_share)
                    more = islice(self._fill(wish, machine_id, card_ids, staying), seats - len(wish.places))
                    wish = replace(wish, places=(*wish.places, *more))
        return wish

    def _fill(self, wish: Booked, machine_id: str, card_ids: list[str], staying: Room) -> Iterator[Place]:
        mine, gpu = wish.rooms.get(machine_id, Room()), wish.seat.gpu
        unbooked, busy = self._unbooked(wish, machine_id) - mine, self._staying(wish, machine_id, Upset.NOTHING)
        room = unbooked - staying
        while True:
            fitting = [pk for pk in card_ids if not wish.seat.room_at(Place(machine_id, (pk,))) - room]
            if len(fitting) < gpu.count:
                return
            # Shares fill one card before the next, which leaves whole cards to others.
            fitting.sort(key=lambda pk: (not mine[SLOTS, pk], share_of(busy, pk), share_of(unbooked, pk), pk))
            place = Place(machine_id, tuple(sorted(fitting[: gpu.count])))
            room, mine = room - wish.seat.room_at(place), mine + wish.seat.room_at(place)
            yield place

    def _is_fair(self, booked: Booked) -> bool:
        """Whether all the work that it would put in the way can be told in time."""
        before = {pk: self.schedule.in_the_way(pk) for pk in booked.rooms}
        self.schedule.add(booked)
        after = {pk: self.schedule.in_the_way(pk, parks_first=True) for pk in booked.rooms}
        self.schedule.remove(booked)
        return all(
            self._can_be_told(occupant, leave) or _knows_already(occupant, leave)
            for pk in booked.rooms
            for occupant in self.schedule.occupants_on(pk)
            if (leave := after[pk].get(occupant.id)) and leave != before[pk].get(occupant.id)
        )

    def _cards(self, wish: Booked, machine_id: str) -> list[str]:
        cards = self.schedule.machines[machine_id].cards
        return [card.id for card in cards if card.healthy and card.model == wish.seat.gpu.model]

    def _unbooked(self, wish: Booked, machine_id: str) -> Room:
        return self.schedule.capacity_of(machine_id) - self.schedule.peak_on(machine_id, wish.starts_at, wish.ends_at)

    def _staying(self, wish: Booked, machine_id: str, upset: Upset, *, may_share: bool = False) -> Room:
        """What running work will still have, outside its own bookings, when the wish begins."""
        moment = max(wish.starts_at, self.schedule.now)
        present = [left for each in self.schedule.occupants_on(machine_id) if (left := each.after(each.told, moment))]
        _, covered = uptakes((each for each in self.schedule.bookings_on(machine_id) if each.is_on_at(moment)), present)
        staying = Room()
        for occupant in present:
            wanted = (
                replace(occupant, is_parked=False) if occupant.is_parked and upset < Upset.TAKE_PARKED else occupant
            )
            room = wanted.room - covered.get(occupant.id, Room())
            if may_share and upset >= Upset.SHARE_WITH_ITS_OWN and _would_be_seated(occupant, wish):
                room -= wish.seat.room_at(occupant.place)
            if upset >= Upset.PARK and occupant.can_park and self._can_be_told(occupant, Leave(moment)):
                room = Room({key: amount for key, amount in room.items() if key[0] not in FREED_BY_PARKING})
            if upset < Upset.STOP or not self._can_be_told(occupant, Leave(moment, must_stop=True)):
                staying.update(room)
        return staying

    def _can_be_told(self, occupant: Occupant, leave: Leave) -> bool:
        ahead, is_only_parked = leave.by - self.schedule.now, occupant.is_likely_to_park and not leave.must_stop
        if ahead >= self.notice or (is_only_parked and ahead >= self.parking_notice):
            return True
        until = self.schedule.booked_until(occupant)
        return until is not None and until <= leave.by and ahead >= LEAST_NOTICE

    def _departures(self, machine_id: str) -> Iterator[datetime]:
        for occupant in self.schedule.occupants_on(machine_id):
            yield from filter(None, [occupant.ends_by, occupant.told and occupant.told.by])

    def _turning_points(self, machine_id: str, wish: Booked) -> list[datetime]:
        now, bookings = self.schedule.now, self.schedule.bookings_on(machine_id)
        moments = [*(now + ahead for ahead in self._notices), *self._departures(machine_id)]
        moments += [moment for booked in bookings for moment in (booked.starts_at, booked.ends_at)]
        moments += filter(None, [self.closing.get(machine_id)])
        return sorted({wish.starts_at, wish.ends_at, *(m for m in moments if wish.starts_at < m < wish.ends_at)})

    def _amounts(self, wish: Booked, machine_id: str) -> Counter[str]:
        card_ids, peak = self._cards(wish, machine_id), self.schedule.peak_on(machine_id, wish.starts_at, wish.ends_at)
        amounts = Counter(booked=sum(share_of(peak, pk) for pk in card_ids_of(peak) if pk in card_ids))
        room = self.schedule.capacity_of(machine_id) - peak
        if wish.starts_at < self.schedule.now + self.notice:
            room -= self._staying(wish, machine_id, Upset.STOP)
        has_host = (
            room[CPU, machine_id] >= wish.seat.cpu_millis and room[HOST_MEMORY, machine_id] >= wish.seat.memory_mib
        )
        if has_host and self.closing.get(machine_id, wish.ends_at) >= wish.ends_at:
            free = [min(room[GPU_MEMORY, pk], room[GPU_CORES, pk]) for pk in card_ids if room[SLOTS, pk]]
            amounts.update(free=sum(free), whole=free.count(WHOLE_CARD))
        return amounts


def _knows_already(occupant: Occupant, leave: Leave) -> bool:
    told = occupant.told
    return told is not None and told.by <= leave.by and told.must_stop >= leave.must_stop


def _would_be_seated(occupant: Occupant, wish: Booked) -> bool:
    is_one_of_its_own = wish.serves(occupant.person, occupant.group)
    return is_one_of_its_own and occupant.gpu_milli > 0 and wish.has_seat_for(occupant.person, occupant.gpu_milli)


def _round_up(moment: datetime) -> datetime:
    return moment + (_EPOCH - moment) % STEP
