"""Writing one batch to one replica."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from http import HTTPStatus
from itertools import groupby

from apps.core.http import Reply
from apps.core.parallel import CallFailed
from apps.metrics.backends import printable
from apps.monitoring.delivery import remote_write
from apps.monitoring.delivery.remote_write import Labels, Point, Timelines
from apps.monitoring.delivery.windows import Window, milliseconds

MAX_SPLITS = 30  # For each batch. A split is two more requests.
_MAX_FAILURE_LENGTH = 1000
# These say nothing against the samples: a password was changed, the receiver is switched off, or it is busy.
_PASSING_REFUSALS = (
    *(HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND),
    *(HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS),
)


class Crashed(CallFailed):
    """A 500, which Prometheus also answers to some samples that it will never take."""


class Writer:
    """No request whose samples were refused is sent again.

    But Prometheus answers 400 and stores nothing if it dislikes one sample, which it does when it has had that one
    before: from another delivery, or from a request whose answer was lost. So a request that gets a 400 is taken apart,
    first by time and then by series, and only the parts that are still refused are given up.
    """

    def __init__(self, post: Callable[[bytes], Reply], *, secrets: Sequence[str], deadline: float) -> None:
        self._post, self._secrets, self._deadline = post, secrets, deadline
        self._splits_left = MAX_SPLITS
        self.written: Window | None = None  # The last part that need not be sent again.
        self.failure: CallFailed | None = None  # Why the rest has to be.
        self.given_up: set[Labels] = set()
        self.refusal = ""
        self.cpu_seconds = 0.0

    def write(self, timelines: Timelines, window: Window) -> None:
        began = time.thread_time()
        try:
            if refused := self._send(timelines):
                for step in window.steps():
                    part = _during(refused, step)
                    self._salvage(part if part == refused else self._send(part))
                    self.written = step
            self.written = window
        except CallFailed as failure:
            self.failure = failure
        self.cpu_seconds = time.thread_time() - began

    def describe(self, failure: CallFailed) -> str:
        """A replica can word its answer as the API server's own, which is then quoted."""
        return printable(failure, self._secrets, length=_MAX_FAILURE_LENGTH)

    def _salvage(self, refused: Timelines) -> None:
        parts = deque([refused])
        while parts:
            if len(part := parts.popleft()) > 1 and self._splits_left:
                self._splits_left -= 1
                parts += map(self._send, _halves(part))
            else:
                self.given_up.update(part)

    def _send(self, timelines: Timelines) -> Timelines:
        """Return the series of the requests that got a 400."""
        refused: dict[Labels, Sequence[Point]] = {}
        for part, body in remote_write.requests(timelines):
            if time.monotonic() > self._deadline:
                raise CallFailed("It takes samples too slowly.")
            reply = self._post(body)
            if HTTPStatus.OK <= reply.status < HTTPStatus.MULTIPLE_CHOICES:
                continue
            self.refusal = self._as_refusal(reply)
            if reply.status == HTTPStatus.BAD_REQUEST:
                refused |= part
            else:
                self.given_up.update(part)
        return refused

    def _as_refusal(self, reply: Reply) -> str:
        """Raise if the same request may yet succeed."""
        if reply.status < HTTPStatus.BAD_REQUEST:
            raise CallFailed(f"It answered {reply.status}, a redirect, which gShare never follows.")
        words = printable(reply.body.decode(errors="replace"), self._secrets).strip(" .")
        sentence = f"It answered {reply.status}: {words}." if words else f"It answered {reply.status}."
        if reply.status == HTTPStatus.INTERNAL_SERVER_ERROR:
            raise Crashed(sentence)
        if reply.status > HTTPStatus.INTERNAL_SERVER_ERROR or reply.status in _PASSING_REFUSALS:
            raise CallFailed(sentence)
        return sentence


def _during(timelines: Timelines, window: Window) -> Timelines:
    start, end = milliseconds(window.start), milliseconds(window.end)
    cut = {labels: [point for point in points if start < point[0] <= end] for labels, points in timelines.items()}
    return {labels: points for labels, points in cut.items() if points}


def _halves(timelines: Timelines) -> list[Timelines]:
    """Between metrics while there are several, since what two deliveries share is mostly whole metrics."""

    def name(labels: Labels) -> str:
        return dict(labels)["__name__"]

    groups = [list(group) for _name, group in groupby(sorted(timelines, key=name), name)]
    if len(groups) == 1:
        groups = [[labels] for labels in timelines]
    middle = len(groups) // 2
    halves = groups[:middle], groups[middle:]
    return [{labels: timelines[labels] for group in half for labels in group} for half in halves]
