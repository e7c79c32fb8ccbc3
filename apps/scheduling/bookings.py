"""Whose a booked card is at a moment: what its own people use, what is kept for them, and who is in their way."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property, partial
from itertools import groupby, pairwise
from typing import NamedTuple

from apps.scheduling.decisions import Place
from apps.scheduling.snapshot import WHOLE_CARD, GpuRequest, Machine

GPU_MEMORY, GPU_CORES, SLOTS, CPU, HOST_MEMORY = "gpu memory", "gpu cores", "slots", "cpu", "host memory"
FREED_BY_PARKING, KEPT_WHEN_PARKED = (GPU_MEMORY, GPU_CORES), (SLOTS, CPU, HOST_MEMORY)

# By one of those five kinds, and the id of the card or the machine. Counter's `-`, `&` and `|` never go below nothing.
Room = Counter[tuple[str, str]]

# Work that is found in the way of a slot which is on already gets a few minutes. It has been told all the same.
_TOLD_LATE = timedelta(minutes=15)


@dataclass(frozen=True)
class Seat:
    """What one session takes."""

    gpu: GpuRequest
    cpu_millis: int
    memory_mib: int

    def room_at(self, place: Place) -> Room:
        return _room(place, self.gpu.memory_milli, self.gpu.cores_milli, self.cpu_millis, self.memory_mib)


@dataclass(frozen=True)
class Booked:
    id: str
    starts_at: datetime
    ends_at: datetime
    seat: Seat
    places: tuple[Place, ...]  # One for each seat.
    owner: str
    group: str
    is_shared: bool = False
    seats: int = 1

    def serves(self, person: str, group: str) -> bool:
        return group == self.group and (self.is_shared or person == self.owner)

    @property
    def is_for_a_class(self) -> bool:
        return self.is_shared and self.seats > 1

    def has_seat_for(self, person: str, gpu_milli: int) -> bool:
        """Whether one person may use this much of it. In a class, nobody takes the seats of the others."""
        return person == self.owner or self.seats == 1 or gpu_milli <= self.seat.gpu.total_milli

    def overlaps(self, starts_at: datetime, ends_at: datetime) -> bool:
        return self.starts_at < ends_at and starts_at < self.ends_at

    def is_on_at(self, moment: datetime) -> bool:
        return self.starts_at <= moment < self.ends_at

    @cached_property
    def rooms(self) -> dict[str, Room]:
        """By machine."""
        rooms: dict[str, Room] = {}
        for place in self.places:
            rooms.setdefault(place.machine_id, Room()).update(self.seat.room_at(place))
        return rooms

    @cached_property
    def room(self) -> Room:
        return total(self.rooms.values())


@dataclass(frozen=True)
class Occupant:
    """Work that is not spot work. That is never in the way, since it yields whenever somebody comes."""

    id: str
    person: str
    group: str
    place: Place
    gpu_memory_milli: int
    gpu_cores_milli: int
    cpu_millis: int
    memory_mib: int
    since: datetime  # When it last got its cards.
    ends_by: datetime | None = None  # None if nothing bounds it.
    is_parked: bool = False
    can_park: bool = False
    told: "Leave | None" = None
    host_since: datetime | None = None  # When it last took more of its host, as it does in order to be parked.

    @cached_property
    def room(self) -> Room:
        share = (0, 0) if self.is_parked else (self.gpu_memory_milli, self.gpu_cores_milli)
        return +_room(self.place, *share, self.cpu_millis, self.memory_mib)

    @property
    def gpu_milli(self) -> int:
        return 0 if self.is_parked else len(self.place.card_ids) * max(self.gpu_memory_milli, self.gpu_cores_milli)

    @property
    def is_likely_to_park(self) -> bool:
        """Work on several cards mostly has them in one process, or shares memory between them, and is refused."""
        return self.can_park and len(self.place.card_ids) == 1

    def lasts_past(self, moment: datetime) -> bool:
        return self.ends_by is None or self.ends_by > moment

    def after(self, leave: "Leave | None", moment: datetime) -> "Occupant | None":
        """What is left of it at that moment, if it leaves as it is asked."""
        if not self.lasts_past(moment):
            return None
        if leave is None or leave.by > moment:
            return self
        return replace(self, is_parked=True) if self.can_park and not leave.must_stop else None


class Leave(NamedTuple):
    by: datetime
    must_stop: bool = False  # Parking would not do, since its CPUs or its memory are needed.


@dataclass
class Uptake:
    """How much of one booking its own people use."""

    unused: Room
    by_occupant: dict[str, Room]
    milli_by_person: Counter[str]


def uptake(booked: Booked, occupants: Iterable[Occupant], covered: dict[str, Room] | None = None) -> Uptake:
    """The oldest work counts first. `covered` is what other bookings have accounted for already."""
    found = Uptake(booked.room.copy(), {}, Counter())
    theirs = (each for each in occupants if booked.serves(each.person, each.group))
    for occupant in sorted(theirs, key=lambda each: (each.since, each.id)):
        is_on_its_cards = any((SLOTS, card_id) in booked.room for card_id in occupant.place.card_ids)
        milli = found.milli_by_person[occupant.person] + occupant.gpu_milli
        if is_on_its_cards and booked.has_seat_for(occupant.person, milli):
            part = (occupant.room - (covered or {}).get(occupant.id, Room())) & found.unused
            found.unused -= part
            found.by_occupant[occupant.id], found.milli_by_person[occupant.person] = part, milli
    return found


def uptakes(bookings: Iterable[Booked], occupants: Sequence[Occupant]) -> tuple[dict[str, Uptake], dict[str, Room]]:
    """By booking, and what they cover of each occupant. Work never counts towards two bookings at once."""
    found: dict[str, Uptake] = {}
    covered: dict[str, Room] = {}
    for booked in sorted(bookings, key=lambda each: (each.starts_at, each.id)):
        found[booked.id] = uptake(booked, occupants, covered)
        for occupant_id, part in found[booked.id].by_occupant.items():
            covered[occupant_id] = covered.get(occupant_id, Room()) + part
    return found, covered


@dataclass(frozen=True)
class _Crowd:
    """The work on one machine as a booking begins, and what bookings leave over for it."""

    present: Sequence[Occupant]
    needs: dict[str, Room]
    spare: Room
    at_an_end: set[str]  # Those whose own booking is over by then.

    def leaving(self, told: dict[str, bool], *, parks_first: bool) -> dict[str, bool]:
        """Whether each of those that do not fit must stop. `told` is the same, as they know it already."""
        spare = self.spare
        leaving: dict[str, bool] = {}

        def turn(occupant: Occupant, *, must_stop: bool) -> tuple[int, bool, int, datetime, str]:
            stops = occupant.id in told and (told[occupant.id] or not occupant.can_park)
            going = stops + (occupant.id in told and not must_stop)
            ease = occupant.can_park + occupant.is_likely_to_park if parks_first and not must_stop else 0
            since = occupant.host_since if must_stop and occupant.host_since else occupant.since
            return going, occupant.id in self.at_an_end, ease, since, occupant.id

        for kinds, must_stop in ((FREED_BY_PARKING, False), (KEPT_WHEN_PARKED, True)):
            staying = (each for each in self.present if each.id not in leaving or each.can_park)
            for occupant in sorted(staying, key=partial(turn, must_stop=must_stop)):
                needs = Room({key: amount for key, amount in self.needs[occupant.id].items() if key[0] in kinds})
                if not needs - spare:
                    spare = spare - needs
                elif occupant.can_park or occupant.is_parked:
                    leaving[occupant.id] = must_stop
                else:  # It is stopped either way, so it is not told anew.
                    leaving[occupant.id] = told.get(occupant.id, must_stop)
        return leaving


class Schedule:
    """The bookings that have not ended, and what runs now. `machines` show only what others' pods use."""

    def __init__(
        self, machines: Iterable[Machine], bookings: Iterable[Booked], occupants: Iterable[Occupant], now: datetime
    ) -> None:
        self.machines, self.now = {machine.id: machine for machine in machines}, now
        self.bookings: list[Booked] = []
        self._on_now: list[Booked] = []
        self._bookings_on: dict[str, list[Booked]] = {}
        self._occupants_on: dict[str, list[Occupant]] = {}
        self._capacities: dict[str, Room] = {}
        for occupant in occupants:
            self.occupy(occupant)
        for booked in bookings:
            self.add(booked)

    def occupy(self, occupant: Occupant) -> None:
        self._occupants_on.setdefault(occupant.place.machine_id, []).append(occupant)

    def add(self, booked: Booked) -> None:
        self.bookings.append(booked)
        if booked.is_on_at(self.now):
            self._on_now.append(booked)
        for machine_id in booked.rooms:
            self._bookings_on.setdefault(machine_id, []).append(booked)

    def remove(self, booked: Booked) -> None:
        self.bookings.remove(booked)
        if booked.is_on_at(self.now):
            self._on_now.remove(booked)
        for machine_id in booked.rooms:
            self._bookings_on[machine_id].remove(booked)

    def bookings_on(self, machine_id: str) -> list[Booked]:
        return self._bookings_on.get(machine_id, [])

    def occupants_on(self, machine_id: str) -> list[Occupant]:
        return self._occupants_on.get(machine_id, [])

    def capacity_of(self, machine_id: str) -> Room:
        if machine_id not in self._capacities:
            self._capacities[machine_id] = capacity_of(self.machines[machine_id])
        return self._capacities[machine_id]

    def peak_on(self, machine_id: str, starts_at: datetime, ends_at: datetime) -> Room:
        """The most that is booked at once, of each thing, in that time."""
        during = [booked for booked in self.bookings_on(machine_id) if booked.overlaps(starts_at, ends_at)]
        peak = Room()
        for _, on in _as_each_begins(during, starts_at):
            peak |= total(booked.rooms[machine_id] for booked in on)
        return peak

    def booked_until(self, occupant: Occupant) -> datetime | None:
        """The end of the booking that it runs in. It has known all along that others may come then."""
        ends = (each.ends_at for each in self._on_now if uptake(each, [occupant]).by_occupant)
        return max(ends, default=None)

    def in_the_way(self, machine_id: str, *, parks_first: bool = False) -> dict[str, Leave]:
        """Who has to leave this machine's bookings their room, and when first.

        Whoever was told already goes first, and then the newest. So work that fitted is never put in the way by work
        that came later. `parks_first` is for when it is a booking that has come: the work that loses nothing goes.
        """
        leaving: dict[str, Leave] = {}
        occupants, seen = self.occupants_on(machine_id), set()
        for moment, on in _as_each_begins(self.bookings_on(machine_id), self.now):
            # Later weeks of the same bookings need nobody else to leave.
            if (
                kinds := tuple((each.owner, each.group, each.is_shared, each.seat, each.places) for each in on)
            ) in seen:
                continue
            seen.add(kinds)
            if not (present := [left for each in occupants if (left := each.after(leaving.get(each.id), moment))]):
                break
            leaving = self._leaving_at(moment, machine_id, on, present, parks_first=parks_first) | leaving
        return leaving

    def _leaving_at(
        self, moment: datetime, machine_id: str, on: list[Booked], present: list[Occupant], *, parks_first: bool
    ) -> dict[str, Leave]:
        booked = total(each.rooms[machine_id] for each in on)
        _, covered = uptakes(on, [*present, *self._classmates_beyond(machine_id, on, moment)])
        beyond = {each.id: each.room - covered.get(each.id, Room()) for each in present}
        needs = {pk: Room({key: n for key, n in room.items() if key in booked}) for pk, room in beyond.items()}
        at_an_end = {each.id for each in present if (until := self.booked_until(each)) and until <= moment}
        crowd = _Crowd(present, needs, self.capacity_of(machine_id) - booked, at_an_end)
        latest = max(moment, self.now + _TOLD_LATE)
        told = {each.id: each.told.must_stop for each in present if each.told and each.told.by <= latest}
        # One that is stopped for its host leaves its cards too, and so may spare another.
        for _ in range(len(present) + 1):
            if (leaving := crowd.leaving(told, parks_first=parks_first)) == told:
                break
            told, parks_first = leaving, False
        return {pk: Leave(moment, must_stop) for pk, must_stop in told.items()}

    def _classmates_beyond(self, machine_id: str, on: list[Booked], moment: datetime) -> list[Occupant]:
        """Whoever has a seat of a class on another of its machines has none here."""
        beyond = {pk for booked in on if booked.is_for_a_class for pk in booked.rooms} - {machine_id}
        return [each for pk in beyond for each in self.occupants_on(pk) if each.lasts_past(moment)]


class CardTime(NamedTuple):
    """Half a card for two hours is one hour."""

    used: timedelta
    unused: timedelta


def card_time(
    booked: Booked, beside: Iterable[Booked], stays: Sequence[Occupant], start: datetime, end: datetime
) -> CardTime:
    """How a booking was used in that time. A stay lasts from `since` to `ends_by`.

    What others' work had not left yet could not be used, so it counts as neither.
    """
    used = unused = timedelta()
    changes = {moment for stay in stays for moment in (stay.since, stay.ends_by) if moment and start < moment < end}
    others = [each for each in beside if each.id != booked.id]
    for begin, finish in pairwise(sorted({start, *changes, end})):
        present = [stay for stay in stays if stay.since <= begin and stay.lasts_past(begin)]
        found, _ = uptakes([booked, *(each for each in others if each.is_on_at(begin))], present)
        left, taken = found[booked.id].unused, total(stay.room for stay in present)
        for card_id in card_ids_of(booked.room):
            # As a session pays for the larger of its two shares, no time is paid for twice.
            in_use = share_of(booked.room - left, card_id)
            idle = share_of(booked.room, card_id) - in_use
            used += (finish - begin) * in_use / WHOLE_CARD
            unused += (finish - begin) * max(0, min(idle, WHOLE_CARD - share_of(taken, card_id))) / WHOLE_CARD
    return CardTime(used, unused)


def capacity_of(machine: Machine) -> Room:
    room = Room()
    room[CPU, machine.id] = machine.cpu_millis - machine.used_cpu_millis
    room[HOST_MEMORY, machine.id] = machine.memory_mib - machine.used_memory_mib
    for card in machine.cards:
        room[GPU_MEMORY, card.id] = WHOLE_CARD - card.used_memory_milli
        room[GPU_CORES, card.id] = WHOLE_CARD - card.used_cores_milli
        room[SLOTS, card.id] = card.slots - card.used_slots
    return +room


def share_of(room: Room, card_id: str) -> int:
    """As a share is paid for."""
    return max(room[GPU_MEMORY, card_id], room[GPU_CORES, card_id])


def card_ids_of(room: Room) -> list[str]:
    return sorted({card_id for kind, card_id in room if kind in FREED_BY_PARKING})


def total(rooms: Iterable[Room]) -> Room:
    summed = Room()
    for room in rooms:
        summed.update(room)
    return summed


def _as_each_begins(bookings: Iterable[Booked], since: datetime) -> Iterator[tuple[datetime, list[Booked]]]:
    """Each moment at which more is booked than before, with the bookings that are on then."""
    on: list[Booked] = []
    in_order = sorted(bookings, key=lambda each: (each.starts_at, each.id))
    for moment, beginning in groupby(in_order, key=lambda each: max(each.starts_at, since)):
        on = [each for each in (*on, *beginning) if each.ends_at > moment]
        yield moment, on


def _room(place: Place, memory_milli: int, cores_milli: int, cpu_millis: int, memory_mib: int) -> Room:
    room = Room({(CPU, place.machine_id): cpu_millis, (HOST_MEMORY, place.machine_id): memory_mib})
    for card_id in place.card_ids:
        room.update({(GPU_MEMORY, card_id): memory_milli, (GPU_CORES, card_id): cores_milli, (SLOTS, card_id): 1})
    return room
