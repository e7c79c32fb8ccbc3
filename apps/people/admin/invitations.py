from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from apps.audit.admin.base import ReadOnlyAdmin, credits_column
from apps.people.models import Departure, Import, ImportedCredit, Invitation
from apps.people.services import invitations


@admin.register(Invitation)
class InvitationAdmin(ReadOnlyAdmin[Invitation]):
    fields = list_display = ("email", "role", "group", "organization", "state", "created_by", "expires_at")
    list_select_related = ["group", "organization", "created_by"]
    search_fields = ["email"]
    actions = ["resend", "revoke"]

    @admin.action(description="Send again")
    def resend(self, request: HttpRequest, rows: QuerySet[Invitation]) -> None:
        self.for_each(request, rows, invitations.resend, "Sending")

    @admin.action(description="Revoke")
    def revoke(self, request: HttpRequest, rows: QuerySet[Invitation]) -> None:
        self.for_each(request, rows, invitations.revoke, "Revoked")


@admin.register(Departure)
class DepartureAdmin(ReadOnlyAdmin[Departure]):
    fields = list_display = ("user", "group", "organization")
    list_select_related = ["user", "group", "organization"]
    search_fields = ["user__email"]


@admin.register(Import)
class ImportAdmin(ReadOnlyAdmin[Import]):
    fields = list_display = ("file_name", "group", "organization", "created_by", "created_at", "applied_at")
    list_select_related = ["group", "organization", "created_by"]
    search_fields = ["file_name"]


@admin.register(ImportedCredit)
class ImportedCreditAdmin(ReadOnlyAdmin[ImportedCredit]):
    fields = list_display = ("user", "group", "total")
    list_select_related = ["user", "group"]
    search_fields = ["user__email"]

    total = credits_column("total_micros", "total")
