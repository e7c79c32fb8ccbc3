import math
from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from typing import Any, ClassVar, Self, cast
from zoneinfo import ZoneInfo

from django.conf import settings
from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models
from django.db.models import Case, F, Q, Value, When
from django.db.models.functions import Coalesce, Concat
from django.utils import timezone
from django.utils.functional import cached_property
from django.utils.text import slugify

from apps.audit import services as audit
from apps.core import secret_store
from apps.core.errors import Forbidden, Refusal
from apps.core.fields import id_field
from apps.core.limits import MAX_NAME_LENGTH
from apps.core.models import LockingQuerySet
from apps.core.months import validate_time_zone
from apps.core.names import check_name_is_distinct

NAMESPACE_PREFIX = "gshare-"
LEAST_KEPT_AFTER_TERM = timedelta(days=14)


def kept_after_term() -> timedelta:
    """Never less than what is deleted can be restored for, which a lead cannot otherwise cut short."""
    return max(LEAST_KEPT_AFTER_TERM, timedelta(days=math.ceil(settings.WORKSPACE_RETENTION_HOURS / 24)))


class Archived(Refusal):
    code = "archived"

    def __init__(self, group: "Group") -> None:
        super().__init__(f"{group} is archived, so it takes no new work, people or credit.")


class Role(models.TextChoices):
    """From the most powerful to the least."""

    SUPER_ADMIN = "super_admin"
    ORG_ADMIN = "org_admin"
    GROUP_ADMIN = "group_admin"
    MEMBER = "member"
    GUEST = "guest"


MEMBERSHIP_ROLE_CHOICES = [(role.value, role.label) for role in Role if role != Role.SUPER_ADMIN]
WORKING_ROLES = [Role.GROUP_ADMIN, Role.MEMBER]
GROUP_ROLES = [*WORKING_ROLES, Role.GUEST]
ADMIN_ROLES = [Role.ORG_ADMIN, Role.GROUP_ADMIN]


def highest_role(memberships: Iterable["Membership"]) -> Role:
    held = {membership.role for membership in memberships}
    return next((role for role in Role if role in held), Role.MEMBER)


def zones_of(user_ids: Collection[str]) -> dict[str, ZoneInfo]:
    """For each, that of the first organization they joined that has chosen one, or else the site's."""
    chosen = Coalesce("group__organization__time_zone", "organization__time_zone")
    held = Membership.objects.filter(user__in=user_ids).annotate(zone=chosen).filter(zone__gt="")
    names = dict(held.order_by("-created_at", "-pk").values_list("user", "zone"))
    return {pk: ZoneInfo(names.get(pk, settings.TIME_ZONE)) for pk in user_ids}


def load_zones(users: Collection["User"]) -> None:
    """Saves a query for each of them."""
    zones = zones_of({user.pk for user in users})
    for user in users:
        user.zone = zones[user.pk]


class UserQuerySet(LockingQuerySet["User"]):
    def visible_to(self, user: "User") -> Self:
        if user.is_super_admin:
            return self
        return self.filter(Q(pk=user.pk) | Q(pk__in=Membership.objects.visible_to(user).values("user")))


class UserManager(BaseUserManager["User"]):
    def get_by_natural_key(self, username: str | None) -> "User":
        return self.get(email=(username or "").strip().lower())

    def create_superuser(self, email: str, password: str | None = None) -> "User":
        """What Django's own `createsuperuser` calls."""
        user = self.model(email=email, is_super_admin=True)
        user.set_password(password)
        return audit.create(user, actor=None)


_UserManager = UserManager.from_queryset(UserQuerySet)


class User(AbstractBaseUser):
    id = id_field("usr")
    email = models.EmailField(unique=True)
    name = models.CharField(max_length=MAX_NAME_LENGTH, blank=True)
    is_active = models.BooleanField("active", default=True, help_text="Turning this off pauses their sessions.")
    is_super_admin = models.BooleanField("super admin", default=False)
    times_disabled = models.PositiveIntegerField(default=0, editable=False)
    # Of their password or authenticator app.
    times_reset = models.PositiveIntegerField(default=0, db_default=0, editable=False)
    must_change_password = models.BooleanField(default=False, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    objects: ClassVar[_UserManager] = _UserManager()

    USERNAME_FIELD = EMAIL_FIELD = "email"

    class Meta:
        ordering = ["email"]

    def __str__(self) -> str:
        return self.email

    def clean(self) -> None:
        self.email = self.email.lower()

    @property
    def role(self) -> Role:
        """The highest role that the person has anywhere."""
        if self.is_super_admin:
            return Role.SUPER_ADMIN
        return highest_role(self.memberships.all())

    @property
    def is_admin(self) -> bool:
        return self.role not in (Role.MEMBER, Role.GUEST)

    @cached_property
    def zone(self) -> ZoneInfo:
        """The one in which they are shown times."""
        return zones_of([self.pk])[self.pk]

    def administered_organizations(self) -> "OrganizationQuerySet":
        return Organization.objects.filter(pk__in=self.memberships.values("organization"))

    def administered_groups(self) -> "GroupQuerySet":
        led = self.memberships.filter(role=Role.GROUP_ADMIN).values("group")
        return Group.objects.filter(Q(pk__in=led) | Q(organization__in=self.administered_organizations()))

    def visible_scopes(self, pk: str) -> "models.QuerySet[Any]":
        """Organizations or groups, whichever the id is of."""
        return (Organization.objects if pk.startswith("org_") else Group.objects).visible_to(self)

    def administers(self, scope: "Group | Organization") -> bool:
        administered = self.administered_groups() if isinstance(scope, Group) else self.administered_organizations()
        return self.is_super_admin or administered.filter(pk=scope.pk).exists()

    def check_administers(self, scope: "Group | Organization") -> None:
        if not self.administers(scope):
            raise Forbidden(f"Only an admin of {scope} can do this.")

    def may_work_in(self, group: "Group") -> bool:
        return self.is_active and self.memberships.working().filter(group=group).exists()

    def working_groups(self) -> "GroupQuerySet":
        """The groups in which the person may start new sessions. `workplaces` says which is the default."""
        joined = self.memberships.working().values("group")
        return Group.objects.filter(pk__in=joined).order_by("pk")

    def may_get_own_group(self) -> bool:
        """It is for someone who has joined none. Once made, it stays theirs whatever they join."""
        return not self.memberships.agreed().filter(group__isnull=False, group__archived_at=None).exists()

    @property
    def is_only_a_guest(self) -> bool:
        return self.role == Role.GUEST and not self.may_get_own_group()

    def get_session_auth_hash(self) -> str:
        """Sign-ins from before the account was disabled or reset stay ended."""
        endings = self.times_disabled + self.times_reset
        return secret_store.derive("sign-in", f"{super().get_session_auth_hash()} {endings}")

    # Django's admin asks these. It is all or nothing, so there are no permission rows.

    @property
    def is_staff(self) -> bool:
        return self.is_super_admin

    def has_perm(self, perm: str, obj: object = None) -> bool:
        return self.is_active and self.is_super_admin

    def has_module_perms(self, app_label: str) -> bool:
        return self.has_perm(app_label)


class OrganizationQuerySet(models.QuerySet["Organization"]):
    def visible_to(self, user: User) -> Self:
        if user.is_super_admin:
            return self
        through_groups = Group.objects.visible_to(user).values("organization")
        return self.filter(Q(pk__in=through_groups) | Q(pk__in=user.administered_organizations()))


class Organization(models.Model):
    id = id_field("org")
    name = models.CharField(max_length=MAX_NAME_LENGTH, unique=True)
    time_zone = models.CharField(
        max_length=64,
        blank=True,
        validators=[validate_time_zone],
        help_text="Where its months begin, such as Europe/Berlin. Blank is the site's.",
    )
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    objects = OrganizationQuerySet.as_manager()

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        check_name_is_distinct(self, Organization.objects.all())

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.time_zone or settings.TIME_ZONE)

    def all_groups(self) -> "GroupQuerySet":
        return Group.objects.filter(organization=self)


class GroupQuerySet(models.QuerySet["Group"]):
    def visible_to(self, user: User) -> Self:
        if user.is_super_admin:
            return self
        return self.filter(Q(pk__in=user.memberships.values("group")) | Q(pk__in=user.administered_groups()))

    def unarchived(self) -> Self:
        return self.filter(archived_at=None)

    def archived(self) -> Self:
        return self.exclude(archived_at=None)


class Group(models.Model):
    """A tenant, and a Kubernetes namespace."""

    id = id_field("grp")
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    # Empty unless another group has the name. It is stored so that showing a group never takes a query.
    qualifier = models.CharField(max_length=254, blank=True, default="", db_default="", editable=False)
    organization = models.ForeignKey(Organization, models.PROTECT, null=True, blank=True, related_name="groups")
    namespace = models.CharField(max_length=63, unique=True, editable=False)
    personal_for = models.OneToOneField(
        User, models.PROTECT, null=True, blank=True, editable=False, related_name="personal_group"
    )
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    # `people.services.terms` writes these two, under the fleet lock.
    term_ends_at = models.DateTimeField(null=True, blank=True, editable=False)
    archived_at = models.DateTimeField(null=True, blank=True, editable=False)

    objects = GroupQuerySet.as_manager()

    class Meta:
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(
                fields=["organization", "name"],
                name="group_name_unique_in_organization",
                violation_error_message="The organization already has a group of this name.",
            )
        ]

    def __str__(self) -> str:
        return f"{self.name} ({self.qualifier})" if self.qualifier else self.name

    @staticmethod
    def label_in_sql(path: str = "") -> Case:
        """What `str` gives, for the group that a lookup such as `wallet__group__` leads to."""
        name, qualified = F(f"{path}name"), Q((f"{path}qualifier__gt", ""))
        label = Concat(name, Value(" ("), f"{path}qualifier", Value(")"))
        return Case(When(qualified, then=label), default=name, output_field=models.CharField())

    def clean(self) -> None:
        siblings = Group.objects.filter(organization=self.organization_id, personal_for=None)
        check_name_is_distinct(self, siblings.none() if self.personal_for_id else siblings)
        # The id's random end keeps a later group of the same name out of this one's namespace.
        slug = slugify(self.name).replace("_", "-")[:30].strip("-") or "group"
        self.namespace = self.namespace or f"{NAMESPACE_PREFIX}{slug}-{self.id[-10:].lower()}"

    @property
    def zone(self) -> ZoneInfo:
        return self.organization.zone if self.organization else ZoneInfo(settings.TIME_ZONE)

    @property
    def files_kept_until(self) -> datetime | None:
        """When its workspaces and volumes are erased, after the end of its term."""
        return self.term_ends_at + kept_after_term() if self.term_ends_at else None

    def check_not_archived(self) -> None:
        """As it is stored now, which is exact under the fleet lock."""
        if Group.objects.archived().filter(pk=self.pk).exists():
            raise Archived(self)

    def all_groups(self) -> GroupQuerySet:
        """Itself alone, for code that takes a group or an organization."""
        return Group.objects.filter(pk=self.pk)


class MembershipQuerySet(models.QuerySet["Membership"]):
    def current(self) -> Self:
        return self.filter(Q(expires_at=None) | Q(expires_at__gt=timezone.now()))

    def expired(self) -> Self:
        return self.filter(expires_at__lte=timezone.now())

    def working(self) -> Self:
        """Those that let their holder work. An archived group's leads stay in it only to read."""
        return self.filter(role__in=WORKING_ROLES, group__archived_at=None)

    def agreed(self) -> Self:
        """Starting a session in a group is agreeing to be in it."""
        worked_there = Group.objects.filter(pk=models.OuterRef("group"), sessions__owner=models.OuterRef("user"))
        return self.filter(Q(awaits_consent=False) | models.Exists(worked_there))

    def visible_to(self, user: User) -> Self:
        if user.is_super_admin:
            return self.current()
        return self.current().filter(
            Q(user=user)
            | Q(group__in=user.administered_groups())
            | Q(organization__in=user.administered_organizations())
        )


class CurrentMembershipManager(models.Manager["Membership"]):
    def get_queryset(self) -> MembershipQuerySet:
        return MembershipQuerySet(self.model, using=self._db).current()

    def visible_to(self, user: User) -> MembershipQuerySet:
        return self.get_queryset().visible_to(user)

    def working(self) -> MembershipQuerySet:
        return self.get_queryset().working()

    def agreed(self) -> MembershipQuerySet:
        return self.get_queryset().agreed()


class Membership(models.Model):
    """A person's role in one group or, for an org_admin, in one organization.

    `objects`, and so `user.memberships` and `group.memberships`, leave out the expired, which therefore grant nothing
    even before the sweep deletes them. A join such as `memberships__role` passes no manager: use a subquery instead.
    """

    id = id_field("mem")
    user = models.ForeignKey(User, models.PROTECT, related_name="memberships")
    role = models.CharField(max_length=20, choices=MEMBERSHIP_ROLE_CHOICES, default=Role.MEMBER)
    group = models.ForeignKey(Group, models.PROTECT, null=True, blank=True, related_name="memberships")
    organization = models.ForeignKey(
        Organization,
        models.PROTECT,
        null=True,
        blank=True,
        related_name="memberships",
        help_text="For an org admin.",
    )
    expires_at = models.DateTimeField(null=True, blank=True, db_index=True, help_text="Blank is never.")
    warned_of_expiry = models.BooleanField(default=False, editable=False)
    # Made by a lead, an org_admin or a claim mapping, and not yet confirmed by the person. Ask `agreed()`.
    awaits_consent = models.BooleanField(default=False, db_default=False, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    objects: ClassVar[CurrentMembershipManager] = CurrentMembershipManager()
    including_expired = MembershipQuerySet.as_manager()

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=Q(role=Role.ORG_ADMIN, organization__isnull=False, group__isnull=True)
                | Q(role__in=GROUP_ROLES, organization__isnull=True, group__isnull=False),
                name="membership_role_matches_scope",
                violation_error_message="An org_admin takes an organization; every other role takes a group.",
            ),
            models.UniqueConstraint(fields=["user", "group"], name="one_role_per_group"),
            models.UniqueConstraint(fields=["user", "organization"], name="one_role_per_organization"),
        ]

    def __str__(self) -> str:
        return f"{self.user} as {self.role} of {self.group or self.organization}"

    @property
    def scope(self) -> Group | Organization:
        return cast(Group | Organization, self.group or self.organization)


class Token(models.Model):
    """A secret that expires and can be revoked. Only its hash is kept."""

    name = models.CharField(max_length=MAX_NAME_LENGTH)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    expires_at = models.DateTimeField()
    last_used_at = models.DateTimeField(null=True, blank=True, editable=False)
    revoked_at = models.DateTimeField(null=True, blank=True, editable=False)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.name

    @property
    def state(self) -> str:
        if self.revoked_at:
            return "revoked"
        return "active" if self.expires_at > timezone.now() else "expired"


class ApiTokenQuerySet(models.QuerySet["ApiToken"]):
    def visible_to(self, user: User) -> Self:
        return self if user.is_super_admin else self.filter(user=user)

    def usable(self) -> Self:
        return self.filter(revoked_at=None, expires_at__gt=timezone.now(), user__is_active=True)


class ApiToken(Token):
    id = id_field("tok")
    user = models.ForeignKey(User, models.PROTECT, related_name="tokens")
    # It goes back to a sign-in with a code.
    has_second_factor = models.BooleanField(default=False, db_default=False, editable=False)

    objects = ApiTokenQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        verbose_name = "API token"
