from typing import Self

from django.db import models
from django.db.models import Q

from apps.accounts.models import Group, Organization, User
from apps.core.fields import id_field
from apps.storage.models.volumes import Volume


class VolumeShareQuerySet(models.QuerySet["VolumeShare"]):
    def visible_to(self, user: User) -> Self:
        if user.is_super_admin:
            return self
        return self.filter(Q(volume__owner=user) | Q(group__in=user.administered_groups()))


class VolumeShare(models.Model):
    """Lets a group's members, or one of them, mount a volume in that group's sessions."""

    id = id_field("vsh")
    volume = models.ForeignKey(Volume, models.CASCADE, related_name="shares")
    group = models.ForeignKey(Group, models.CASCADE, related_name="+")
    user = models.ForeignKey(
        User, models.CASCADE, null=True, blank=True, related_name="+", help_text="Empty is everyone in the group."
    )
    writable = models.BooleanField(default=False)

    objects = VolumeShareQuerySet.as_manager()

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(fields=["volume", "group", "user"], name="one_share_per_person"),
            models.UniqueConstraint(fields=["volume", "group"], condition=Q(user=None), name="one_share_per_group"),
        ]

    def __str__(self) -> str:
        return f"{self.volume} for {self.user or self.group}"


class VolumeGrantQuerySet(models.QuerySet["VolumeGrant"]):
    def visible_to(self, user: User) -> Self:
        if user.is_super_admin:
            return self
        groups = user.administered_groups()
        return self.filter(
            Q(group__in=groups)
            | Q(organization__in=groups.values("organization"))
            | Q(organization__in=user.administered_organizations())
        )

    def covering(self, group: Group) -> Self:
        return self.filter(Q(group=group) | Q(group=None, organization=group.organization_id))


class VolumeGrant(models.Model):
    """The most that the admins of a group, or of an organization's groups, may share of a registered volume."""

    id = id_field("vgr")
    volume = models.ForeignKey(Volume, models.CASCADE, related_name="grants", limit_choices_to={"group": None})
    group = models.ForeignKey(Group, models.CASCADE, null=True, blank=True, related_name="+")
    organization = models.ForeignKey(Organization, models.CASCADE, null=True, blank=True, related_name="+")
    writable = models.BooleanField(default=False, help_text="Whether its admins may share it read-write.")

    objects = VolumeGrantQuerySet.as_manager()

    class Meta:
        ordering = ["id"]
        constraints = [
            models.CheckConstraint(
                condition=Q(group=None) ^ Q(organization=None),
                name="volume_grant_has_one_scope",
                violation_error_message="Name either a group or an organization.",
            ),
            models.UniqueConstraint(fields=["volume", "group"], name="one_volume_grant_per_group"),
            models.UniqueConstraint(fields=["volume", "organization"], name="one_volume_grant_per_organization"),
        ]

    def __str__(self) -> str:
        return f"{self.volume} for {self.group or self.organization}"
