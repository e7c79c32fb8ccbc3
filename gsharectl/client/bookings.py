from collections.abc import Sequence
from datetime import date, datetime
from typing import Any, TypedDict, cast

from gsharectl.client import lookup, orders
from gsharectl.client.lookup import Ref
from gsharectl.client.subject import Subject, given
from gsharectl.errors import Exit, Failure

Time = datetime | str


class Booking(TypedDict):
    id: str
    name: str
    state: str
    reason: str
    owner: str
    group: str
    for_group: bool
    gpu: dict[str, Any]
    seats: int
    seats_lost: int
    starts_at: str
    ends_at: str
    time_zone: str
    series: str | None
    free_cancellation_until: str
    used_gpu_hours: float
    unused_gpu_hours: float
    held: str | None
    cost: str


class Calendar(TypedDict):
    time_zone: str
    results: list[dict[str, Any]]


class Bookings(Subject[Booking]):
    path, prefix, noun = "/bookings", "bkg", "booking"

    def create(
        self,
        starts_at: Time,
        ends_at: Time,
        *,
        gpu: float | str,
        model: str | None = None,
        name: str | None = None,
        group: str | None = None,
        only_me: bool = False,
        seats: int | None = None,
        preset: Ref | None = None,
        cluster: str | None = None,
        session: Ref | None = None,
        weeks: int | None = None,
        skip: Sequence[date | str] = (),
    ) -> Booking:
        """Book cards for yourself, or for a `group`. A time without a zone is the organization's. It gives week one."""
        size = orders.size({"gpu": gpu, "model": model, "preset": preset})
        if not size.get("gpu"):
            raise Failure(Exit.USAGE, "Say how much to book, such as --gpu 1 or --gpu 1/4.")
        body = given(starts_at=_text(starts_at), ends_at=_text(ends_at), name=name, seats=seats, weeks=weeks)
        body |= given(group=group and lookup.group_id(self._api, group), only_me=only_me, cluster=cluster)
        body |= given(session=session and lookup.id_or_name(session), skip=[_text(day) for day in skip])
        return self._create(body | size)

    def cancel(self, booking: Ref, *, following: bool = False) -> Booking:
        """Give its cards back. A name means the next of that name, and `following` adds the later weeks."""
        return self._act(booking, "cancel", {"following": following})

    def calendar(
        self, *, starts_at: Time | None = None, days: int = 7, model: str | None = None, group: str | None = None
    ) -> Calendar:
        """Say how much of each GPU model can be booked, and when."""
        query = given(starts_at=starts_at and _text(starts_at), days=days, offering=model)
        query |= given(group=group and lookup.group_id(self._api, group))
        return cast(Calendar, self._api.get(f"{self.path}/calendar", **query))

    def new_feed(self) -> str:
        """Make the secret address of your iCalendar feed. The one before stops working."""
        return str(self._api.post(f"{self.path}/feed")["url"])

    def end_feed(self) -> None:
        """Turn your feed off."""
        self._api.delete(f"{self.path}/feed")

    def list(self, *, ended: bool = False) -> list[Booking]:
        """List your own, your groups' and those that you manage, the soonest first."""
        rows = self._rows() if ended else self._rows(upcoming="true")
        return sorted(rows, key=lambda row: datetime.fromisoformat(row["starts_at"]))

    def _called(self, name: str) -> Booking:
        """Only one's own, so that a lead's slip cancels nobody else's. Of a series, the next week."""
        next_weeks: dict[str, Booking] = {}
        for row in self.list():
            if row["owner"] == self._api.me["id"]:
                next_weeks.setdefault(row["series"] or row["id"], row)
        return lookup.among("upcoming booking of yours", name, next_weeks.values())


def _text(moment: date | str) -> str:
    return moment if isinstance(moment, str) else moment.isoformat()
