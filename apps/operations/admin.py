from typing import Any

from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.utils.html import format_html_join

from apps.audit.admin import ReadOnlyAdmin, actor_of
from apps.core.errors import Refusal
from apps.core.models import Restore
from apps.core.suspension import is_suspended
from apps.operations.models import Checkup
from apps.operations.services import checkups, confirming
from apps.runtimes.protocol import Verdict


@admin.register(Checkup)
class CheckupAdmin(ReadOnlyAdmin[Checkup]):
    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        """There is one row, so its findings are the list."""
        if request.method == "POST":
            checkups.ask()
            self.message_user(request, "A worker has been asked to check. Reload this page in half a minute.")
            return redirect(request.path)
        checkup, worst_first = Checkup.objects.first(), list(reversed(Verdict))
        checks = sorted(checkup.checks if checkup else [], key=lambda check: worst_first.index(check.verdict))
        context = {**self.admin_site.each_context(request), "title": "Doctor", "checkup": checkup, "checks": checks}
        return TemplateResponse(request, "admin/operations/doctor.html", context)


@admin.register(Restore)
class RestoreAdmin(ReadOnlyAdmin[Restore]):
    change_list_template = "admin/operations/restores.html"
    list_display = ("id", "backup_made_at", "restored_at", "confirmed_at")
    fields = (*list_display, "confirmed_differences")
    search_fields = ["id"]

    def confirmed_differences(self, restore: Restore) -> str:
        return format_html_join("", "<div>{}</div>", ((line,) for line in restore.differences)) or "-"

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.confirm_view)
        return [path("confirm/", view, name="core_restore_confirm"), *super().get_urls()]

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        return super().changelist_view(request, {"is_suspended": is_suspended(), **(extra_context or {})})

    def confirm_view(self, request: HttpRequest) -> HttpResponse:
        if request.method == "POST":
            try:
                code, without = request.POST.get("code", ""), request.POST.getlist("without")
                confirming.confirm(code, without=without, actor=actor_of(request))
            except Refusal as refusal:
                self.message_user(request, refusal.message, messages.ERROR)
                return redirect("admin:core_restore_confirm")
            self.message_user(request, "Confirmed. gShare acts again.", messages.SUCCESS)
            return redirect("admin:core_restore_changelist")
        context = {
            **self.admin_site.each_context(request),
            "title": "Confirm the restore",
            "opts": self.opts,
            "comparison": confirming.review() if is_suspended() else None,
        }
        return TemplateResponse(request, "admin/operations/confirm_restore.html", context)
