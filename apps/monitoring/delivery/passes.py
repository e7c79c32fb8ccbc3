"""One pass over a delivery: each of its replicas gets its next batch. It uses the network, and no database."""

import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

from django.conf import settings
from django.core.exceptions import ValidationError
from django.utils import timezone

from apps.core import parallel
from apps.core.wording import format_moment
from apps.metrics.errors import Declined, QueryError, TimedOut, TooMuch, Unreachable
from apps.metrics.promql import QueryRefused
from apps.monitoring.delivery import batches, spec
from apps.monitoring.delivery.batches import Batch
from apps.monitoring.delivery.destinations import Reach, Receiver
from apps.monitoring.delivery.models import Cursor, MetricAccess
from apps.monitoring.delivery.relabelling import RelabellingFailed
from apps.monitoring.delivery.remote_write import Labels, Point
from apps.monitoring.delivery.source import Source
from apps.monitoring.delivery.spec import Spec
from apps.monitoring.delivery.targets import Target
from apps.monitoring.delivery.windows import LONGEST_STEP, STEPS_PER_BATCH, Window, floor, milliseconds
from apps.monitoring.delivery.writer import Crashed, Writer
from apps.runtimes.protocol import REQUEST_TIMEOUT_SECONDS, RuntimeFailure

BACKFILL = timedelta(hours=6)
PASS_SECONDS = 60  # No request begins after this.
FIRST_BACKOFF, LONGEST_BACKOFF = timedelta(seconds=2), timedelta(seconds=30)
MAX_CRASHES = 8
MAX_ADVISED_PATTERNS = 20
CATCH_UP_PAUSE = timedelta(seconds=1)


class Pass:
    """`run` changes the delivery and its cursors in memory only, and saving them is up to the caller."""

    def __init__(
        self, access: MetricAccess, wanted: Spec, target: Target, source: Source, reach: Reach, *, allowance: int
    ) -> None:
        self.access = access
        self.cursors = {cursor.replica: cursor for cursor in access.cursors.all()}
        self.writers_cpu_seconds = 0.0  # They have threads of their own.
        self._spec, self._target, self._source, self._reach = wanted, target, source, reach
        self._allowance = allowance
        self._now, self._deadline = timezone.now(), time.monotonic() + PASS_SECONDS
        self._step = min(wanted.interval, LONGEST_STEP)
        # A sample is stored a little after the time that it bears, so the newest stretch is still filling.
        self._lag = timedelta(seconds=settings.DELIVERY_LAG_SECONDS)
        self._limit = floor(self._now - self._lag, self._step)
        self._horizon = floor(self._now - BACKFILL, self._step)

    def run(self) -> None:
        self.access.error = ""
        try:
            windows = self._plan(self._receivers())
            if not windows and self._is_news(self._limit):  # Patterns are checked even while nobody can receive.
                windows = {Window.ending(self._limit, self._step): []}
            for window in sorted(windows, key=lambda each: each.end, reverse=True):  # Those that are well go first.
                if time.monotonic() < self._deadline:
                    self._deliver(self._collect(window), windows[window])
        except (QueryError, QueryRefused, RelabellingFailed) as failure:
            self._report(str(failure))
            self.access.due_at = timezone.now() + min(self._spec.interval, LONGEST_BACKOFF)
        else:
            self.access.due_at = self._next_due()

    def _receivers(self) -> list[Receiver]:
        for cursor in self.cursors.values():
            cursor.is_current = False
        try:
            return self._reach.receivers(self._target)
        except RuntimeFailure as failure:
            self._report(str(failure))
            return []

    def _plan(self, receivers: list[Receiver]) -> dict[Window, list[Receiver]]:
        """Replicas that are level share one collection."""
        windows = defaultdict(list)
        for receiver in receivers:
            cursor = self._cursor_of(receiver)
            if receiver.problem:
                cursor.error, cursor.retry_at = receiver.problem, self._now + min(self._spec.interval, LONGEST_BACKOFF)
            elif cursor.delivered_until < self._limit and not (cursor.failures and self._is_waiting(cursor)):
                steps = 1 if cursor.failures else STEPS_PER_BATCH  # Finding that it is still down should cost little.
                window = Window.after(cursor.delivered_until, limit=self._limit, step=self._step, steps=steps)
                windows[window].append(receiver)
        return windows

    def _cursor_of(self, receiver: Receiver) -> Cursor:
        """A new replica starts where the first ones did, so that it comes to hold what they hold."""
        cursor = self.cursors.setdefault(receiver.name, Cursor(access=self.access, replica=receiver.name))
        if cursor.pk is None or (receiver.disk and receiver.disk != cursor.disk):
            beginning = floor(self.access.created_at - self._lag, self._step) - self._step
            cursor.delivered_until, cursor.disk, cursor.spec = max(beginning, self._horizon), receiver.disk, {}
        if cursor.delivered_until < self._horizon:
            self._note_gap(cursor, self._horizon, f"Only {BACKFILL // timedelta(hours=1)} hours are backfilled.")
            cursor.delivered_until = self._horizon
        cursor.is_current = True
        return cursor

    def _collect(self, window: Window) -> Batch:
        """Like a scrape over its limit, a step with too many series is left out whole: part of a sum would mislead."""
        try:
            batch = batches.collect(self._source, self._spec, window, deadline=self._deadline)
            if len(batch.series) > self._allowance:
                raise TooMuch(
                    f"It has {len(batch.series):,} series, and the group's cap leaves room for {self._allowance:,}."
                )
        except (TooMuch, TimedOut, Declined) as excess:
            if (first := next(window.steps())) != window:
                return self._collect(first)
            if not isinstance(excess, TooMuch):
                raise
            batch = Batch(window, problem=f"Nothing is delivered until the patterns are narrower. {excess}")
        self._report(batch.problem)
        if self._is_news(batch.window.end):
            self._note_findings(batch)
        return batch

    def _note_findings(self, batch: Batch) -> None:
        names: list[str] = []
        with suppress(QueryError):  # Suggestions can wait.
            names = self._source.names() if batch.unmatched else []
        access = self.access
        access.collected_until, access.series_count = batch.window.end, len(batch.series)
        access.matched = [pattern.text for pattern in batch.matched]
        access.unmatched = [
            {"pattern": pattern.text, "nearest": pattern.nearest(names) if place < MAX_ADVISED_PATTERNS else []}
            for place, pattern in enumerate(batch.unmatched)
        ]

    def _deliver(self, batch: Batch, receivers: list[Receiver]) -> None:
        writers, timelines = {}, {}
        for receiver in receivers:
            if receiver.post:
                writers[receiver.name] = Writer(receiver.post, secrets=receiver.secrets, deadline=self._deadline)
                timelines[receiver.name] = self._endings(self.cursors[receiver.name], batch) | batch.timelines
        _done, late = parallel.ask_all(
            lambda name: writers[name].write(timelines[name], batch.window),
            writers,
            seconds=self._deadline - time.monotonic() + REQUEST_TIMEOUT_SECONDS + 2,
        )
        for name, writer in writers.items():
            self.writers_cpu_seconds += writer.cpu_seconds
            self._advance(self.cursors[name], batch, writer, late.get(name) or writer.failure)

    def _endings(self, cursor: Cursor, batch: Batch) -> dict[Labels, list[Point]]:
        """Stale markers for the series that only the replica's previous spec gave it."""
        if cursor.spec in ({}, self._spec.document):
            return {}
        try:
            previous = spec.parse(cursor.spec)
            window = Window.ending(batch.window.start, min(previous.interval, LONGEST_STEP))
            source = replace(self._source, is_isolated=True)  # A lift was granted for the present spec only.
            had = batches.collect(source, previous, window, deadline=self._deadline).series
        except Unreachable:
            raise
        except (QueryError, QueryRefused, RelabellingFailed, ValidationError):
            return {}  # Which is why it was changed.
        if len(had) > self._allowance:  # None of them was delivered.
            return {}
        return {labels: [(milliseconds(window.end) + 1, None)] for labels in sorted(had - batch.series)}

    def _advance(self, cursor: Cursor, batch: Batch, writer: Writer, failure: parallel.CallFailed | None) -> None:
        cursor.error = ""
        if writer.given_up:
            cursor.error = f"It refused samples of {len(writer.given_up):,} series. {writer.refusal}"
        if reason := cursor.error or batch.problem:
            self._note_gap(cursor, batch.window.end, reason)
        if writer.written:
            cursor.delivered_until, cursor.spec, cursor.crashes = writer.written.end, self._spec.document, 0
        if failure is None:
            cursor.series_count = len(batch.series - writer.given_up)
            cursor.failures, cursor.retry_at = 0, None
            return
        cursor.error, cursor.series_count = writer.describe(failure), 0
        cursor.retry_at = timezone.now() + min(FIRST_BACKOFF * 2 ** min(cursor.failures, 10), LONGEST_BACKOFF)
        cursor.failures += 1
        cursor.crashes += isinstance(failure, Crashed)
        if cursor.crashes >= MAX_CRASHES:
            self._note_gap(cursor, batch.window.end, f"It was tried {MAX_CRASHES} times. {cursor.error}")
            cursor.delivered_until, cursor.crashes = batch.window.end, 0

    def _next_due(self) -> datetime:
        soon, usual = timezone.now() + CATCH_UP_PAUSE, self._limit + self._spec.interval + self._lag
        behind = [each for each in self.cursors.values() if each.is_current and each.delivered_until < self._limit]
        retries = [self._now + LONGEST_BACKOFF] if self.access.error else []
        return max(soon, min([usual, *retries, *(cursor.retry_at or soon for cursor in behind)]))

    def _is_waiting(self, cursor: Cursor) -> bool:
        return cursor.retry_at is not None and cursor.retry_at > self._now

    def _is_news(self, end: datetime) -> bool:
        return self.access.collected_until is None or end > self.access.collected_until

    def _report(self, problem: str) -> None:
        if problem not in self.access.error:
            self.access.error = f"{self.access.error} {problem}".strip()

    def _note_gap(self, cursor: Cursor, until: datetime, reason: str) -> None:
        span = f"from {format_moment(cursor.delivered_until)} to {format_moment(until)}"
        self.access.last_gap = f"{cursor.replica} may lack samples {span}. {reason}"
