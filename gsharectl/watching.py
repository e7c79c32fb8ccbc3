"""Waiting for sessions and jobs, and following their output. Nothing here changes anything."""

from argparse import Namespace
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from gsharectl import lookup, output
from gsharectl.api import ANSWER_SECONDS, READ_RETRY_SECONDS, Api, Deadline, Outage, Row
from gsharectl.errors import Exit, Failure

OUTAGE_SECONDS = 300
HELD_SECONDS = 3  # Short, since a new reason is only heard of afterwards.
UNFINISHED = ("queued", "running")


def is_asked_for(args: Namespace) -> bool:
    return bool(args.wait or args.timeout)


def describe(row: Row) -> str:
    return f"{row['name']} is {row['state']}." + (f" {row['reason']}" if row["reason"] else "")


def describe_job(job: Row) -> str:
    verb = "is " if job["state"] in UNFINISHED else "was " if job["state"] in ("cancelled", "interrupted") else ""
    reason = job["reason"] or (f"Its exit code was {job['exit_code']}." if job["exit_code"] else "")
    return f"{job['id']} {verb}{job['state']}. {reason}".rstrip()


@contextmanager
def detaching(hint: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        raise Failure(Exit.INTERRUPTED, f"Detached; nothing was cancelled. {hint}", "detached") from None


class Watcher:
    def __init__(self, api: Api, args: Namespace, *, is_patient: bool = True) -> None:
        self._api = api
        self._args = args
        self._deadline = Deadline(args.timeout)
        self._outage_seconds = OUTAGE_SECONDS if is_patient else READ_RETRY_SECONDS
        self._last_said = ""

    def outlast(self, row: Row, states: Collection[str], *, at_once: bool = False) -> Row:
        """The session or job once it is in none of these states. `at_once` is for a row that is already old."""
        path, tell = ("/jobs", describe_job) if lookup.is_job(row) else ("/sessions", describe)
        if at_once and row["state"] in states:
            row = self._get(f"{path}/{row['id']}")
        while row["state"] in states:
            self._say(tell(row))
            row = self._next_look(f"{path}/{row['id']}", states)
        return row

    def print_job(self, job_id: str, *, follow: bool) -> None:
        offset = 0
        while True:
            page = self._get(f"/jobs/{job_id}/logs?offset={offset}")
            if page["offset"] > offset:
                output.remark("[Some earlier output is no longer kept.]")
            output.log(self._args, page["text"])
            has_moved, offset = page["next_offset"] > offset, page["next_offset"]
            if page["is_complete"] or not (has_moved or follow):
                return
            if has_moved:
                self._check(self._deadline.seconds_left > 0)
                self._deadline.hurry()
                continue
            if not offset and (job := self._get(f"/jobs/{job_id}"))["state"] == "queued":
                self._say(describe_job(job))
            self._pause()

    def print_session(self, session: Row, *, follow: bool) -> None:
        path, seen = f"/sessions/{session['id']}", ""
        while True:
            if session["state"] != "queued" or not follow:
                tail = self._get(f"{path}/logs")["text"]
                output.log(self._args, unseen(seen, tail))
                seen = tail or seen
            if not follow or session["state"] not in ("queued", "starting", "running"):
                return
            self._pause()
            session = self._get(path)

    def _next_look(self, path: str, states: Collection[str]) -> Row:
        """The server holds its answer about a session until that settles, unless too many are waiting."""
        seconds = int(min(HELD_SECONDS, self._deadline.seconds_left)) if path.startswith("/sessions") else 0
        if not seconds:
            self._pause()
            return self._get(path)
        hold = Deadline(seconds)
        row = self._get(f"{path}?wait={seconds}")
        if row["state"] in states and hold.seconds_left:
            self._pause()
        return row

    def _get(self, path: str) -> Row:
        outage = None
        while True:
            try:
                return self._api.get_once(path, min(ANSWER_SECONDS, self._deadline.seconds_left + 2))
            except Outage as error:
                if outage is None:
                    outage = Deadline(self._outage_seconds)
                    output.remark(f"{error} Trying again.")
                self._check(self._deadline.seconds_left > 0)
                if not outage.pause():
                    raise

    def _pause(self) -> None:
        self._check(self._deadline.pause())

    def _check(self, has_time: bool) -> None:
        if not has_time:
            raise Failure(Exit.TIMED_OUT, f"Stopped waiting after {self._args.timeout} s. Nothing was cancelled.")

    def _say(self, news: str) -> None:
        if news != self._last_said and not self._args.json:
            output.remark(news)
        self._last_said = news


def unseen(seen: str, tail: str) -> str:
    """What a log's new tail adds to its last one: all but the longest start of it that the last one ends with."""
    start = seen.find(tail[:1]) if tail else -1
    while start >= 0:
        # The short comparison first, so that few candidates cost a copy of the rest.
        if tail.startswith(seen[start : start + 80]) and tail.startswith(seen[start:]):
            return tail[len(seen) - start :]
        start = seen.find(tail[0], start + 1)
    return tail
