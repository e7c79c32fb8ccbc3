"""What the admins of a group or an organization take off the policies."""

from typing import Self, cast

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import Q

from apps.accounts.models import Group, Organization, Role, User
from apps.catalog.models.policies import MAX_POLICY_CPUS, MAX_POLICY_GIB, MAX_POLICY_GPUS, MAX_POLICY_HOURS, cap
from apps.core import limits
from apps.core.fields import FixedPointField, id_field

SHORTEST_TIME_SECONDS = 300
# In a policy, 0 turns each of these off.
TIMES = ("idle_timeout_seconds", "max_runtime_seconds", "unused_gpu_timeout_seconds")


class RestrictionQuerySet(models.QuerySet["Restriction"]):
    def visible_to(self, user: User) -> Self:
        if user.is_super_admin:
            return self
        return self.filter(
            Q(organization__in=Organization.objects.visible_to(user)) | Q(group__in=Group.objects.visible_to(user))
        )

    def storage_shares(self, organization_id: str) -> dict[str, int]:
        """The GiB that an organization's admins have set aside for each of its groups, by the group's id."""
        shares = self.filter(group__organization=organization_id, set_by=Role.ORG_ADMIN)
        return {pk: gib for pk, gib in shares.values_list("group", "max_group_storage_gib") if gib is not None}


def _time(label: str) -> "models.PositiveIntegerField[int | None, int | None]":
    shortest = MinValueValidator(SHORTEST_TIME_SECONDS, "Give at least 5 minutes, or none to keep the limit above.")
    return models.PositiveIntegerField(
        label, null=True, blank=True, validators=[shortest, MaxValueValidator(limits.MAX_POLICY_SECONDS)]
    )


class Restriction(models.Model):
    """Limits that hold beside the policies and beside each other, so that none can loosen another.

    Its fields are named like a policy's. It has none that could favour anyone, such as `priority`, or delete files.
    """

    id = id_field("lim")
    group = models.ForeignKey(Group, models.CASCADE, null=True, blank=True, related_name="restrictions")
    organization = models.ForeignKey(Organization, models.CASCADE, null=True, blank=True, related_name="restrictions")
    set_by = models.CharField(
        max_length=20,
        choices=[(role.value, role.label) for role in (Role.ORG_ADMIN, Role.GROUP_ADMIN)],
        help_text="Whose limits these are. A group's own admins can change only theirs.",
    )

    max_gpu_milli = FixedPointField("GPUs at once", places=3, maximum=MAX_POLICY_GPUS, null=True, blank=True)
    max_concurrent_sessions = cap("sessions at once", limits.MAX_SESSIONS_PER_PERSON)
    idle_timeout_seconds = _time("idle timeout (seconds)")
    max_runtime_seconds = _time("maximum runtime (seconds)")
    max_cpu_millis = FixedPointField("CPUs at once", places=3, maximum=MAX_POLICY_CPUS, null=True, blank=True)
    max_memory_mib = cap("memory at once (MiB)", 2**30)
    unused_gpu_timeout_seconds = _time("unused GPU timeout (seconds)")
    max_keep_running_seconds = cap("“keep running” cap (seconds)", limits.MAX_POLICY_SECONDS)
    max_booked_hours = cap("booked GPU-hours a week", MAX_POLICY_HOURS)
    max_workspace_gib = models.PositiveIntegerField(
        "workspace size (GiB)",
        null=True,
        blank=True,
        validators=[MinValueValidator(1), MaxValueValidator(limits.MAX_WORKSPACE_GIB)],
    )
    max_storage_gib = cap("storage (GiB)", MAX_POLICY_GIB)
    max_group_storage_gib = cap("storage of a whole group (GiB)", MAX_POLICY_GIB)

    objects = RestrictionQuerySet.as_manager()

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=Q(group__isnull=False, organization=None, set_by__in=["org_admin", "group_admin"])
                | Q(group=None, organization__isnull=False, set_by="org_admin"),
                name="restriction_has_one_scope",
            ),
            models.UniqueConstraint(fields=["group", "set_by"], name="one_restriction_per_group_and_role"),
            models.UniqueConstraint(fields=["organization"], name="one_restriction_per_organization"),
        ]

    def __str__(self) -> str:
        return f"Limits in {self.scope}"

    def clean(self) -> None:
        if self.organization_id and self.set_by != Role.ORG_ADMIN:
            raise ValidationError({"set_by": "An organization's limits are set by its org_admins."})

    @property
    def scope(self) -> Group | Organization:
        return cast(Group | Organization, self.group or self.organization)


RESTRICTABLE = tuple(field.name for field in Restriction._meta.fields if field.null and not field.is_relation)
