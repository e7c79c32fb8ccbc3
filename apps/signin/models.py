from typing import ClassVar, Self, cast

from allauth.mfa.models import Authenticator
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models import Q
from django.utils import timezone

from apps.accounts.models import GROUP_ROLES, MEMBERSHIP_ROLE_CHOICES, Group, Membership, Organization, Role, User
from apps.accounts.scopes import Scope
from apps.core.fields import id_field

MAX_CLAIM_LENGTH = 255
MAX_MAPPINGS_PER_SCOPE = 100


class Identity(models.Model):
    """Who a person is at the provider. An address can change hands, and a subject cannot."""

    id = id_field("idn")
    user = models.ForeignKey(User, models.PROTECT, related_name="identities")
    issuer = models.CharField(max_length=MAX_CLAIM_LENGTH)
    subject = models.CharField(max_length=MAX_CLAIM_LENGTH)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        verbose_name_plural = "identities"
        constraints = [
            models.UniqueConstraint(fields=["issuer", "subject"], name="one_person_per_subject"),
            models.UniqueConstraint(fields=["issuer", "user"], name="one_subject_per_person"),
        ]

    def __str__(self) -> str:
        return f"{self.user} at {self.issuer}"


class ClaimMappingQuerySet(models.QuerySet["ClaimMapping"]):
    def visible_to(self, user: User) -> Self:
        if user.is_super_admin:
            return self
        return self.filter(
            Q(group__in=user.administered_groups()) | Q(organization__in=user.administered_organizations())
        )


class ClaimMapping(models.Model):
    """Whoever signs in with this value in their groups claim gets this role."""

    id = id_field("map")
    value = models.CharField(
        "group at the provider",
        max_length=MAX_CLAIM_LENGTH,
        help_text="Exactly as the provider sends it, capitals included: a name, a path or an id.",
    )
    role = models.CharField(max_length=20, choices=MEMBERSHIP_ROLE_CHOICES, default=Role.MEMBER)
    group = models.ForeignKey(Group, models.CASCADE, null=True, blank=True, related_name="claim_mappings")
    organization = models.ForeignKey(
        Organization,
        models.CASCADE,
        null=True,
        blank=True,
        related_name="claim_mappings",
        help_text="For an org admin.",
    )
    # An org_admin's word does not reach beyond their organization, and a super_admin's does.
    needs_consent = models.BooleanField(default=False, db_default=False, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    objects = ClaimMappingQuerySet.as_manager()

    class Meta:
        ordering = ["value", "id"]
        constraints = [
            models.CheckConstraint(
                condition=Q(role=Role.ORG_ADMIN, organization__isnull=False, group__isnull=True)
                | Q(role__in=GROUP_ROLES, organization__isnull=True, group__isnull=False),
                name="mapping_role_matches_scope",
                violation_error_message="An org_admin takes an organization; every other role takes a group.",
            ),
            models.UniqueConstraint(
                fields=["value", "group"],
                name="one_mapping_per_group",
                violation_error_message="That is already mapped to this group.",
            ),
            models.UniqueConstraint(
                fields=["value", "organization"],
                name="one_mapping_per_organization",
                violation_error_message="That is already mapped to this organization.",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.value} as {self.role} of {self.group or self.organization}"

    def clean(self) -> None:
        if self.group and self.group.personal_for_id:
            raise ValidationError("Nobody else can join a person's own group.")
        if self.group and self.group.archived_at:
            raise ValidationError(f"{self.group} is archived, so nobody can join it.")

    @property
    def scope(self) -> Scope:
        if scope := self.group or self.organization:
            return scope
        raise ValidationError("Name a group or, for an org_admin, an organization.")


class MappedMembership(models.Model):
    """Marks a membership that claims made, and that they may therefore change or end."""

    id = id_field("mpm")
    membership = models.OneToOneField(Membership, models.CASCADE, related_name="mapped")
    role = models.CharField(
        max_length=20, choices=MEMBERSHIP_ROLE_CHOICES, help_text="What the claims said at the last sign-in."
    )

    def __str__(self) -> str:
        return str(self.membership)


class ClaimedRoleQuerySet(models.QuerySet["ClaimedRole"]):
    def visible_to(self, user: User) -> Self:
        return self.filter(user=user)


class ClaimedRole(models.Model):
    """What a person's claims gave them in one group or organization at their last sign-in, held or not."""

    id = id_field("clr")
    user = models.ForeignKey(User, models.CASCADE, related_name="claimed_roles")
    group = models.ForeignKey(Group, models.CASCADE, null=True, blank=True, related_name="+")
    organization = models.ForeignKey(Organization, models.CASCADE, null=True, blank=True, related_name="+")
    value = models.CharField(max_length=MAX_CLAIM_LENGTH, blank=True)
    role = models.CharField(max_length=20, choices=MEMBERSHIP_ROLE_CHOICES)
    has_joined = models.BooleanField(default=False, help_text="If so, a membership that has ended stays ended.")
    confirmed_at = models.DateTimeField(default=timezone.now)

    objects = ClaimedRoleQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["user", "group"], name="one_claimed_role_per_group"),
            models.UniqueConstraint(fields=["user", "organization"], name="one_claimed_role_per_organization"),
        ]

    def __str__(self) -> str:
        return f"{self.user} as {self.role} of {self.scope}"

    @property
    def scope(self) -> Scope:
        return cast(Scope, self.group or self.organization)


class Attempt(models.Model):
    """Something that a limit counts: a guess that has not proved right, or a mail that a stranger can cause."""

    class Kind(models.TextChoices):
        PASSWORD = "password"  # noqa: S105 (it is no secret)
        CODE = "code"
        MAIL_REQUEST = "mail_request"
        MAIL = "mail"

    id = id_field("att")
    kind = models.CharField(max_length=20, choices=Kind)
    subject = models.CharField(max_length=64, blank=True, db_index=True)
    network = models.CharField(max_length=64, blank=True, db_index=True)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return f"{self.kind} from {self.network}"


class AuthenticatorAppManager(models.Manager["AuthenticatorApp"]):
    def get_queryset(self) -> models.QuerySet["AuthenticatorApp"]:
        return super().get_queryset().filter(type=Authenticator.Type.TOTP)


class AuthenticatorApp(Authenticator):  # type: ignore[misc]  # allauth has no types.
    """A person's TOTP secret, encrypted. Their recovery codes are another row of the same table."""

    objects: ClassVar[AuthenticatorAppManager] = AuthenticatorAppManager()

    class Meta:
        proxy = True

    def __str__(self) -> str:
        return str(self.user)
