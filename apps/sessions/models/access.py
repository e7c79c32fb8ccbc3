"""Who may enter a session, who is in it, and at which address."""

from typing import Self

from django.contrib.sessions.models import Session as SignIn
from django.db import models
from django.db.models import Exists, F, OuterRef, Q
from django.utils import timezone

from apps.accounts.models import WORKING_ROLES, ApiToken, Group, Membership, Role, User
from apps.catalog.models import App
from apps.core.fields import id_field
from apps.runtimes.relay import APP
from apps.sessions.models.runs import Run
from apps.sessions.models.sessions import Session
from apps.sessions.states import RunPhase


class SessionShareQuerySet(models.QuerySet["SessionShare"]):
    def visible_to(self, user: User) -> Self:
        held = SessionShare.objects.held_by(user).values("pk")
        return self.active().filter(Q(session__in=Session.objects.visible_to(user)) | Q(pk__in=held))

    def with_related(self) -> Self:
        return self.select_related("user", "group", "session__owner", "session__cluster", "session__image")

    def active(self) -> Self:
        """One that invites the staff counts only while its holder is one of them."""
        staff = Membership.objects.filter(
            user=OuterRef("user"), group=OuterRef("session__group"), role=Role.GROUP_ADMIN
        )
        return self.filter(Q(is_for_staff=False) | Exists(staff), expires_at__gt=timezone.now())

    def held_by(self, user: User) -> Self:
        """A share counts only while both its holder and the session's owner may work in the session's group."""
        working = Membership.objects.filter(group=OuterRef("session__group"), role__in=WORKING_ROLES)
        return self.active().filter(
            Q(user=user) | Q(user=None),
            ~Q(session__owner=user),
            Exists(working.filter(user=user)),
            Exists(working.filter(user=OuterRef("session__owner"))),
            session__owner__is_active=True,
        )

    def covering(self, port: int | OuterRef) -> Self:
        """A share of the whole session covers each of its ports."""
        return self.filter(Q(port=APP) | Q(port=port))


class SessionShare(models.Model):
    """The owner's word that one or all members of the session's group may enter one port, or the whole session."""

    id = id_field("shr")
    session = models.ForeignKey(Session, models.CASCADE, related_name="shares")
    port = models.PositiveIntegerField(default=APP, help_text="0 is the whole session.")
    user = models.ForeignKey(User, models.CASCADE, null=True, blank=True, related_name="+")
    group = models.ForeignKey(Group, models.CASCADE, null=True, blank=True, related_name="+")
    is_for_staff = models.BooleanField(default=False, db_default=False, help_text="It invites them as a lead.")
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(db_index=True)

    objects = SessionShareQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.CheckConstraint(
                condition=Q(user__isnull=False, group=None) | Q(user=None, group__isnull=False),
                name="session_shared_with_person_or_group",
            ),
            models.UniqueConstraint(fields=["session", "port", "user"], name="one_session_share_per_person"),
            models.UniqueConstraint(fields=["session", "port", "group"], name="one_session_share_per_group"),
        ]

    def __str__(self) -> str:
        return f"{self.session_id}{f', port {self.port},' if self.port else ''} for {self.user or self.group}"

    @property
    def what(self) -> str:
        return f"port {self.port}" if self.port else "the whole session"

    @property
    def whom(self) -> str:
        return str(self.user or f"everyone in {self.group}")

    @property
    def apps(self) -> list[App]:
        return [] if self.port else self.session.apps

    @property
    def is_running(self) -> bool:
        return self.session.is_open


class VisitQuerySet(models.QuerySet["Visit"]):
    def allowed(self) -> Self:
        """Those that may go on. Gateways ask every two seconds, so no service has to remember to end a visit."""
        now = timezone.now()
        working = Membership.objects.filter(group=OuterRef("run__session__group"), role__in=WORKING_ROLES)
        shares = SessionShare.objects.active().covering(OuterRef("port"))
        shares = shares.filter(Q(user=OuterRef("user")) | Q(user=None), session=OuterRef("run__session"))
        as_staff = Session.objects.open_to_staff(OuterRef("user")).filter(pk=OuterRef("run__session"))
        return self.filter(
            Exists(SignIn.objects.filter(pk=OuterRef("sign_in"), expire_date__gt=now))
            | Exists(ApiToken.objects.usable().filter(pk=OuterRef("token"))),
            Q(user=F("run__session__owner"))
            | (Exists(shares) & Exists(working.filter(user=OuterRef("user"))))
            | Exists(as_staff),
            Exists(working.filter(user=OuterRef("run__session__owner"))),
            run__phase=RunPhase.RUNNING,
            run__session__owner__is_active=True,
            user__is_active=True,
            user__times_reset=F("times_reset"),
        )


class Visit(models.Model):
    """One person's way into one run. It lasts as long as the sign-in or the API token that asked for it."""

    class Kind(models.TextChoices):
        BROWSER = "browser"
        SSH = "ssh", "SSH"
        PROGRAM = "program"

    id = id_field("vis")
    kind = models.CharField(max_length=10, choices=Kind)
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    run = models.ForeignKey(Run, models.CASCADE, related_name="visits")
    port = models.PositiveIntegerField(default=APP, help_text="0 is the whole session.")
    url = models.CharField("URL", max_length=500)
    created_at = models.DateTimeField(default=timezone.now)
    entered_at = models.DateTimeField(null=True, blank=True)

    # Not a foreign key, or a release that knows no visits could sign nobody out during an upgrade.
    sign_in = models.CharField(max_length=40, blank=True, editable=False)
    token = models.ForeignKey(ApiToken, models.CASCADE, null=True, blank=True, related_name="+")
    times_reset = models.PositiveIntegerField(editable=False)
    cookie_digest = models.CharField(max_length=64, blank=True, editable=False)

    objects = VisitQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.id


class ConnectLink(models.Model):
    """The link or the SSH ticket that begins a visit. Using it deletes it."""

    digest = models.CharField(primary_key=True, max_length=64)
    run = models.ForeignKey(Run, models.PROTECT, related_name="+")
    visit = models.ForeignKey(Visit, models.CASCADE, null=True, related_name="+")
    expires_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return f"Link to {self.run_id}"


class OriginPort(models.Model):
    """A port of the session domain, as the origin of a session's apps or of one of its ports.

    Browsers keep an origin's storage and service workers, so it stays its owner's for good.
    """

    number = models.PositiveIntegerField(primary_key=True)
    owner = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    session = models.ForeignKey(Session, models.SET_NULL, null=True, related_name="+")
    port = models.PositiveIntegerField(default=APP, help_text="In the session. 0 is its apps.")

    class Meta:
        ordering = ["number"]
        constraints = [models.UniqueConstraint(fields=["session", "port"], name="one_origin_per_port")]

    def __str__(self) -> str:
        return str(self.number)
