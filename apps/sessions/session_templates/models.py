import hashlib
from typing import Self

from django.conf import settings
from django.db import models
from django.db.models import Exists, F, OuterRef, Q
from django.urls import reverse
from django.utils import timezone
from django.utils.functional import cached_property

from apps.accounts.models import Group, Membership, Role, User
from apps.catalog.models import Image, Offering, Preset
from apps.core.fields import id_field
from apps.core.limits import MAX_NAME_LENGTH, MAX_NOTE_LENGTH, MAX_PATH_LENGTH
from apps.core.models import LockingQuerySet
from apps.core.names import check_name_is_distinct
from apps.sessions.models import GpuColumns, Session
from apps.sessions.orders import Size
from apps.sessions.pricing import Price
from apps.sessions.projects.models import Project
from apps.sessions.session_templates.limits import MAX_GIT_URL_LENGTH, MAX_SETUP_LENGTH
from apps.sessions.states import OPEN_STATES
from apps.storage.models import Volume

TERMS = {"staff_may_enter": "enter your session", "staff_may_collect": "collect files from your session"}


class SessionTemplateQuerySet(LockingQuerySet["SessionTemplate"]):
    def visible_to(self, user: User) -> Self:
        if user.is_super_admin:
            return self
        groups = Q(group__in=user.working_groups()) | Q(group__in=user.administered_groups())
        return self.filter(Q(owner=user) | (Q(owner=None) & groups))

    def known_to(self, user: User) -> Self:
        """Also those of a group whose guest they are, so that a link can tell them what is missing."""
        of_their_groups = Q(owner=None, group__in=Group.objects.visible_to(user))
        return self.filter(Q(pk__in=SessionTemplate.objects.visible_to(user).values("pk")) | of_their_groups)

    def offered_to(self, user: User) -> Self:
        """Those that they can open."""
        return self.filter(Q(owner=user) | Q(owner=None), group__in=user.working_groups())

    def of_group(self, group: Group) -> Self:
        """Without those that its members keep for themselves."""
        return self.filter(group=group, owner=None)

    def with_related(self) -> Self:
        related = self.select_related("group", "owner", "image", "preset", "offering", "starter_files")
        return related.prefetch_related("other_offerings", "volumes")


class SessionTemplate(GpuColumns):
    """What a session is made from. Each person who opens it has one session from it."""

    id = id_field("tpl")
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    description = models.CharField(max_length=MAX_NOTE_LENGTH, blank=True)
    group = models.ForeignKey(Group, models.CASCADE, related_name="templates")
    owner = models.ForeignKey(
        User, models.PROTECT, null=True, blank=True, related_name="+", help_text="Empty for one of the group's."
    )
    image = models.ForeignKey(Image, models.PROTECT, related_name="+")
    preset = models.ForeignKey(Preset, models.PROTECT, related_name="+")
    other_offerings = models.ManyToManyField(Offering, blank=True, related_name="+")
    spot = models.BooleanField(default=False)
    workspace_gib = models.PositiveIntegerField("workspace (GiB)", default=10)
    volumes = models.ManyToManyField(Volume, blank=True, related_name="+")
    revision = models.PositiveIntegerField(default=1, help_text="Counts the changes to its size and its volumes.")
    variables = models.JSONField(default=dict, blank=True)
    setup_command = models.TextField(max_length=MAX_SETUP_LENGTH, blank=True)
    staff_may_enter = models.BooleanField(default=False)
    staff_may_collect = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)

    objects = SessionTemplateQuerySet.as_manager()

    class Meta(GpuColumns.Meta):
        verbose_name = "template"
        ordering = ["name", "id"]
        constraints = [
            *GpuColumns.Meta.constraints,
            models.UniqueConstraint(
                fields=["group", "name"],
                condition=Q(owner=None),
                name="one_group_template_per_name",
                violation_error_message="The group already has a template of this name.",
            ),
            models.UniqueConstraint(
                fields=["group", "owner", "name"],
                name="one_own_template_per_name",
                violation_error_message="You already have a template of this name.",
            ),
            models.CheckConstraint(
                condition=Q(owner=None) | Q(staff_may_enter=False, staff_may_collect=False),
                name="own_template_is_closed_to_staff",
                violation_error_message="Only a group's template can let staff enter or collect.",
            ),
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("template", args=[self.pk])

    def clean(self) -> None:
        check_name_is_distinct(self, SessionTemplate.objects.filter(group=self.group_id, owner=self.owner_id))

    @property
    def link(self) -> str:
        """For a course page. It opens nothing for whoever is not in the group."""
        return settings.PUBLIC_URL + reverse("template_link", args=[self.pk])

    @cached_property
    def offerings(self) -> list[Offering]:
        return sorted([self.offering, *self.other_offerings.all()], key=str) if self.offering else []

    @property
    def sized(self) -> Session:
        """An unsaved session of its size, for describing and pricing that."""
        return Size.of(self).given_to(Session())

    @property
    def size_summary(self) -> str:
        return self.sized.size_summary

    @property
    def price(self) -> Price:
        return self.sized.asking_price

    @property
    def setup_digest(self) -> str:
        return self.setup_command and hashlib.sha256(self.setup_command.encode()).hexdigest()

    def may_be_changed_by(self, user: User) -> bool:
        return self.owner_id == user.pk if self.owner_id else user.administers(self.group)


class StarterFiles(models.Model):
    """What a template hands out just now, and where it comes from."""

    class Source(models.TextChoices):
        UPLOAD = "upload"
        VOLUME = "volume"
        GIT = "git"

    template = models.OneToOneField(SessionTemplate, models.CASCADE, primary_key=True, related_name="starter_files")
    project = models.ForeignKey(Project, models.PROTECT, null=True, blank=True, related_name="handouts")
    edition = models.PositiveIntegerField(default=0, help_text="Counts the times that the files have changed.")
    handed_out_at = models.DateTimeField(null=True, blank=True)
    chosen_by = models.ForeignKey(
        User, models.PROTECT, related_name="+", help_text="A volume is read with their rights."
    )
    source = models.CharField(max_length=10, choices=Source, default=Source.UPLOAD)
    volume = models.ForeignKey(Volume, models.SET_NULL, null=True, blank=True, related_name="+")
    git_url = models.CharField("git URL", max_length=MAX_GIT_URL_LENGTH, blank=True, help_text="Without its login.")
    encrypted_git_login = models.TextField(blank=True, editable=False)
    git_branch = models.CharField(max_length=255, blank=True)
    git_commit = models.CharField(max_length=64, blank=True)
    folder = models.CharField(max_length=MAX_PATH_LENGTH, blank=True, help_text="In the volume or the repository.")
    fetch_asked_at = models.DateTimeField(null=True, blank=True, db_index=True, help_text="Empty once it is done.")
    fetch_lease_until = models.DateTimeField(null=True, blank=True)
    fetched_at = models.DateTimeField(null=True, blank=True)
    problem = models.TextField(blank=True)

    class Meta:
        verbose_name_plural = "starter files"

    def __str__(self) -> str:
        return f"Starter files of {self.template}"


class SetupState(models.TextChoices):
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"


class TemplateSessionQuerySet(LockingQuerySet["TemplateSession"]):
    def visible_to(self, user: User) -> Self:
        return self.filter(session__in=Session.objects.visible_to(user))

    def open_to_staff(self) -> Self:
        return self._of_members().filter(staff_may_enter=True, template__staff_may_enter=True)

    def collectable(self) -> Self:
        return self._of_members().filter(staff_may_collect=True, template__staff_may_collect=True)

    def _of_members(self) -> Self:
        """What somebody agreed to as a member of the group ends when they leave it."""
        membership = Membership.objects.filter(user=OuterRef("user"), group=OuterRef("template__group"))
        return self.filter(Exists(membership), agreed_at__isnull=False)

    def owed_files(self) -> Self:
        """Those that run, and lack something that their template hands out."""
        is_behind = Q(edition__lt=F("template__starter_files__edition")) | Q(wants_missing_files=True)
        return self.filter(is_behind, session__state__in=OPEN_STATES)


class TemplateSession(models.Model):
    """One person's session from a template, and the terms that they were shown and went on under."""

    template = models.ForeignKey(SessionTemplate, models.CASCADE, related_name="sessions", db_index=False)
    session = models.OneToOneField(Session, models.CASCADE, related_name="from_template")
    user = models.ForeignKey(User, models.PROTECT, related_name="+")
    staff_may_enter = models.BooleanField(default=False)
    staff_may_collect = models.BooleanField(default=False)
    agreed_at = models.DateTimeField(null=True, blank=True, help_text="Empty until its owner has opened the link.")
    has_own_variables = models.BooleanField(
        default=False, help_text="Its owner's. They are left out unless asked for, since staff decide what runs here."
    )
    revision = models.PositiveIntegerField(default=0, help_text="The template's, when it last took size and volumes.")

    edition = models.PositiveIntegerField(default=0, help_text="Of the starter files that it has.")
    wants_missing_files = models.BooleanField(default=False)
    delivery_due_at = models.DateTimeField(null=True, blank=True, help_text="No delivery begins before this.")
    delivery_problem = models.TextField(blank=True)

    setup_digest = models.CharField(max_length=64, blank=True, help_text="Of the command that it last began.")
    setup_state = models.CharField(max_length=10, choices=SetupState, blank=True)
    setup_output = models.TextField(blank=True, help_text="The end of it, if it failed.")

    objects = TemplateSessionQuerySet.as_manager()

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["template", "user"], name="one_session_per_template_and_person")]

    def __str__(self) -> str:
        return f"{self.template} for {self.user}"

    @property
    def awaited_edition(self) -> int:
        """Of the starter files, or 0 if it has the latest. The first may still be on its way from its source."""
        files = getattr(self.template, "starter_files", None)
        latest = (files.edition or int(files.fetch_asked_at is not None)) if files else 0
        return latest if latest > self.edition else 0

    @property
    def waits_for(self) -> str:
        """What is still under way in a session that runs. Nobody has to wait for it."""
        if not self.session.is_open:
            return ""
        if self.awaited_edition and not self.delivery_problem:
            return "Copying the starter files."
        return "Running the setup command." if self.setup_state == SetupState.RUNNING else ""

    @property
    def has_seen_terms(self) -> bool:
        """All that the template asks for now."""
        template = self.template
        enter, collect = template.staff_may_enter, template.staff_may_collect
        return bool(self.agreed_at) and self.staff_may_enter >= enter and self.staff_may_collect >= collect

    @property
    def begins_at_the_link(self) -> bool:
        """Staff made it, so its owner has read no term yet, and work that they did in it could not be collected."""
        return not self.agreed_at and (self.template.staff_may_enter or self.template.staff_may_collect)


class HeldGroup(models.Model):
    """A group whose members run nothing but their sessions from its templates. Its leads are not held."""

    group = models.OneToOneField(Group, models.CASCADE, primary_key=True, related_name="held_to_templates")

    def __str__(self) -> str:
        return str(self.group)

    @staticmethod
    def memberships() -> "models.QuerySet[Membership]":
        return Membership.objects.filter(role=Role.MEMBER, group__held_to_templates__isnull=False)

    @classmethod
    def holds(cls, user: User, group: Group) -> bool:
        return cls.memberships().filter(user=user, group=group.pk).exists()
