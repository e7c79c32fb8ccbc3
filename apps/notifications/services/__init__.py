"""Telling people: always in their inbox, and by email and webhook as they have chosen."""

from collections.abc import Collection, Sequence

from django.db import transaction
from django.utils import timezone

from apps.accounts.models import User
from apps.audit import services as audit
from apps.core.tasks import nudge
from apps.notifications.models import MAX_TITLE_LENGTH, MutedTopic, Notification, Topic
from apps.notifications.services import webhook_outbox


def notify(user: User, title: str, body: str, *, path: str = "", topic: Topic = Topic.SESSIONS) -> None:
    notify_all([Notification(user=user, topic=topic, title=title, body=body, path=path)])


def notify_of_account(user: User, title: str, body: str, *, path: str) -> None:
    """Always emailed, because whoever has broken into an account can also change what it is told."""
    notify_all([Notification(user=user, topic=Topic.PEOPLE, title=title, body=body, path=path)], can_be_muted=False)


def notify_all(notifications: Sequence[Notification], *, can_be_muted: bool = True, by_email: bool = True) -> None:
    now, people = timezone.now(), {notification.user_id for notification in notifications}
    muted = set(MutedTopic.objects.filter(user__in=people).values_list("user", "topic")) if can_be_muted else ()
    for notification in notifications:
        title = " ".join(notification.title.split())
        notification.title = title if len(title) <= MAX_TITLE_LENGTH else f"{title[: MAX_TITLE_LENGTH - 1]}…"
        notification.body = notification.body.strip()
        is_emailed = by_email and (notification.user_id, notification.topic) not in muted
        notification.email_due_at = now if is_emailed else None
    Notification.objects.bulk_create(notifications)
    webhook_outbox.add_for_subscribers(notifications)
    if any(notification.email_due_at for notification in notifications):
        nudge("send_email")


def notify_super_admins(title: str, body: str, *, path: str = "") -> None:
    for admin in User.objects.filter(is_super_admin=True, is_active=True):
        notify(admin, title, body, path=path, topic=Topic.FLEET)


def mark_read(notification: Notification, *, reader: User) -> None:
    """A super_admin who looks at somebody else's leaves it new to them."""
    Notification.objects.filter(pk=notification.pk, user=reader).unread().update(read_at=timezone.now())


def mark_all_read(user: User) -> None:
    Notification.objects.filter(user=user).unread().update(read_at=timezone.now())


def emailed_topics(user: User) -> list[Topic]:
    muted = set(user.muted_topics.values_list("topic", flat=True))
    return [topic for topic in Topic.open_to(user) if topic not in muted]


@transaction.atomic
def choose_emailed_topics(user: User, topics: Collection[str]) -> None:
    User.objects.locked().get(pk=user.pk)
    before = emailed_topics(user)
    user.muted_topics.all().delete()
    MutedTopic.objects.bulk_create(
        MutedTopic(user=user, topic=topic) for topic in Topic.open_to(user) if topic not in topics
    )
    if (after := emailed_topics(user)) != before:
        audit.record("user.choose_email", user, actor=user, before={"email": before}, after={"email": after})
