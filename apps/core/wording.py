from datetime import datetime, time, timedelta, tzinfo

from django.utils import timezone

END_OF_DAY = time(23, 59, 59)


def counted(number: int | str, noun: str) -> str:
    return f"{number} {noun}" if str(number) == "1" else f"{number} {noun}s"


def listed(names: list[str], most: int = 10) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def format_duration(duration: timedelta) -> str:
    minutes, seconds = divmod(int(duration.total_seconds()), 60)
    hours, minutes = divmod(minutes, 60)
    parts = [f"{amount} {unit}" for amount, unit in [(hours, "h"), (minutes, "min"), (seconds, "s")] if amount]
    return " ".join(parts) or "0 s"


def format_age(age: timedelta) -> str:
    """In its largest unit, rounded down."""
    seconds = max(int(age.total_seconds()), 0)
    for unit, length, least in [("days", 86_400, 2), ("h", 3600, 2), ("min", 60, 1)]:
        if seconds >= least * length:
            return f"{seconds // length} {unit}"
    return f"{seconds} s"


def format_moment(moment: datetime, zone: tzinfo | None = None) -> str:
    """A page is in its reader's zone already. A text that is stored or sent needs the `zone` of whom it is for."""
    local = timezone.localtime(moment, zone)
    return f"{local.day} {local:%b %Y, %H:%M:%S %Z}"


def format_last_day(end: datetime, zone: tzinfo) -> str:
    """`zone` is where the day was chosen, since elsewhere it ends on another date. Any other end keeps its time."""
    local = timezone.localtime(end, zone)
    return f"{local.day} {local:%b %Y}" if local.time() >= END_OF_DAY else format_moment(end, zone)
