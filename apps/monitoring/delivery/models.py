from typing import Self
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator
from django.db import models
from django.db.models import Q
from django.utils import timezone

from apps.accounts.models import Group, User
from apps.accounts.standing import still_admin
from apps.core.addresses import origin_of
from apps.core.fields import id_field
from apps.core.ids import ID_LENGTH
from apps.core.limits import MAX_NOTE_LENGTH
from apps.core.models import LockingQuerySet
from apps.fleet import validators
from apps.fleet.models import Cluster

MAX_EXTRA_SERIES = 100_000


class State(models.TextChoices):
    REFUSED = "refused"
    OFF = "off"
    PENDING = "pending"
    DELIVERING = "delivering"
    FAILING = "failing"


class MetricAccessQuerySet(LockingQuerySet["MetricAccess"]):
    def visible_to(self, user: User) -> Self:
        return self if user.is_super_admin else self.filter(group__in=Group.objects.visible_to(user))

    def resources(self) -> Self:
        return self.exclude(resource_uid="")

    def orphaned(self) -> Self:
        """Those whose spec was written by someone who has not been an admin ever since."""
        written = self.filter(specified_by__isnull=False)
        return written.exclude(pk__in=self.filter(still_admin("specified_by", since="specified_at")).values("pk"))

    def leased(self) -> Self:
        return self.filter(leased_until__gt=timezone.now())

    def due(self) -> Self:
        return self.filter(due_at__lte=timezone.now(), cluster__retired_at=None).order_by("due_at")


class MetricAccess(models.Model):
    """Some of a group's metrics in one cluster, and where to deliver them."""

    id = id_field("mac")
    group = models.ForeignKey(Group, models.PROTECT, related_name="metric_accesses")
    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="metric_accesses")
    namespace = models.CharField(max_length=63, editable=False)  # Where its Services and Secrets are.
    name = models.CharField(max_length=253)
    resource_uid = models.CharField("resource UID", max_length=64, blank=True, editable=False)
    spec = models.JSONField(default=dict, blank=True, editable=False)
    revision = models.PositiveBigIntegerField(default=1, editable=False)  # A resource's generation.
    secrets_reference = models.CharField(max_length=ID_LENGTH, blank=True, editable=False)
    refusal = models.TextField(blank=True, editable=False)  # Of a resource's spec, or why an orphan was stopped.
    specified_by = models.ForeignKey(User, models.PROTECT, null=True, blank=True, editable=False, related_name="+")
    specified_at = models.DateTimeField(null=True, blank=True, editable=False)
    isolation_lifted = models.BooleanField(
        default=False,
        help_text="Deliver every tenant's series, as metricIsolation: false asks. Changing the spec takes this back.",
    )
    extra_series = models.PositiveIntegerField(
        default=0, validators=[MaxValueValidator(MAX_EXTRA_SERIES)], help_text="Allowed on top of the group's cap."
    )
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    due_at = models.DateTimeField(null=True, blank=True, editable=False, db_index=True)  # Empty while off or refused.
    leased_until = models.DateTimeField(null=True, blank=True, editable=False)
    collected_until = models.DateTimeField(null=True, blank=True, editable=False)
    series_count = models.PositiveIntegerField("series", default=0, editable=False)
    matched = models.JSONField(default=list, blank=True, editable=False)
    unmatched = models.JSONField(default=list, blank=True, editable=False)  # Each a `pattern` with its `nearest`.
    error = models.TextField(blank=True, editable=False)  # Of the latest pass, apart from its replicas' own.
    last_gap = models.TextField(blank=True, editable=False)  # The latest samples that were given up, and why.

    objects = MetricAccessQuerySet.as_manager()

    class Meta:
        ordering = ["name", "id"]
        verbose_name = "metric delivery"
        verbose_name_plural = "metric deliveries"
        constraints = [
            models.UniqueConstraint(
                fields=["cluster", "resource_uid"], condition=~Q(resource_uid=""), name="resource_taken_in_once"
            ),
            models.UniqueConstraint(
                fields=["group", "name"],
                condition=Q(resource_uid=""),
                name="delivery_name_unique_in_group",
                violation_error_message="The group already has a delivery of this name.",
            ),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def is_resource(self) -> bool:
        return bool(self.resource_uid)

    @property
    def wants_all_tenants(self) -> bool:
        return self.spec.get("metricIsolation") is False

    @property
    def replicas(self) -> list["Cursor"]:
        return [cursor for cursor in self.cursors.all() if cursor.is_current and self.due_at]

    @property
    def series_delivered(self) -> int:
        return max((cursor.series_count for cursor in self.replicas), default=0)

    @property
    def last_error(self) -> str:
        of_replicas = [f"{cursor.replica}: {cursor.error}" for cursor in self.replicas if cursor.error]
        return self.refusal or " ".join(filter(None, [self.error, *of_replicas]))

    @property
    def state(self) -> State:
        if self.due_at is None:
            return State.REFUSED if self.refusal else State.OFF
        if self.last_error:
            return State.FAILING
        return State.DELIVERING if self.collected_until else State.PENDING


class Cursor(models.Model):
    """How far one replica has been written."""

    access = models.ForeignKey(MetricAccess, models.CASCADE, related_name="cursors")
    replica = models.CharField(max_length=500)  # A pod's name, or a URL.
    disk = models.CharField(max_length=400, blank=True)  # A replica with another one starts again.
    is_current = models.BooleanField(default=True)  # One that has gone is remembered, in case it comes back.
    delivered_until = models.DateTimeField()
    spec = models.JSONField(default=dict, blank=True)  # As last written. Series that a new one leaves out are ended.
    series_count = models.PositiveIntegerField("series", default=0)
    failures = models.PositiveIntegerField(default=0)  # In a row.
    crashes = models.PositiveIntegerField(default=0)  # Times that it answered 500 to the batch that is next.
    retry_at = models.DateTimeField(null=True, blank=True)
    error = models.TextField(blank=True)

    class Meta:
        ordering = ["replica"]
        constraints = [models.UniqueConstraint(fields=["access", "replica"], name="one_cursor_per_replica")]

    def __str__(self) -> str:
        return self.replica


class AllowedHostQuerySet(models.QuerySet["AllowedHost"]):
    def visible_to(self, user: User) -> Self:
        return self if user.is_super_admin else self.filter(Q(group=None) | Q(group__in=Group.objects.visible_to(user)))

    def open_to(self, group: Group) -> Self:
        return self.filter(Q(group=None) | Q(group=group))


class AllowedHost(models.Model):
    """Somewhere outside their own namespaces that teams may deliver to."""

    id = id_field("hst")
    origin = models.CharField(
        max_length=300,
        validators=[validators.url],
        help_text="As in https://metrics.example.org:9009. Teams choose the path, the headers and the labels.",
    )
    group = models.ForeignKey(
        Group, models.CASCADE, null=True, blank=True, related_name="allowed_hosts", help_text="Empty is every group."
    )
    note = models.CharField(max_length=MAX_NOTE_LENGTH, blank=True)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    objects = AllowedHostQuerySet.as_manager()

    class Meta:
        ordering = ["origin"]

    def __str__(self) -> str:
        return self.origin

    def clean(self) -> None:
        try:
            validators.url(self.origin)
            path = urlsplit(self.origin).path
        except ValidationError:
            return  # The field has said so.
        except ValueError:
            raise ValidationError({"origin": "This is not an address."}) from None
        if path.strip("/"):
            raise ValidationError({"origin": "Leave the path out: every path of the host is allowed."})
        self.origin = origin_of(self.origin)
