"""What students handed in is not shown here, not even the names of files: only its size and how collecting went."""

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from apps.audit.admin import ReadOnlyAdmin
from apps.sessions.collecting.models import Collection, Submission, SubmissionPiece


@admin.register(Collection)
class CollectionAdmin(ReadOnlyAdmin[Collection]):
    list_display = ["folder", "group", "template_name", "due_at", "finished_at", "kept_until"]
    list_select_related = ["group__organization"]
    search_fields = ["=id", "folder", "group__name"]


@admin.register(Submission)
class SubmissionAdmin(ReadOnlyAdmin[Submission]):
    fields = list_display = ("id", "collection", "user", "outcome", "taken_at", "file_count", "stored_bytes")
    list_filter = ["outcome"]
    list_select_related = ["collection", "user"]
    search_fields = ["=id", "user__email"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Submission]:
        return super().get_queryset(request).defer("listing", "omissions")


@admin.register(SubmissionPiece)
class SubmissionPieceAdmin(ReadOnlyAdmin[SubmissionPiece]):
    fields = list_display = ("id", "submission_id", "number")
    search_fields = ["=submission__id"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[SubmissionPiece]:
        return super().get_queryset(request).defer("content")
