"""Waiting for something to change, and following logs. Nothing here changes anything."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

from gsharectl.api import ANSWER_SECONDS, READ_RETRY_SECONDS, Api, Deadline, Outage, Row
from gsharectl.errors import Exit, Failure

Timeout = float | Deadline | None  # Seconds, or a deadline that several waits share.
OnWait = Callable[[Any], None] | None  # Is given the session or the job each time that it is seen to be not yet there.

OUTAGE_SECONDS = 300
HELD_SECONDS = 3  # Short, since a new reason is only heard of afterwards.

ACTIVE_STATES = ("queued", "starting", "running", "parking", "parked", "resuming")


class Watcher:
    def __init__(self, api: Api, timeout: Timeout, on_wait: OnWait = None, *, is_patient: bool = True) -> None:
        self._api = api
        self._deadline = timeout if isinstance(timeout, Deadline) else Deadline(timeout)
        self._on_wait = on_wait or (lambda row: None)
        self._outage_seconds = OUTAGE_SECONDS if is_patient else READ_RETRY_SECONDS

    def outlast(self, path: str, states: Collection[str]) -> Row:
        """What is at the path, once it is in none of these states."""
        while True:
            # The server holds its answer about a session until that settles, unless too many are waiting.
            seconds = int(min(HELD_SECONDS, self._deadline.seconds_left)) if path.startswith("/sessions") else 0
            hold = Deadline(seconds)
            row = self.get(f"{path}?wait={seconds}" if seconds else path)
            if row["state"] not in states:
                return row
            self._on_wait(row)
            if hold.seconds_left or not seconds:
                self.pause()

    def job_log(self, job_id: str, *, follow: bool) -> Iterator[str]:
        offset = 0
        while True:
            page = self.get(f"/jobs/{job_id}/logs?offset={offset}")
            if page["offset"] > offset:
                self._api.remark("[Some earlier output is no longer kept.]")
            if page["text"]:
                yield page["text"]
            has_moved, offset = page["next_offset"] > offset, page["next_offset"]
            if page["is_complete"] or not (has_moved or follow):
                return
            if has_moved:
                self._check(self._deadline.seconds_left > 0)
                self._deadline.hurry()
                continue
            if not offset and (job := self.get(f"/jobs/{job_id}"))["state"] == "queued":
                self._on_wait(job)
            self.pause()

    def session_log(self, session_id: str, *, follow: bool) -> Iterator[str]:
        path, seen = f"/sessions/{session_id}", ""
        while True:
            state = self.get(path)["state"] if follow else None
            if state != "queued":
                tail = self.get(f"{path}/logs")["text"]
                if text := unseen(seen, tail):
                    yield text
                seen = tail or seen
            if state not in ACTIVE_STATES:
                return
            self.pause()

    def get(self, path: str) -> Row:
        outage = None
        while True:
            try:
                return self._api.get_once(path, min(ANSWER_SECONDS, self._deadline.seconds_left + 2))
            except Outage as error:
                if outage is None:
                    outage = Deadline(self._outage_seconds)
                    self._api.remark(f"{error} Trying again.")
                self._check(self._deadline.seconds_left > 0)
                if not outage.pause():
                    raise

    def pause(self) -> None:
        self._check(self._deadline.pause())

    def _check(self, has_time: bool) -> None:
        if not has_time:
            raise Failure(Exit.TIMED_OUT, f"Stopped waiting after {self._deadline.seconds:g} s. Nothing was cancelled.")


def unseen(seen: str, tail: str) -> str:
    """What a log's new tail adds to its last one: all but the longest start of it that the last one ends with."""
    start = seen.find(tail[:1]) if tail else -1
    while start >= 0:
        # The short comparison first, so that few candidates cost a copy of the rest.
        if tail.startswith(seen[start : start + 80]) and tail.startswith(seen[start:]):
            return tail[len(seen) - start :]
        start = seen.find(tail[0], start + 1)
    return tail
