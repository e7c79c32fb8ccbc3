"""What bookings keep from placement, and whom they serve."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Self

from django.db.models import Q
from django.utils import timezone

from apps.scheduling.bookings import (
    CPU,
    GPU_CORES,
    GPU_MEMORY,
    HOST_MEMORY,
    Booked,
    Occupant,
    Room,
    Schedule,
    Uptake,
    card_ids_of,
    uptakes,
)
from apps.scheduling.decisions import Place
from apps.scheduling.loans import Claim, Right
from apps.scheduling.snapshot import WHOLE_CARD
from apps.sessions.bookings import hardware, homes, occupants
from apps.sessions.bookings.models import OPENS_AHEAD, Booking
from apps.sessions.models import Session

AVOIDED_AHEAD = timedelta(days=1)  # Further ahead, most work has ended by then, and packing well matters more.
CHANGEOVER = timedelta(minutes=5)  # Work that started later than this before the next booking would hold it up.


@dataclass
class BookedRoom:
    claims: list[Claim] = field(default_factory=list)
    classes: list[Booking] = field(default_factory=list)  # The next week of each, however far off.
    _serving: list[tuple[Booked, Uptake]] = field(default_factory=list)

    @classmethod
    def load(cls) -> Self:
        """One query, and two more while a booking is open."""
        now, found = timezone.now(), cls()
        wanted = Q(starts_at__lte=now + AVOIDED_AHEAD) | Q(pk__in=homes.next_classes().values("pk"))
        rows = list(Booking.objects.upcoming().filter(wanted).select_related("offering").order_by("starts_at", "pk"))
        found.classes = [booking for booking in rows if booking.is_shared and booking.seats > 1]
        bookings = [booking.booked for booking in rows if booking.starts_at <= now + AVOIDED_AHEAD]
        opened = [booked for booked in bookings if booked.starts_at <= now + OPENS_AHEAD]
        node_ids = {node_id for booked in opened for node_id in booked.rooms}
        taken, _ = uptakes(opened, list(occupants.on(node_ids).values()) if opened else [])
        earlier = Room()
        for booked in opened:
            # Where one booking follows another on a card, the second gets that part only once the first is over.
            inherited = Room({key: n + booked.room[key] - WHOLE_CARD for key, n in _shares(earlier).items()})
            found.claims += _claims(booked, taken[booked.id].unused - +inherited, Right.BOOKED, booked.ends_at)
            earlier.update(booked.room)
            if not _is_handing_over(booked, opened, now):
                found._serving.append((booked, taken[booked.id]))
        # Slots that follow each other on a card do not add up.
        avoided = Room()
        for booked in bookings[len(opened) :]:
            found.claims += _claims(booked, _shares(booked.room) - avoided, Right.BOOKED_LATER, booked.starts_at)
            avoided |= booked.room
        return found

    def open_to(self, session: Session) -> frozenset[str]:
        """The ids of the bookings in which it may take a seat now. Spot work takes none: it only borrows."""
        if session.spot or not session.gpu_count:
            return frozenset()
        person = session.owner_id
        return frozenset(
            booked.id
            for booked, taken in self._serving
            if booked.serves(person, session.group_id)
            if booked.has_seat_for(person, taken.milli_by_person[person] + session.gpu_milli)
        )


def needed_at(session: Session, place: Place) -> datetime | None:
    """When a booking would first need the room that this session would have there."""
    now, node_ids = timezone.now(), [place.machine_id]
    upcoming = Booking.objects.upcoming().perhaps_on(node_ids).select_related("offering")
    if session.spot or not (bookings := [each.booked for each in upcoming]):
        return None
    size = session.gpu_memory_milli, session.gpu_cores_milli, session.preset.cpu_millis, session.preset.memory_mib
    newcomer = Occupant(session.pk, session.owner_id, session.group_id, place, *size, now + timedelta(seconds=1))
    present = occupants.around(node_ids, bookings).values()
    known = Schedule(hardware.machines(node_ids), bookings, [*present, newcomer], now)
    leave = known.in_the_way(place.machine_id).get(session.pk)
    return leave.by if leave else None


def _claims(booked: Booked, room: Room, kind: Right, until: datetime) -> Iterator[Claim]:
    for machine_id, whole in booked.rooms.items():
        card_ids = [pk for pk in card_ids_of(whole) if room[GPU_MEMORY, pk] or room[GPU_CORES, pk]]
        for card_id in card_ids:
            host = room[CPU, machine_id] // len(card_ids), room[HOST_MEMORY, machine_id] // len(card_ids)
            share = room[GPU_MEMORY, card_id], room[GPU_CORES, card_id]
            yield Claim(booked.id, kind, machine_id, card_id, *share, *host, until, booked.starts_at)


def _shares(room: Room) -> Room:
    return Room({key: amount for key, amount in room.items() if key[0] in (GPU_MEMORY, GPU_CORES)})


def _is_handing_over(booked: Booked, opened: list[Booked], now: datetime) -> bool:
    following = (each for each in opened if booked.ends_at <= each.starts_at <= now + CHANGEOVER)
    return any(_shares(booked.room) & each.room for each in following)
