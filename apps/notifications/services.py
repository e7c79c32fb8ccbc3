from collections.abc import Sequence
from datetime import timedelta

from django.conf import settings
from django.core.mail import send_mail
from django.utils import timezone

from apps.accounts.models import User
from apps.core.tasks import Task, nudge, nudge_first
from apps.notifications.models import MAX_TITLE_LENGTH, Notification, Topic

EMAIL_RETRY_DELAY = timedelta(minutes=2)
EMAIL_GIVE_UP_AFTER = timedelta(hours=6)


def notify(user: User, title: str, body: str, *, path: str = "", topic: Topic = Topic.SESSIONS) -> None:
    notify_all([Notification(user=user, topic=topic, title=title, body=body, path=path)])


def notify_all(notifications: Sequence[Notification]) -> None:
    now = timezone.now()
    for notification in notifications:
        title = " ".join(notification.title.split())
        notification.title = title if len(title) <= MAX_TITLE_LENGTH else f"{title[: MAX_TITLE_LENGTH - 1]}…"
        notification.body, notification.email_due_at = notification.body.strip(), now
    Notification.objects.bulk_create(notifications)
    nudge_first(Task.SEND_EMAIL, [notification.pk for notification in notifications])


def notify_super_admins(title: str, body: str, *, path: str = "") -> None:
    for admin in User.objects.filter(is_super_admin=True, is_active=True):
        notify(admin, title, body, path=path, topic=Topic.FLEET)


def mark_all_read(user: User) -> None:
    Notification.objects.filter(user=user).unread().update(read_at=timezone.now())


def send_email(notification_id: str) -> None:
    row = Notification.objects.filter(pk=notification_id)
    notification = row.select_related("user").get()
    now = timezone.now()
    # Claim it by booking the next try first, so that a crash or a refusal only delays the mail.
    next_try = now + EMAIL_RETRY_DELAY if now - notification.created_at < EMAIL_GIVE_UP_AFTER else None
    if not row.due_for_email().update(email_due_at=next_try):
        return
    message = f"{notification.body}\n\n{settings.PUBLIC_URL}{notification.path}\n"
    send_mail(f"[gShare] {notification.title}", message, None, [notification.user.email])
    row.update(email_due_at=None, emailed_at=timezone.now())


def nudge_due_emails() -> None:
    for notification_id in Notification.objects.due_for_email().values_list("pk", flat=True):
        nudge(Task.SEND_EMAIL, notification_id)
