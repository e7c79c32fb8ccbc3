"""Posting notifications to webhooks, signed as the Standard Webhooks specification describes."""

import base64
import hmac
import json
import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import F
from django.utils import timezone

from apps.core import http, secret_store
from apps.core.limits import MAX_NOTE_LENGTH
from apps.core.parallel import CallFailed
from apps.core.tasks import nudge, nudge_first
from apps.notifications.models import Notification, Webhook, WebhookHost, WebhookMessage

RETRY_DELAYS = [timedelta(minutes=minutes) for minutes in (1, 5, 30, 120, 360, 960)]

TURN_SECONDS = 10  # Then the worker is given back, and the sweep brings the rest.
MAX_REPLY_BYTES = 2**20


def add_for_subscribers(notifications: Sequence[Notification]) -> None:
    webhooks = defaultdict(list)
    for webhook in Webhook.objects.filter(user__in={each.user_id for each in notifications}, user__is_active=True):
        webhooks[webhook.user_id].append(webhook)
    add(
        [
            WebhookMessage(webhook=webhook, notification=notification)
            for notification in notifications
            for webhook in webhooks[notification.user_id]
            if notification.topic in webhook.topics
        ]
    )


def add(messages: Sequence[WebhookMessage]) -> None:
    WebhookMessage.objects.bulk_create(messages)
    nudge_first("send_webhooks", sorted({message.webhook_id for message in messages}))


def signing_secret(webhook: Webhook) -> str:
    return f"whsec_{base64.b64encode(_key_of(webhook)).decode()}"


def send_due(webhook_id: str) -> None:
    """Oldest first. A receiver that does not answer is waited for once, however many messages it is owed."""
    due, began = WebhookMessage.objects.filter(webhook=webhook_id).due, time.monotonic()
    while time.monotonic() - began < TURN_SECONDS and (message := due().order_by("pk").first()):
        row, retry_at = WebhookMessage.objects.filter(pk=message.pk), _next_try_after(message)
        # Claim it by booking the next try first, so that a crash only delays it.
        if not row.due().update(due_at=retry_at, attempts=F("attempts") + 1):
            continue
        try:
            problem = _post(message)
        except CallFailed as failure:
            row.update(problem=str(failure)[:MAX_NOTE_LENGTH])
            _put_off(list(due()), problem=str(failure)[:MAX_NOTE_LENGTH])
            return
        if problem:
            row.update(problem=problem)
        else:
            row.update(problem="", due_at=None, delivered_at=timezone.now())


def nudge_due() -> None:
    for webhook_id in WebhookMessage.objects.due().order_by().values_list("webhook", flat=True).distinct():
        nudge("send_webhooks", webhook_id)


def _next_try_after(message: WebhookMessage) -> datetime | None:
    return timezone.now() + RETRY_DELAYS[message.attempts] if message.attempts < len(RETRY_DELAYS) else None


def _put_off(messages: list[WebhookMessage], *, problem: str) -> None:
    for message in messages:
        message.due_at, message.attempts, message.problem = _next_try_after(message), message.attempts + 1, problem
    WebhookMessage.objects.bulk_update(messages, ["due_at", "attempts", "problem"], batch_size=200)


def _post(message: WebhookMessage) -> str:
    """Return what went wrong, if anything. The answer's body may not be the owner's to read, so it is dropped."""
    webhook = message.webhook
    if not webhook.user.is_active:
        return "The account is disabled."
    if not WebhookHost.objects.filter(origin=webhook.origin).exists():
        return f"{webhook.origin} is no longer allowed."
    try:
        url = secret_store.get(webhook.url_reference)
    except secret_store.SecretUnreadable as refusal:
        raise CallFailed(refusal.message) from None
    body, sent_at = _payload_of(message.notification), str(int(timezone.now().timestamp()))
    signature = hmac.digest(_key_of(webhook), f"{message.pk}.{sent_at}.{body}".encode(), "sha256")
    headers = {
        "Content-Type": "application/json",
        "webhook-id": message.pk,
        "webhook-timestamp": sent_at,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    status = http.request(url, body.encode(), headers=headers, max_bytes=MAX_REPLY_BYTES).status
    return "" if 200 <= status < 300 else f"It answered {status}."


def _payload_of(notification: Notification) -> str:
    url = settings.PUBLIC_URL + notification.path
    data = {"id": notification.pk, "user": notification.user_id, "title": notification.title, "body": notification.body}
    return json.dumps(
        {
            "type": f"notification.{notification.topic}",
            "timestamp": notification.created_at.isoformat(),
            "data": data | {"url": url},
            "text": f"{_plain_in_chat(notification.title)}\n{_plain_in_chat(notification.body)}\n{url}",
        }
    )


def _plain_in_chat(text: str) -> str:
    """Slack and Mattermost show `text`, where <…>, […](…) and @… would be someone else's link or mention."""
    escaped = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return escaped.replace("@", "@\N{ZERO WIDTH SPACE}").replace("](", "] (")


def _key_of(webhook: Webhook) -> bytes:
    return bytes.fromhex(secret_store.derive("webhook", webhook.pk))
