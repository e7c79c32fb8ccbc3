from typing import Self

from django.db import models
from django.db.models import Prefetch, Q
from django.utils import timezone
from django.utils.functional import cached_property  # A prefetch knows only this kind.

from apps.accounts.models import User
from apps.core.fields import id_field
from apps.core.limits import MAX_NOTE_LENGTH
from apps.core.models import LockingQuerySet
from apps.fleet.models import MAX_RESOURCE_NAME_LENGTH, Cluster, Device, Node
from apps.sessions.models import Run


class Source(models.TextChoices):
    DCGM = "dcgm", "DCGM"
    AGENT = "agent", "the agent"
    HAMI = "hami", "HAMi"
    PLUGIN = "plugin", "the device plugin"
    LABEL = "label", "AMD's node label"
    KUBELET = "kubelet", "the kubelet"


class DeviceHealthQuerySet(models.QuerySet["DeviceHealth"]):
    def visible_to(self, user: User) -> Self:
        return self.in_fleet() if user.is_super_admin else self.none()

    def in_fleet(self) -> Self:
        return self.filter(node__deleted=False)

    def with_standing(self) -> Self:
        """Everything that `standing` reads, in two queries."""
        faults = Prefetch("faults", Fault.objects.open(), to_attr="open_faults")
        return self.select_related("node__cluster", "card").prefetch_related(faults)


class DeviceHealth(models.Model):
    """What is known of one GPU or NIC. A card's row has the card's id.

    A resource whose devices nothing names has one row for them all.
    """

    class Kind(models.TextChoices):
        GPU = "gpu", "GPU"
        NIC = "nic", "NIC"
        UNNAMED = "unnamed"

    id = id_field("dev")
    node = models.ForeignKey(Node, models.PROTECT, related_name="device_healths")
    kind = models.CharField(max_length=10, choices=Kind)
    name = models.CharField(max_length=MAX_RESOURCE_NAME_LENGTH, help_text="A UUID, a PCI address or AMD's number.")
    resource = models.CharField(max_length=MAX_RESOURCE_NAME_LENGTH)
    card = models.OneToOneField(Device, models.PROTECT, null=True, blank=True, related_name="health")
    returned_at = models.DateTimeField("last returned to service", null=True, blank=True)

    # Each device has one source that reports its condition. A card has HAMi and DCGM besides.
    reporter = models.CharField(max_length=10, choices=Source)
    reported_at = models.DateTimeField(null=True, blank=True)
    failing_since = models.DateTimeField(null=True, blank=True)
    missing_since = models.DateTimeField(null=True, blank=True, help_text="Of a card that vanished under a run.")
    is_listed = models.BooleanField(default=True)
    holder = models.ForeignKey(Run, models.PROTECT, null=True, blank=True, related_name="+", help_text="Of a NIC.")
    temperature_celsius = models.SmallIntegerField("temperature (°C)", null=True, blank=True)
    corrected_ecc_errors = models.PositiveBigIntegerField("corrected ECC errors", null=True, blank=True)
    uncorrected_ecc_errors = models.PositiveBigIntegerField("uncorrected ECC errors", null=True, blank=True)

    dcgm_memory = models.JSONField(default=dict, blank=True)  # A `dcgm.Memory`.
    dcgm_quiet_at = models.DateTimeField(null=True, blank=True)  # Kept up only while its node needs attention.

    objects = DeviceHealthQuerySet.as_manager()

    class Meta:
        ordering = ["node_id", "kind", "name"]
        constraints = [models.UniqueConstraint(fields=["node", "reporter", "kind", "name"], name="device_watched_once")]
        verbose_name = "device"

    def __str__(self) -> str:
        return f"{self.label} on {self.node}"

    @property
    def label(self) -> str:
        if self.card:
            return f"Card {self.card.index}"
        return self.name if self.kind == self.Kind.UNNAMED else f"{self.get_kind_display()} {self.name}"

    @property
    def is_present(self) -> bool:
        return self.node.present and (self.card.present if self.card else self.is_listed)

    @cached_property
    def open_faults(self) -> list["Fault"]:
        return list(self.faults.open())

    @property
    def fault(self) -> "Fault | None":
        """What keeps it out of service."""
        return self.open_faults[0] if self.open_faults else None

    @property
    def needs_cordon(self) -> bool:
        """Whether it is out with a fatal Xid that came since its node was last uncordoned."""
        if self.fault is None or self.fault.last_xid_at is None:
            return False
        return self.node.uncordoned_at is None or self.fault.last_xid_at >= self.node.uncordoned_at


class FaultQuerySet(models.QuerySet["Fault"]):
    def visible_to(self, user: User) -> Self:
        return self.filter(device__in=DeviceHealth.objects.visible_to(user))

    def open(self) -> Self:
        return self.filter(closed_at=None)


class Fault(models.Model):
    """One spell out of service, however many sources report it."""

    class Hold(models.TextChoices):
        ADMIN = "admin", "An admin fenced it"
        FLAPPING = "flapping", "It keeps failing"

    class Outcome(models.TextChoices):
        REBOOT = "reboot", "Its node restarted"
        PROBATION = "probation", "It stayed healthy through its probation"
        ADMIN = "admin", "An admin returned it"

    id = id_field("flt")
    device = models.ForeignKey(DeviceHealth, models.PROTECT, related_name="faults")
    opened_at = models.DateTimeField(default=timezone.now)
    failed_at = models.DateTimeField(null=True, blank=True, help_text="Empty if it was only fenced.")
    reason = models.TextField(blank=True)
    xid = models.PositiveSmallIntegerField(null=True, blank=True, help_text="The first fatal one.")
    last_xid_at = models.DateTimeField("last fatal Xid", null=True, blank=True)
    sources = models.JSONField(default=list, blank=True)
    runs = models.ManyToManyField(Run, blank=True, related_name="+", help_text="Those whose owners have been told.")

    hold = models.CharField(max_length=10, choices=Hold, blank=True, help_text="Why only an admin can return it.")
    note = models.CharField(max_length=MAX_NOTE_LENGTH, blank=True)
    boot_id = models.CharField(max_length=64, blank=True)
    rebooted_at = models.DateTimeField(null=True, blank=True)
    healthy_since = models.DateTimeField(null=True, blank=True)
    healthy_until = models.DateTimeField(null=True, blank=True)

    closed_at = models.DateTimeField(null=True, blank=True, db_index=True)
    outcome = models.CharField(max_length=10, choices=Outcome, blank=True)

    objects = FaultQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        constraints = [models.UniqueConstraint(fields=["device"], condition=Q(closed_at=None), name="one_open_fault")]

    def __str__(self) -> str:
        return f"{self.summary}: {self.device}"

    @property
    def summary(self) -> str:
        if self.failed_at is None:
            return "Fenced"
        return f"Xid {self.xid}" if self.xid else "Failed"


class HealthEvent(models.Model):
    """A row in a device's history. Repeats of an Xid within an hour share one."""

    device = models.ForeignKey(DeviceHealth, models.PROTECT, related_name="history")
    at = models.DateTimeField(default=timezone.now)
    last_at = models.DateTimeField(default=timezone.now, db_index=True)
    count = models.PositiveIntegerField(default=1)
    source = models.CharField(max_length=10, choices=Source, blank=True)
    xid = models.PositiveSmallIntegerField(null=True, blank=True)
    message = models.TextField()

    class Meta:
        ordering = ["-id"]
        verbose_name = "device event"

    def __str__(self) -> str:
        return self.message


class NodeWatch(models.Model):
    """What a node's programs last said. Whoever writes the health of its devices locks this row, after the fleet."""

    node = models.OneToOneField(Node, models.PROTECT, primary_key=True, related_name="watch")
    cards_at = models.DateTimeField("agent reported", null=True, blank=True)
    plugin_at = models.DateTimeField("device plugin reported", null=True, blank=True)
    exporter_problem = models.TextField(blank=True, help_text="Why AMD's exporter does not answer.")
    exporter_failed_at = models.DateTimeField("exporter last failed", null=True, blank=True)
    admins_know = models.BooleanField(default=False)

    objects = LockingQuerySet["NodeWatch"].as_manager()

    class Meta:
        verbose_name = "watched node"

    def __str__(self) -> str:
        return str(self.node)


class XidWatch(models.Model):
    """How far a cluster's Xids have been read from its Prometheus."""

    cluster = models.OneToOneField(Cluster, models.PROTECT, primary_key=True, related_name="+")
    read_at = models.DateTimeField(null=True, blank=True)
    problem = models.TextField(blank=True, help_text="In the latest try.")

    class Meta:
        verbose_name = "DCGM reading"

    def __str__(self) -> str:
        return str(self.cluster)
