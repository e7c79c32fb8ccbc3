"""Variables and starter files are not shown here."""

from django.contrib import admin

from apps.audit.admin import ReadOnlyAdmin
from apps.sessions.session_templates.models import HeldGroup, SessionTemplate, StarterFiles, TemplateSession


@admin.register(SessionTemplate)
class SessionTemplateAdmin(ReadOnlyAdmin[SessionTemplate]):
    list_display = ["name", "group", "owner", "image", "preset", "staff_may_enter", "staff_may_collect"]
    list_select_related = ["group", "owner", "image", "preset"]
    exclude = ["variables"]
    search_fields = ["=id", "name", "group__name", "owner__email"]


@admin.register(StarterFiles)
class StarterFilesAdmin(ReadOnlyAdmin[StarterFiles]):
    fields = list_display = ("template", "source", "git_url", "edition", "handed_out_at", "problem")
    list_select_related = ["template"]
    search_fields = ["template__name"]


@admin.register(TemplateSession)
class TemplateSessionAdmin(ReadOnlyAdmin[TemplateSession]):
    list_display = ["template", "user", "session", "agreed_at", "edition", "setup_state"]
    list_select_related = ["template", "user", "session"]
    exclude = ["setup_output"]
    search_fields = ["template__name", "user__email"]


@admin.register(HeldGroup)
class HeldGroupAdmin(ReadOnlyAdmin[HeldGroup]):
    list_display = ["group"]
    list_select_related = ["group"]
    search_fields = ["group__name"]
