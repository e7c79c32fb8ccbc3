"""Adding, testing and removing a person's webhooks."""

import re
from collections.abc import Collection
from datetime import timedelta
from http import HTTPStatus

from django.core.exceptions import ValidationError
from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from apps.accounts.models import User
from apps.audit import services as audit
from apps.core import secret_store
from apps.core.addresses import origin_of
from apps.core.errors import LimitReached, Refusal
from apps.notifications.models import Notification, Topic, Webhook, WebhookHost, WebhookMessage
from apps.notifications.services import webhook_outbox

MAX_URL_LENGTH = 2000
MAX_WEBHOOKS_PER_PERSON = 10
MAX_TESTS_PER_MINUTE = 5

_URL = re.compile(r"https?://[!-\[\]-~]+")  # No space, backslash or other letters, on which parsers disagree.


class HostNotAllowed(Refusal):
    code = "host_not_allowed"
    status = HTTPStatus.UNPROCESSABLE_ENTITY


@transaction.atomic
def create(user: User, *, name: str, url: str, topics: Collection[str]) -> Webhook:
    if not (_URL.fullmatch(url) and (origin := origin_of(url).lower())) or "@" in origin:
        raise ValidationError({"url": "Give an http or https URL, with no spaces and no login."})
    if not WebhookHost.objects.filter(origin=origin).exists():
        raise HostNotAllowed(f"Webhooks may not go to {origin[:100]}. Ask a super_admin to allow that host.")
    User.objects.locked().get(pk=user.pk)
    if user.webhooks.count() >= MAX_WEBHOOKS_PER_PERSON:
        raise LimitReached(f"A person can have {MAX_WEBHOOKS_PER_PERSON} webhooks. Delete one first.")
    webhook = Webhook(user=user, name=name, origin=origin, topics=[topic for topic in Topic.values if topic in topics])
    webhook.clean_fields(exclude=["url_reference"])  # Before a secret is stored that nothing would refer to.
    webhook.url_reference = secret_store.put(url)
    return audit.create(webhook, actor=user)


@transaction.atomic
def delete(webhook: Webhook, *, actor: User) -> None:
    secret_store.discard(webhook.url_reference)
    audit.delete(webhook, actor=actor)


@transaction.atomic
def send_test(webhook: Webhook, *, actor: User) -> WebhookMessage:
    now = timezone.now()
    if webhook.messages.filter(created_at__gt=now - timedelta(minutes=1)).count() >= MAX_TESTS_PER_MINUTE:
        raise LimitReached(f"“{webhook}” has had {MAX_TESTS_PER_MINUTE} messages in the last minute. Wait a little.")
    notification = Notification.objects.create(
        user=webhook.user,
        topic=webhook.topics[0],
        title=f"A test of “{webhook}”",
        body="If this arrives, the webhook works.",
        path=reverse("webhook", args=[webhook.pk]),
        read_at=now,
    )
    webhook_outbox.add([message := WebhookMessage(webhook=webhook, notification=notification)])
    audit.record("webhook.test", webhook, actor=actor)
    return message
