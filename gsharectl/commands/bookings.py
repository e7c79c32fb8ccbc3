"""Times are shown on the organization's clock, as they are typed."""

import re
from argparse import Namespace
from datetime import datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from gsharectl import output
from gsharectl.client.bookings import Booking
from gsharectl.commands.common import signed_in
from gsharectl.errors import Exit, Failure

_TIME_ALONE = re.compile(r"\d\d?:\d\d")


def create(args: Namespace) -> None:
    bookings = signed_in().bookings
    ends_at = _end(args.starts_at, args.ends_at)
    keys = "gpu", "model", "name", "group", "only_me", "seats", "preset", "cluster", "session", "weeks"
    first = bookings.create(args.starts_at, ends_at, skip=args.skip or (), **{key: getattr(args, key) for key in keys})
    weeks = [row for row in bookings.list() if row["series"] == first["id"]] if first["series"] else [first]
    later = f", and {len(weeks) - 1} more until {_clock(weeks[-1]['ends_at'], first['time_zone'])}" * (len(weeks) > 1)
    held = output.money(str(sum(float(row["held"] or 0) for row in weeks)))
    output.result(args, first, f"Booked {_size(first)} for {_slot(first)}{later}. That holds {held} credits.")


def list_(args: Namespace) -> None:
    def cells(row: Booking) -> list[object]:
        state = f"{row['state']} (lost cards)" if row["seats_lost"] else row["state"]
        return [row["name"], _slot(row), _size(row), "group" if row["for_group"] else "owner", state, row["id"]]

    rows = signed_in().bookings.list(ended=args.all)
    output.table(args, rows, map(cells, rows), "NAME WHEN WHAT FOR STATE ID")


def free(args: Namespace) -> None:
    found = signed_in().bookings.calendar(starts_at=args.starts_at, days=args.days, model=args.model, group=args.group)
    rows = [
        [model["gpu_model"], *(_clock(each[key], found["time_zone"]) for key in ("starts_at", "ends_at"))]
        + [f"{float(each[key]):g}" for key in ("free", "whole_cards_free", "booked")]
        for model in found["results"]
        for each in model["times"]
    ]
    output.table(args, found, rows, "MODEL FROM TO FREE WHOLE BOOKED")


def cancel(args: Namespace) -> None:
    bookings = signed_in().bookings
    row = bookings.cancel(args.booking, following=args.following)
    later = ", and its later weeks" if args.following and row["series"] else ""
    output.result(
        args, row, f"Cancelled {row['name']} for {_slot(row)}{later}. It cost {output.money(row['cost'])} credits."
    )
    if row["series"] and not (args.following or args.json):
        weeks = (each for each in bookings.list() if each["series"] == row["series"])
        start = datetime.fromisoformat(row["starts_at"])
        if following := next((each for each in weeks if datetime.fromisoformat(each["starts_at"]) > start), None):
            command = f"gsharectl bookings cancel {following['id']} --following"
            output.remark(f"Its later weeks are still booked. `{command}` cancels them.")


def feed(args: Namespace) -> None:
    bookings = signed_in().bookings
    if args.off:
        bookings.end_feed()
        output.result(args, {"url": None}, "Your feed is off.")
    else:
        output.result(args, {"url": (url := bookings.new_feed())}, url)


def _end(starts_at: str, ends_at: str) -> str:
    """A time alone is on the day of the start, and has the same offset."""
    if not _TIME_ALONE.fullmatch(ends_at):
        return ends_at
    if not (start := re.fullmatch(r"(.+[T ])(\d\d?:\d\d)[\d:.]*(.*)", starts_at)):
        raise Failure(Exit.USAGE, "--from needs a day and a time, as in 2030-03-12T10:00.")
    day, clock, offset = start.groups()
    # Not taken for the next day, since 2:00 may as well be a slip for 14:00.
    if (ends_at := ends_at.zfill(5)) <= clock.zfill(5):
        raise Failure(
            Exit.USAGE, f"--to {ends_at} is not after {clock}. To end on a later day, give --to that day too."
        )
    return f"{day}{ends_at}{offset}"


def _size(row: Booking) -> str:
    gpu = row["gpu"]
    amount = f"{gpu['count']} ×" if gpu["share"] == 1 else f"{gpu['share']:g} of one"
    return f"{row['seats']} seats of " * (row["seats"] > 1) + f"{amount} {gpu['gpu_model']}"


def _slot(row: Booking) -> str:
    return " to ".join(_clock(stamp, row["time_zone"]) for stamp in (row["starts_at"], row["ends_at"]))


def _clock(stamp: str, zone_name: str) -> str:
    try:
        zone = ZoneInfo(zone_name)
    except ZoneInfoNotFoundError:  # This computer's own will do, since it is named.
        zone = None
    return datetime.fromisoformat(stamp).astimezone(zone).strftime("%Y-%m-%d %H:%M %Z")
