from typing import Self

from django.db import models
from django.db.models import F, Q

from apps.fleet.models import Node
from apps.sessions.models.sessions import Session
from apps.sessions.states import State


class ReservationQuerySet(models.QuerySet["Reservation"]):
    def current(self) -> Self:
        """The next queue pass deletes the rest: their sessions have left the queue, if only to come back."""
        return self.filter(session__state=State.QUEUED, made_at__gt=F("session__state_changed_at"))


class Reservation(models.Model):
    """Part of a node that takes nothing new until a session that has waited long fits there."""

    session = models.OneToOneField(Session, models.PROTECT, primary_key=True, related_name="reservation")
    node = models.ForeignKey(Node, models.PROTECT, related_name="+")
    device_ids = models.JSONField("cards", default=list, blank=True)
    made_at = models.DateTimeField()

    objects = ReservationQuerySet.as_manager()

    def __str__(self) -> str:
        return f"{self.node} for {self.session}"


class LearnedDemand(models.Model):
    """The one row in which placement keeps what it has learned from past requests."""

    id = models.PositiveSmallIntegerField(primary_key=True, default=1)
    state = models.JSONField()

    class Meta:
        constraints = [models.CheckConstraint(condition=Q(id=1), name="one_learned_demand")]
        verbose_name_plural = "learned demand"

    def __str__(self) -> str:
        return "Learned demand"
