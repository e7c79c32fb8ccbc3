"""Reading a pod's log a piece at a time. The cursor is the kubelet's timestamp of the last line taken."""

import re
from datetime import UTC, datetime

from apps.runtimes.jobs import GAP, Output
from apps.runtimes.kubernetes.supervisor import LINE_GOES_ON, OUTPUT_ENDS

_STAMP = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[+-]\d\d:\d\d)")  # In the node's own zone.
_WHOLE_SECONDS = len("2030-01-01T00:00:00")

# A kubelet sends a log slowly, and an answer that does not come in time would never get any shorter.
MOST_LINES = 50_000
MOST_BYTES = 8 * 2**20
_SKIP = "+"  # After a cursor: there was too much, so go on near the end.
_LINES_THAT_FIT = 256  # A node stores a long line as several, of 16 KiB each.


def query(cursor: str) -> dict[str, str]:
    after, skips, _ = cursor.partition(_SKIP)
    bounds = {"tailLines": str(_LINES_THAT_FIT if skips else MOST_LINES), "limitBytes": str(MOST_BYTES)}
    # The API takes whole seconds, so the answer can repeat lines.
    return {"timestamps": "true", **bounds, **({"sinceTime": f"{after[:_WHOLE_SECONDS]}Z"} if after else {})}


def parse(log: bytes, cursor: str, *, is_final: bool) -> Output:
    """A line without its end is left for the next time, when it will have the same timestamp, unless `is_final`."""
    after, skips, _ = cursor.partition(_SKIP)
    is_cut = len(log) >= MOST_BYTES and not skips
    *whole, unfinished = log.decode(errors="replace").split("\n")
    taken, last, overlaps = [], after, False
    for line in [*(f"{line}\n" for line in whole), *([unfinished] if is_final and not is_cut else [])]:
        stamp, _, text = line.partition(" ")
        if (moment := _moment(stamp)) > after:
            taken.append(text)
            last = max(last, moment)
        elif moment:  # In place of a log that has gone, the kubelet sends a complaint with no timestamp.
            overlaps = True
    # The last line that was taken comes again, unless it is beyond the bounds or the kubelet has begun a new file.
    if taken and not overlaps and (cursor or len(taken) >= MOST_LINES):
        taken.insert(0, GAP)
    elif is_final and (log or cursor) and not (taken or overlaps):
        taken.append(GAP)
    goes_on, ends = LINE_GOES_ON.decode(), OUTPUT_ENDS.decode()
    is_last = not is_cut and (is_final or (bool(taken) and taken[-1].endswith(ends)))
    text = "".join(line.removesuffix(goes_on).removesuffix(ends) for line in taken)
    return Output(text, last + _SKIP * is_cut, has_more=is_cut, is_last=is_last)


def _moment(stamp: str) -> str:
    """In UTC and to the nanosecond, so that later sorts higher. Empty if it is no timestamp."""
    if not (found := _STAMP.fullmatch(stamp)):
        return ""
    seconds, fraction, zone = found.groups("")
    in_utc = seconds if zone == "Z" else f"{datetime.fromisoformat(seconds + zone).astimezone(UTC):%Y-%m-%dT%H:%M:%S}"
    return f"{in_utc}.{fraction:0<9}Z"
