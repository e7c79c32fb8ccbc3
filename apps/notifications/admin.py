from django.contrib import admin
from django.http import HttpRequest

from apps.accounts.models import User
from apps.audit.admin import ReadOnlyAdmin, ServiceAdmin
from apps.notifications.models import MutedTopic, Notification, Webhook, WebhookHost, WebhookMessage
from apps.notifications.services import webhooks


@admin.register(Notification)
class NotificationAdmin(ReadOnlyAdmin[Notification]):
    list_display = ["created_at", "user", "topic", "title", "read_at", "emailed_at"]
    list_filter = ["created_at", "topic", ("emailed_at", admin.EmptyFieldListFilter)]
    search_fields = ["user__email", "title"]


@admin.register(MutedTopic)
class MutedTopicAdmin(ReadOnlyAdmin[MutedTopic]):
    list_display = ["user", "topic"]
    search_fields = ["user__email"]


@admin.register(WebhookHost)
class WebhookHostAdmin(ServiceAdmin[WebhookHost]):
    list_display = ["origin", "note", "created_at"]
    search_fields = ["origin"]


@admin.register(Webhook)
class WebhookAdmin(ServiceAdmin[Webhook]):
    fields = list_display = ("name", "user", "origin", "topics", "created_at")
    search_fields = ["name", "user__email", "origin"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return False

    def delete_row(self, row: Webhook, *, actor: User) -> None:
        webhooks.delete(row, actor=actor)


@admin.register(WebhookMessage)
class WebhookMessageAdmin(ReadOnlyAdmin[WebhookMessage]):
    list_display = ["created_at", "webhook", "notification", "state", "attempts", "problem"]
    list_filter = [("delivered_at", admin.EmptyFieldListFilter)]
    search_fields = ["webhook__name", "webhook__user__email"]
