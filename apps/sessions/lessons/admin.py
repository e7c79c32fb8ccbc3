"""Questions and messages are between a class and its staff, and are not shown here."""

from django.contrib import admin

from apps.audit.admin import ReadOnlyAdmin
from apps.sessions.lessons.models import ClassMessage, ClassStart, Hand, Lesson, OptOut, PlannedPause, StartOutcome


@admin.register(Lesson)
class LessonAdmin(ReadOnlyAdmin[Lesson]):
    fields = list_display = ("booking", "template", "starts_sessions", "pauses_sessions")
    list_select_related = ["booking", "template"]
    search_fields = ["booking__name", "template__name"]


@admin.register(ClassStart)
class ClassStartAdmin(ReadOnlyAdmin[ClassStart]):
    fields = list_display = ("template", "group", "actor", "created_at", "come_by")
    list_select_related = ["template", "group", "actor"]
    search_fields = ["group__name", "template__name"]


@admin.register(StartOutcome)
class StartOutcomeAdmin(ReadOnlyAdmin[StartOutcome]):
    fields = list_display = ("user", "start", "result", "reason")
    list_filter = ["result"]
    list_select_related = ["user", "start__template", "start__group"]
    search_fields = ["user__email", "start__group__name"]


@admin.register(PlannedPause)
class PlannedPauseAdmin(ReadOnlyAdmin[PlannedPause]):
    fields = list_display = ("session", "at", "cause")
    list_select_related = ["session"]
    search_fields = ["session__owner__email"]


@admin.register(OptOut)
class OptOutAdmin(ReadOnlyAdmin[OptOut]):
    fields = list_display = ("user", "group")
    list_select_related = ["user", "group"]
    search_fields = ["user__email", "group__name"]


@admin.register(Hand)
class HandAdmin(ReadOnlyAdmin[Hand]):
    fields = list_display = ("user", "group", "created_at")
    list_select_related = ["user", "group"]
    search_fields = ["user__email", "group__name"]


@admin.register(ClassMessage)
class ClassMessageAdmin(ReadOnlyAdmin[ClassMessage]):
    fields = list_display = ("user", "sender", "group", "created_at")
    list_select_related = ["user", "sender", "group"]
    search_fields = ["user__email", "group__name"]
