"""Times are shown on the organization's clock, as they are typed."""

import re
from argparse import Namespace
from datetime import datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from gsharectl import output
from gsharectl.client.bookings import Booking
from gsharectl.commands.common import signed_in


def create(args: Namespace) -> None:
    bookings = signed_in().bookings
    ends_at = args.ends_at
    if re.fullmatch(r"\d\d:\d\d", ends_at):  # On the day of its start, and with the same offset.
        ends_at = re.sub(r"(?<=[T ])[\d:.]+", ends_at, args.starts_at, count=1)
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
    row = signed_in().bookings.cancel(args.booking, following=args.following)
    later = ", and its later weeks" if args.following and row["series"] else ""
    output.result(
        args, row, f"Cancelled {row['name']} for {_slot(row)}{later}. It cost {output.money(row['cost'])} credits."
    )


def feed(args: Namespace) -> None:
    bookings = signed_in().bookings
    if args.off:
        bookings.end_feed()
        output.result(args, {"url": None}, "Your feed is off.")
    else:
        output.result(args, {"url": (url := bookings.new_feed())}, url)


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
