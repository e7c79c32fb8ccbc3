"""Slots on the organization's clock. They are kept in UTC, since Python subtracts times of one zone by the clock."""

from collections.abc import Collection
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import NamedTuple

from dateutil import rrule, tz
from django.core.exceptions import ValidationError

from apps.sessions.bookings.limits import MAX_BOOKING_DAYS, MIN_BOOKING_MINUTES

_JUST_NOW = timedelta(minutes=5)  # A start that is no older than this means now.
_YEARS = range(2000, 3000)  # Keeps all arithmetic on dates in range.


class Slot(NamedTuple):
    starts_at: datetime
    ends_at: datetime


def in_utc(moment: datetime, zone: tzinfo, field: str) -> datetime:
    """One without an offset is on the zone's clock."""
    if moment.year not in _YEARS:
        raise ValidationError({field: f"The year {moment.year} is too far off."})
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=zone)
        if not tz.datetime_exists(moment):
            raise ValidationError({field: f"Clocks in {zone} skip {moment:%H:%M} on that day. Choose another time."})
    return moment.astimezone(UTC).replace(microsecond=0)


def first_slot(starts_at: datetime, ends_at: datetime, zone: tzinfo, now: datetime) -> Slot:
    slot = Slot(in_utc(starts_at, zone, "starts_at"), in_utc(ends_at, zone, "ends_at"))
    if slot.starts_at < now - _JUST_NOW:
        raise ValidationError({"starts_at": f"That is in the past. It is {format_time(now, zone)} now."})
    if not timedelta(minutes=MIN_BOOKING_MINUTES) <= slot.ends_at - slot.starts_at <= timedelta(days=MAX_BOOKING_DAYS):
        message = f"A booking ends from {MIN_BOOKING_MINUTES} minutes to {MAX_BOOKING_DAYS} days after it starts."
        raise ValidationError({"ends_at": message})
    return slot


def weekly(first: Slot, weeks: int, skip: Collection[date], zone: tzinfo) -> list[Slot]:
    """The same times on the clock in each week, whatever summer time does, but for those that start on these days."""
    if weeks > 1 and first.ends_at - first.starts_at > timedelta(weeks=1):
        raise ValidationError({"weeks": "A booking that is longer than a week cannot repeat weekly."})
    starts, ends = (rrule.rrule(rrule.WEEKLY, moment.astimezone(zone), count=weeks) for moment in first)
    slots = [first]
    for start, end in list(zip(starts, ends, strict=True))[1:]:
        start, end = start.astimezone(UTC), end.astimezone(UTC)
        # A start in the hour that clocks skip lands after that hour, perhaps beyond its end.
        slots.append(Slot(start, end if start < end else start + (first.ends_at - first.starts_at)))
    by_day = {slot.starts_at.astimezone(zone).date(): slot for slot in slots}
    if strays := sorted(set(skip) - by_day.keys()):
        raise ValidationError({"skip": f"None of its weeks starts on {strays[0]}."})
    if not (kept := [slot for day, slot in by_day.items() if day not in skip]):
        raise ValidationError({"skip": "That leaves no week to book."})
    return kept


def week_of(moment: datetime, zone: tzinfo) -> Slot:
    """From Monday to Monday."""
    day = moment.astimezone(zone).date()
    monday = day - timedelta(days=day.weekday())
    return Slot(midnight(monday, zone), midnight(monday + timedelta(weeks=1), zone))


def midnight(day: date, zone: tzinfo) -> datetime:
    return datetime(day.year, day.month, day.day, tzinfo=zone).astimezone(UTC)


def format_day(moment: datetime, zone: tzinfo) -> str:
    local = moment.astimezone(zone)
    return f"{local:%a} {local.day} {local:%b %Y}"


def format_time(moment: datetime, zone: tzinfo) -> str:
    return f"{format_day(moment, zone)}, {moment.astimezone(zone):%H:%M %Z}"


def format_slot(starts_at: datetime, ends_at: datetime, zone: tzinfo) -> str:
    start, end = starts_at.astimezone(zone), ends_at.astimezone(zone)
    if start.date() == end.date() and start.utcoffset() == end.utcoffset():
        return f"{format_day(start, zone)}, {start:%H:%M} to {end:%H:%M %Z}"
    return f"{format_time(start, zone)} to {format_time(end, zone)}"
