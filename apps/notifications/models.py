from contextlib import suppress
from typing import Self

from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator
from django.db import models
from django.db.models import Q
from django.utils import timezone

from apps.accounts.models import User
from apps.core.addresses import origin_of
from apps.core.fields import id_field
from apps.core.ids import ID_LENGTH
from apps.core.limits import MAX_NAME_LENGTH, MAX_NOTE_LENGTH

MAX_TITLE_LENGTH = 250
MAX_ORIGIN_LENGTH = 300

validate_origin = RegexValidator(
    r"\Ahttps?://([a-z0-9][a-z0-9.-]*|\[[0-9a-f:]+\])(:[0-9]{1,5})?/?\Z",
    "Give a scheme and a lower-case host with no path, such as https://chat.example.org.",
)


class Topic(models.TextChoices):
    SESSIONS = "sessions", "Sessions that start, pause or are about to"
    CREDITS = "credits", "Credits, requests and budgets"
    STORAGE = "storage", "Volumes and workspaces"
    PEOPLE = "people", "Memberships"
    FLEET = "fleet", "Clusters, nodes and cards"

    @classmethod
    def open_to(cls, user: User) -> list[Self]:
        return [topic for topic in cls if user.is_super_admin or topic != cls.FLEET]


class NotificationQuerySet(models.QuerySet["Notification"]):
    def visible_to(self, user: User) -> Self:
        return self if user.is_super_admin else self.filter(user=user)

    def unread(self) -> Self:
        return self.filter(read_at=None)

    def due_for_email(self) -> Self:
        return self.filter(email_due_at__lte=timezone.now())


class Notification(models.Model):
    id = id_field("ntf")
    user = models.ForeignKey(User, models.PROTECT, related_name="notifications")
    topic = models.CharField(max_length=20, choices=Topic, default=Topic.SESSIONS)
    title = models.CharField(max_length=MAX_TITLE_LENGTH)
    body = models.TextField()
    path = models.CharField(max_length=200, blank=True, help_text="The page that it is about.")
    created_at = models.DateTimeField(default=timezone.now)
    read_at = models.DateTimeField(null=True, blank=True)
    email_due_at = models.DateTimeField(null=True, blank=True)
    emailed_at = models.DateTimeField(null=True, blank=True)

    objects = NotificationQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        indexes = [models.Index(fields=["email_due_at"], condition=Q(email_due_at__isnull=False), name="email_outbox")]

    def __str__(self) -> str:
        return self.title


class MutedTopic(models.Model):
    """What a person wants in their inbox but not by email."""

    user = models.ForeignKey(User, models.CASCADE, related_name="muted_topics")
    topic = models.CharField(max_length=20, choices=Topic)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "topic"], name="topic_muted_once")]

    def __str__(self) -> str:
        return f"{self.topic} for {self.user}"


class WebhookHostQuerySet(models.QuerySet["WebhookHost"]):
    def visible_to(self, user: User) -> Self:
        return self


class WebhookHost(models.Model):
    """Somewhere that webhooks may be sent."""

    id = id_field("whh")
    origin = models.CharField(
        max_length=MAX_ORIGIN_LENGTH,
        unique=True,
        validators=[validate_origin],
        help_text="As in https://chat.example.org. Everyone can have gShare POST to any path on it.",
    )
    note = models.CharField(max_length=MAX_NOTE_LENGTH, blank=True)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    objects = WebhookHostQuerySet.as_manager()

    class Meta:
        ordering = ["origin"]

    def __str__(self) -> str:
        return self.origin

    def clean(self) -> None:
        with suppress(ValidationError):  # The field has said so.
            validate_origin(self.origin)
            self.origin = origin_of(self.origin) or self.origin


class WebhookQuerySet(models.QuerySet["Webhook"]):
    def visible_to(self, user: User) -> Self:
        return self if user.is_super_admin else self.filter(user=user)


class Webhook(models.Model):
    """Gets a person's notifications. Its URL is in the secret store, because a chat service's is all it asks for."""

    id = id_field("whk")
    user = models.ForeignKey(User, models.CASCADE, related_name="webhooks")
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    origin = models.CharField(max_length=MAX_ORIGIN_LENGTH, editable=False)
    url_reference = models.CharField(max_length=ID_LENGTH, editable=False)
    topics = models.JSONField(default=list)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    objects = WebhookQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.name


class WebhookMessageQuerySet(models.QuerySet["WebhookMessage"]):
    def due(self) -> Self:
        return self.filter(due_at__lte=timezone.now())


class WebhookMessage(models.Model):
    """The outbox: one notification on its way to one webhook."""

    id = id_field("msg")
    webhook = models.ForeignKey(Webhook, models.CASCADE, related_name="messages")
    notification = models.ForeignKey(Notification, models.CASCADE, related_name="webhook_messages")
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    due_at = models.DateTimeField(null=True, blank=True, default=timezone.now)
    attempts = models.PositiveSmallIntegerField(default=0)
    delivered_at = models.DateTimeField(null=True, blank=True)
    problem = models.CharField(max_length=MAX_NOTE_LENGTH, blank=True)

    objects = WebhookMessageQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        indexes = [models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="webhook_outbox")]

    def __str__(self) -> str:
        return f"{self.notification} to {self.webhook}"

    @property
    def state(self) -> str:
        if self.delivered_at:
            return "delivered"
        return "waiting" if self.due_at else "abandoned"
