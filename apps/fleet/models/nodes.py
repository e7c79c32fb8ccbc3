from typing import Self

from django.db import models
from django.db.models import Q
from django.utils import timezone

from apps.accounts.models import Group, Organization, User
from apps.catalog.models import Offering
from apps.core.fields import id_field
from apps.core.limits import MAX_NAME_LENGTH, MAX_NOTE_LENGTH
from apps.core.names import check_name_is_distinct
from apps.fleet.models.clusters import Cluster
from apps.runtimes.protocol import Withheld
from apps.scheduling.snapshot import WHOLE_CARD

MAX_RESOURCE_NAME_LENGTH = 317  # Kubernetes' own limit: a domain, a slash and 63 characters.
NO_DRAIN = {"drain_at": None, "drain_mode": "", "drain_note": "", "cordoned_for_drain": False}


class NodePoolQuerySet(models.QuerySet["NodePool"]):
    def visible_to(self, user: User) -> Self:
        if user.is_super_admin:
            return self
        return self.filter(
            Q(group=None, organization=None)
            | Q(group__in=Group.objects.visible_to(user))
            | Q(organization__in=Organization.objects.visible_to(user))
        )


class NodePool(models.Model):
    """Nodes that are dedicated to a group or an organization, or else shared, like a node in no pool."""

    id = id_field("npl")
    name = models.CharField(max_length=MAX_NAME_LENGTH, unique=True)
    group = models.ForeignKey(Group, models.PROTECT, null=True, blank=True, related_name="+")
    organization = models.ForeignKey(Organization, models.PROTECT, null=True, blank=True, related_name="+")
    passed_to = models.ForeignKey(
        Group,
        models.SET_NULL,
        null=True,
        blank=True,
        editable=False,
        related_name="+",
        help_text="The one group of its organization to which that one's admins have passed it on.",
    )

    objects = NodePoolQuerySet.as_manager()

    class Meta:
        ordering = ["name"]
        constraints = [
            models.CheckConstraint(
                condition=Q(group=None) | Q(organization=None),
                name="pool_has_one_tenant",
                violation_error_message="Dedicate a pool to a group or to an organization, not to both.",
            )
        ]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        check_name_is_distinct(self, NodePool.objects.all())
        if self.passed_to and (not self.organization_id or self.passed_to.organization_id != self.organization_id):
            self.passed_to = None  # An organization passes on only what it has, and only to its own groups.

    @property
    def tenant_id(self) -> str | None:
        return self.passed_to_id or self.group_id or self.organization_id


class NodeQuerySet(models.QuerySet["Node"]):
    def visible_to(self, user: User) -> Self:
        return self.filter(deleted=False) if user.is_super_admin else self.none()


class Node(models.Model):
    """One that leaves its cluster, or is deleted, keeps its row, because runs refer to it."""

    class DrainMode(models.TextChoices):
        MOVE = "move", "Move sessions to other nodes"
        TERMINATE = "terminate", "Terminate sessions, deleting their files"

    id = id_field("nod")
    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="nodes")
    name = models.CharField(max_length=253)
    pool = models.ForeignKey(NodePool, models.PROTECT, null=True, blank=True, related_name="nodes")
    deleted = models.BooleanField(default=False)

    cordoned = models.BooleanField(default=False)
    cordoned_for_fault = models.BooleanField(default=False, help_text="By gShare, which may therefore lift it.")
    cordoned_for_drain = models.BooleanField(default=False, db_default=False, editable=False)  # And for nothing else.
    uncordoned_at = models.DateTimeField(null=True, blank=True)
    plugin_down_since = models.DateTimeField(null=True, blank=True, editable=False)  # HAMi's device plugin.
    plugin_down_told = models.BooleanField(default=False, db_default=False, editable=False)
    cordon_synced_at = models.DateTimeField(
        null=True, blank=True, default=timezone.now, help_text="Empty while the cluster has yet to be told."
    )
    drain_at = models.DateTimeField(null=True, blank=True, db_index=True)
    drain_mode = models.CharField(max_length=10, choices=DrainMode, blank=True)
    drain_note = models.CharField(max_length=MAX_NOTE_LENGTH, blank=True)
    # It outlasts a drain that is called off, until those who were warned have been told.
    drain_announced_at = models.DateTimeField(null=True, blank=True, editable=False)
    fenced_resources = models.JSONField(
        default=dict, blank=True, help_text="How many of each resource's devices are out of service."
    )

    agents_cuda_version = models.CharField(max_length=20, blank=True, default="", db_default="", editable=False)

    # How its runtime says that it is set up for parking, and the last self-test of that.
    driver = models.TextField(blank=True, default="", db_default="", editable=False)
    parking_obstacle = models.TextField(blank=True, default="", db_default="", editable=False)
    parking_scale = models.PositiveIntegerField(null=True, blank=True, editable=False)  # As `NodeSupport.scale`.
    parking_tested_driver = models.TextField(blank=True, default="", db_default="", editable=False)
    parking_tested_at = models.DateTimeField(null=True, blank=True, editable=False)
    parking_test_failure = models.TextField(blank=True, default="", db_default="", editable=False)

    # As last reported.
    present = models.BooleanField(default=True)
    ready = models.BooleanField()
    online = models.BooleanField(default=True)  # As the admins were last told.
    schedulable = models.BooleanField()
    cpu_millis = models.PositiveIntegerField()
    memory_mib = models.PositiveIntegerField("memory (MiB)")
    cuda_version = models.CharField("CUDA version", max_length=20, blank=True)
    foreign_cpu_millis = models.PositiveIntegerField(default=0)
    foreign_memory_mib = models.PositiveIntegerField(default=0)
    resources = models.JSONField(
        default=dict, blank=True, help_text="The capacity, allocatable and foreign count of each extended resource."
    )
    labelled_devices = models.JSONField(
        default=list, blank=True, help_text="The kind, id and health of each device in AMD's node labels."
    )
    boot_id = models.CharField(max_length=64, blank=True)

    objects = NodeQuerySet.as_manager()

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["cluster", "name"], name="node_name_unique_in_cluster")]

    def __str__(self) -> str:
        return self.name

    @property
    def is_offline(self) -> bool:
        return not self.online or self.cluster.is_silent

    @property
    def state(self) -> str:
        if self.is_offline:
            return "offline"
        if self.cordoned:
            return "draining" if self.drain_at else "cordoned"
        return "ready" if self.schedulable else "tainted"

    @property
    def resource_summary(self) -> str:
        counts = sorted(self.resources.items())
        return ", ".join(f"{name} {each['allocatable']} of {each['capacity']}" for name, each in counts)

    @property
    def is_tested_for_parking(self) -> bool:
        return self.parking_tested_at is not None and self.parking_tested_driver == self.driver

    @property
    def parking_problem(self) -> str:
        """Empty if sessions can be parked here."""
        if self.parking_obstacle:
            return f"Parking is off on {self}. {self.parking_obstacle}"
        if not self.is_tested_for_parking:
            return f"Parking has not been tested on {self} with its present driver."
        if self.parking_test_failure:
            return f"Parking does not work on {self}. {self.parking_test_failure}"
        return ""

    @property
    def takes_sessions(self) -> bool:
        cluster = self.cluster
        return self.ready and self.state == "ready" and cluster.is_connected and not cluster.origin_problem


class Device(models.Model):
    """One card. Its fence and `reserved_*` are gShare's own; the rest is as last reported.

    Reservations are in thousandths of the card, so no report can make them break their bound.
    """

    class Excuse(models.TextChoices):
        PLUGIN_DOWN = Withheld.PLUGIN_DOWN.value, "HAMi's device plugin is down"
        CORDONED = Withheld.CORDONED.value, "Cordoned in HAMi"

    id = id_field("dev")
    node = models.ForeignKey(Node, models.PROTECT, related_name="devices")
    offering = models.ForeignKey(Offering, models.PROTECT, related_name="devices")
    uuid = models.CharField("UUID", max_length=100)
    index = models.PositiveSmallIntegerField()
    present = models.BooleanField(default=True)
    healthy = models.BooleanField()
    withheld = models.CharField(
        max_length=20, choices=Excuse, blank=True, help_text="Why it is not healthy, if it has not failed."
    )
    memory_mib = models.PositiveIntegerField("memory (MiB)")
    agents_memory_mib = models.PositiveIntegerField(null=True, blank=True, editable=False)  # HAMi's may be scaled.
    slots = models.PositiveIntegerField()
    foreign_memory_mib = models.PositiveIntegerField(default=0)
    foreign_cores_percent = models.PositiveIntegerField(default=0)
    foreign_slots = models.PositiveIntegerField(default=0)

    fenced = models.BooleanField(default=False, help_text="Taken out of service, for a fault or by an admin.")
    fence_reason = models.CharField(max_length=40, blank=True, help_text="In a word or two, as in Xid 79.")
    reserved_memory_milli = models.PositiveSmallIntegerField(default=0)
    reserved_cores_milli = models.PositiveSmallIntegerField(default=0)
    reserved_slots = models.PositiveSmallIntegerField(default=0)

    class Meta:
        ordering = ["node_id", "index"]
        verbose_name = "card"
        constraints = [
            models.UniqueConstraint(fields=["node", "uuid"], name="device_unique_in_node"),
            models.CheckConstraint(
                condition=Q(reserved_memory_milli__lte=WHOLE_CARD, reserved_cores_milli__lte=WHOLE_CARD),
                name="device_not_overbooked",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.offering} #{self.index} on {self.node}"

    @property
    def is_usable(self) -> bool:
        return self.present and self.healthy and not self.fenced
