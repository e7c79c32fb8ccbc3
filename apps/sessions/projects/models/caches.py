from typing import Self

from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from apps.core.fields import id_field
from apps.core.models import LockingQuerySet
from apps.fleet.models import Node
from apps.sessions.models import Run
from apps.sessions.projects.models.jobs import JobFiles, Setup
from apps.sessions.projects.models.projects import Project
from apps.sessions.states import RunPhase
from apps.storage.models import Volume

_BEING_MADE = Q(setup__state=Setup.State.RUNNING)


class HoldingQuerySet(LockingQuerySet["Holding"]):
    def unfilled(self) -> Self:
        """Those that gShare has yet to fill. A setup's own job fills the first that has it."""
        return self.filter(filled_at=None).exclude(_BEING_MADE)

    def to_gather(self) -> Self:
        return self.filter(written_by__isnull=False, filled_at__isnull=False, is_to_erase=False)

    def due(self) -> Self:
        """Those with something to be done that nobody is doing."""
        awaited = Exists(RunFolders.objects.filter(holdings=OuterRef("pk"), run__phase=RunPhase.STARTING))
        to_fill = Q(awaited, filled_at=None, is_refused=False) & ~_BEING_MADE
        to_gather = Q(written_by__phase=RunPhase.ENDED, filled_at__isnull=False)
        is_free = Q(busy_until=None) | Q(busy_until__lte=timezone.now())
        return self.filter(to_fill | to_gather | Q(is_to_erase=True), is_free, cache__deleted_at=None)

    def unneeded(self) -> Self:
        in_use = RunFolders.objects.filter(holdings=OuterRef("pk")).exclude(run__phase=RunPhase.ENDED)
        wanted = JobFiles.objects.unfinished().filter(setup=OuterRef("setup"))
        spare = self.filter(~Exists(in_use), ~Exists(wanted), is_to_erase=False).exclude(_BEING_MADE)
        return spare.exclude(pk__in=Holding.objects.to_gather())

    def within_reach(self, setup: Setup) -> list["Holding"]:
        """Those that have all that a setup made, and are on no node that is away."""
        found = self.filter(setup=setup, filled_at__isnull=False, cache__deleted_at=None).select_related("cache")
        nodes = Node.objects.filter(present=True, ready=True)
        return [
            each
            for each in found
            if each.cache.nodes is None
            or nodes.filter(cluster=each.cache.cluster_id, name__in=each.cache.nodes).exists()
        ]


class Holding(models.Model):
    """One thing in a cache: a project, what a setup made, a copy of outputs to read, or a run's own outputs."""

    id = id_field("hld")
    cache = models.ForeignKey(Volume, models.CASCADE, related_name="holdings", db_index=False)
    path = models.CharField(max_length=200, help_text="It begins with its kind.")
    project = models.ForeignKey(Project, models.SET_NULL, null=True, blank=True, related_name="+")
    setup = models.ForeignKey(Setup, models.SET_NULL, null=True, blank=True, related_name="holdings")
    home = models.ForeignKey(
        Volume, models.SET_NULL, null=True, blank=True, related_name="+", help_text="Where these outputs belong."
    )
    home_path = models.CharField(max_length=200, blank=True)
    written_by = models.OneToOneField(
        Run, models.CASCADE, null=True, blank=True, related_name="+", help_text="It is copied home after this run."
    )

    filled_at = models.DateTimeField(null=True, blank=True)
    used_at = models.DateTimeField(default=timezone.now)
    is_to_erase = models.BooleanField(default=False)
    busy_until = models.DateTimeField(null=True, blank=True, help_text="A task has it, or it waits for the next try.")
    problem = models.TextField(blank=True)
    troubled_since = models.DateTimeField(null=True, blank=True)
    is_refused = models.BooleanField(default=False, help_text="Its problem will not pass by itself.")

    objects = HoldingQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        constraints = [models.UniqueConstraint(fields=["cache", "path"], name="one_holding_per_path")]

    def __str__(self) -> str:
        return self.path

    @property
    def kind(self) -> str:
        return self.path.partition("/")[0]


class RunFolders(models.Model):
    """Where a run finds its job's files, as decided once its node was known."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="+")
    paths = models.JSONField(help_text="Those of `JobFolders`.")
    holdings = models.ManyToManyField(Holding, blank=True, related_name="+")

    class Meta:
        ordering = ["-run_id"]
        verbose_name = verbose_name_plural = "runs' folders"

    def __str__(self) -> str:
        return f"Folders of {self.run_id}"
