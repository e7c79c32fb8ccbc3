from django.contrib import admin

from apps.core.admin import ReadOnlyAdmin
from apps.notifications.models import Notification


@admin.register(Notification)
class NotificationAdmin(ReadOnlyAdmin[Notification]):
    list_display = ["created_at", "user", "title", "read_at", "emailed_at"]
    list_filter = ["created_at", ("emailed_at", admin.EmptyFieldListFilter)]
    search_fields = ["user__email", "title"]
