from typing import Self

from django.db import models
from django.db.models import Q
from django.utils import timezone

from apps.accounts.models import User
from apps.core.fields import id_field

MAX_TITLE_LENGTH = 250


class Topic(models.TextChoices):
    SESSIONS = "sessions", "Sessions that start, pause or are about to"
    CREDITS = "credits", "Credits, requests and budgets"
    STORAGE = "storage", "Volumes and workspaces that are about to be deleted"
    PEOPLE = "people", "Memberships and invitations"
    FLEET = "fleet", "Clusters, nodes and cards"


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
