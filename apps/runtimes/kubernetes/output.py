"""Reading a pod's log a piece at a time. The cursor is the kubelet's timestamp of the last line taken."""

import re
from datetime import UTC, datetime

from apps.runtimes.jobs import Output

_STAMP = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[+-]\d\d:\d\d)")  # In the node's own zone.
_WHOLE_SECONDS = len("2030-01-01T00:00:00")


def query(cursor: str) -> dict[str, str]:
    # The API takes whole seconds, so the answer can repeat lines.
    return {"timestamps": "true", **({"sinceTime": f"{cursor[:_WHOLE_SECONDS]}Z"} if cursor else {})}


def parse(log: bytes, cursor: str, *, is_final: bool) -> Output:
    """A line without its end is left for the next time, when it will have the same timestamp, unless `is_final`."""
    *lines, unfinished = log.decode(errors="replace").split("\n")
    taken, last = [], cursor
    for line in [*(f"{line}\n" for line in lines), *([unfinished] if is_final else [])]:
        stamp, _, text = line.partition(" ")
        # In place of a log that has gone, the kubelet sends a complaint with no timestamp.
        if (moment := _moment(stamp)) > cursor:
            taken.append(text)
            last = max(last, moment)
    return Output("".join(taken), last)


def _moment(stamp: str) -> str:
    """In UTC and to the nanosecond, so that later sorts higher. Empty if it is no timestamp."""
    if not (found := _STAMP.fullmatch(stamp)):
        return ""
    seconds, fraction, zone = found.groups("")
    in_utc = seconds if zone == "Z" else f"{datetime.fromisoformat(seconds + zone).astimezone(UTC):%Y-%m-%dT%H:%M:%S}"
    return f"{in_utc}.{fraction:0<9}Z"
