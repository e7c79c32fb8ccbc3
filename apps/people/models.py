from typing import Self, cast

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from apps.accounts.models import GROUP_ROLES, MEMBERSHIP_ROLE_CHOICES, Group, Organization, Role, User
from apps.core.fields import id_field
from apps.core.mail import has_mail_server
from apps.core.models import LockingQuerySet, Row


class ScopedQuerySet(LockingQuerySet[Row]):
    def visible_to(self, user: User) -> Self:
        if user.is_super_admin:
            return self
        return self.filter(
            Q(group__in=user.administered_groups()) | Q(organization__in=user.administered_organizations())
        )


class Scoped(models.Model):
    group = models.ForeignKey(Group, models.CASCADE, null=True, blank=True, related_name="+")
    organization = models.ForeignKey(Organization, models.CASCADE, null=True, blank=True, related_name="+")
    created_by = models.ForeignKey(User, models.PROTECT, null=True, blank=True, editable=False, related_name="+")
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    membership_expires_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        abstract = True

    @property
    def scope(self) -> Group | Organization:
        return cast(Group | Organization, self.group or self.organization)


class InvitationQuerySet(ScopedQuerySet["Invitation"]):
    def unanswered(self) -> Self:
        return self.filter(accepted_at=None, declined_at=None, revoked_at=None)

    def addressed_to(self, user: User) -> Self:
        """Those that they can answer when signed in, with no link."""
        return self.filter(email=user.email, already_added=False)

    def usable(self) -> Self:
        return self.unanswered().filter(expires_at__gt=timezone.now())

    def due(self) -> Self:
        return self.usable().filter(email_due_at__lte=timezone.now())


class Invitation(Scoped):
    """Its own outbox too. The link's secret is made when the mail is sent, and only its hash is kept."""

    id = id_field("inv")
    email = models.EmailField(db_index=True)
    role = models.CharField(max_length=20, choices=MEMBERSHIP_ROLE_CHOICES, default=Role.MEMBER)
    already_added = models.BooleanField(default=False, help_text="The link then only sets a first password.")
    digest = models.CharField(max_length=64, blank=True, editable=False)
    expires_at = models.DateTimeField()
    email_due_at = models.DateTimeField(null=True, blank=True, db_index=True)
    sent_at = models.DateTimeField(null=True, blank=True)
    was_not_mailed = models.BooleanField(
        default=False, db_default=False, help_text="There was no mail server, or it was handed over."
    )
    credits_micros = models.PositiveBigIntegerField(
        default=0, db_default=0, help_text="From an import, and paid on acceptance."
    )
    imported_total_micros = models.PositiveBigIntegerField(
        default=0, db_default=0, help_text="Imports give no more in all."
    )
    times_resent = models.PositiveSmallIntegerField(default=0)
    accepted_at = models.DateTimeField(null=True, blank=True)
    declined_at = models.DateTimeField(null=True, blank=True)
    revoked_at = models.DateTimeField(null=True, blank=True)

    objects = InvitationQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.CheckConstraint(
                condition=Q(role=Role.ORG_ADMIN, organization__isnull=False, group=None)
                | Q(role__in=GROUP_ROLES, organization=None, group__isnull=False)
                | Q(already_added=True, organization=None, group=None),
                name="invitation_role_matches_scope",
                violation_error_message="An org_admin takes an organization; every other role takes a group.",
            )
        ]

    def __str__(self) -> str:
        return self.email

    def link(self, secret: str) -> str:
        return f"{settings.PUBLIC_URL}{reverse('invitation', args=[self.pk])}?key={secret}"

    @property
    def state(self) -> str:
        if self.accepted_at or self.revoked_at:
            return "accepted" if self.accepted_at else "revoked"
        if self.declined_at:
            return "declined"
        if self.expires_at <= timezone.now():
            return "expired"
        if self.email_due_at:
            return "sending" if has_mail_server() else "not_sent"
        if self.was_not_mailed:
            return "not_sent"
        return "sent" if self.sent_at else "undeliverable"


class Departure(models.Model):
    """Someone left by their own act, so only an invitation that they accept brings them back."""

    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    group = models.ForeignKey(Group, models.CASCADE, null=True, blank=True, related_name="+")
    organization = models.ForeignKey(Organization, models.CASCADE, null=True, blank=True, related_name="+")

    def __str__(self) -> str:
        return f"{self.user} left {self.group or self.organization}"


class TermEnd(models.Model):
    """The course of a group's end of term. The dates are the group's own, since the apps below need them."""

    group = models.OneToOneField(Group, models.CASCADE, primary_key=True, related_name="term_end")
    ordered_by = models.ForeignKey(User, models.PROTECT, related_name="+")
    is_reminded = models.BooleanField(default=False)
    is_wound_up = models.BooleanField(default=False, help_text="Nothing is left to end or to erase.")
    refills = models.JSONField(default=list, blank=True, help_text="As they were at the end, for next term.")
    successor = models.OneToOneField(Group, models.SET_NULL, null=True, blank=True, related_name="follows")

    class Meta:
        verbose_name = "end of term"
        verbose_name_plural = "ends of term"

    def __str__(self) -> str:
        return f"End of the term of {self.group}"


class ImportQuerySet(ScopedQuerySet["Import"]):
    pass


class Import(Scoped):
    """An uploaded spreadsheet, between its preview and its result."""

    id = id_field("imp")
    file_name = models.CharField(max_length=255)
    notes = models.JSONField(default=list, blank=True)
    rows = models.JSONField(default=list, blank=True)
    source = models.JSONField(null=True, blank=True, help_text="The file and the choices for it, until it is applied.")
    layout = models.JSONField(null=True, blank=True)
    results = models.JSONField(null=True, blank=True)
    applied_at = models.DateTimeField(null=True, blank=True)

    objects = ImportQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.file_name


class ImportHabit(models.Model):
    """How someone last chose to read files of one shape."""

    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    shape = models.CharField(max_length=64)
    columns = models.JSONField(help_text="What each heading means.")
    roles = models.JSONField(help_text="What each role or status stands for.")
    used_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "shape"], name="one_import_habit_per_shape")]

    def __str__(self) -> str:
        return f"How {self.user} reads a list"


class ImportedCredit(models.Model):
    """What imports have given a person in a group. A balance cannot tell, since they spend it."""

    id = id_field("imc")
    user = models.ForeignKey(User, models.PROTECT, related_name="+")
    group = models.ForeignKey(Group, models.CASCADE, null=True, blank=True, related_name="+")
    total_micros = models.PositiveBigIntegerField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["user", "group"], name="one_imported_total_per_group"),
            models.UniqueConstraint(fields=["user"], condition=Q(group=None), name="one_imported_total_without_group"),
        ]

    def __str__(self) -> str:
        return f"Credit imported for {self.user}"
