"""These tables have the label `reports`, which holds their migrations."""

from collections.abc import Iterable
from datetime import datetime

import numpy as np
from django.db import models

from apps.sessions.models import Run
from apps.sessions.usage.stretches import Measure, Seconds, Stretches

MOST_POINTS = 192
_FIRST_POINT_SECONDS = 60
_STORED_NUMBER = np.dtype("<f4")


class UsageReading(models.Model):
    """What one sweep measured of one run, until it is folded into the run's history. An empty figure is no data."""

    run = models.ForeignKey(Run, models.PROTECT, related_name="+")
    since = models.DateTimeField()
    until = models.DateTimeField(db_index=True)
    gpu_percent = models.FloatField("GPU (%)", null=True, blank=True)
    gpu_memory_bytes = models.FloatField("GPU memory (bytes)", null=True, blank=True)
    cpu_cores = models.FloatField("CPUs", null=True, blank=True)
    memory_bytes = models.FloatField("memory (bytes)", null=True, blank=True)

    class Meta:
        app_label = "reports"

    def __str__(self) -> str:
        return f"Reading of {self.run_id}"

    @property
    def figures(self) -> list[float | None]:
        return [getattr(self, measure.key) for measure in Measure]


class UsageHistory(models.Model):
    """A run's use in at most `MOST_POINTS` points, whose width doubles whenever they would be too many."""

    run = models.OneToOneField(Run, models.PROTECT, primary_key=True, related_name="usage_history")
    since = models.DateTimeField(null=True, blank=True)
    until = models.DateTimeField(null=True, blank=True)
    point_seconds = models.PositiveIntegerField(default=_FIRST_POINT_SECONDS)
    points = models.BinaryField(default=bytes)  # The three tables of `Stretches`, one after the other.

    class Meta:
        app_label = "reports"
        verbose_name_plural = "usage histories"

    def __str__(self) -> str:
        return f"History of {self.run_id}"

    @property
    def stretches(self) -> Stretches:
        if not (self.since and self.until):
            return Stretches.of_readings([])
        edges = self._edges(self.since, self.until)
        tables = np.frombuffer(self.points, _STORED_NUMBER).astype(np.float64).reshape(3, -1, len(Measure))
        return Stretches(edges[:-1], edges[1:], *tables)

    def add(self, readings: Iterable[UsageReading]) -> None:
        """Take them in, in memory. Time that is already covered is skipped, so a reading given twice counts once."""
        known, news = self.stretches, []
        for reading in sorted(readings, key=lambda reading: reading.until):
            since = max(reading.since, self.until or reading.since)
            if epoch_seconds(since) < epoch_seconds(reading.until):
                news.append((epoch_seconds(since), epoch_seconds(reading.until), reading.figures))
                self.since, self.until = self.since or since, reading.until
        if not (news and self.since and self.until):
            return
        while epoch_seconds(self.until) - epoch_seconds(self.since) > MOST_POINTS * self.point_seconds:
            self.point_seconds *= 2
        points = Stretches.joined([known, Stretches.of_readings(news)]).cut_at(self._edges(self.since, self.until))
        self.points = np.array([points.measured_seconds, points.totals, points.peaks], _STORED_NUMBER).tobytes()

    def _edges(self, since: datetime, until: datetime) -> Seconds:
        """The last point is as yet narrower than the others."""
        start, end = epoch_seconds(since), epoch_seconds(until)
        return np.append(np.arange(start, end, self.point_seconds, dtype=np.int64), end)


def epoch_seconds(moment: datetime) -> int:
    return int(moment.timestamp())
