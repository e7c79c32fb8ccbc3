"""What people have sent is not shown here: only its size and its age."""

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from apps.audit.admin import ReadOnlyAdmin
from apps.sessions.projects.models import Piece, Project


@admin.register(Project)
class ProjectAdmin(ReadOnlyAdmin[Project]):
    fields = list_display = ("id", "owner", "file_count", "size_bytes", "created_at", "used_at")
    list_select_related = ["owner"]
    search_fields = ["=id", "owner__email"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Project]:
        return super().get_queryset(request).defer("stored_listing")


@admin.register(Piece)
class PieceAdmin(ReadOnlyAdmin[Piece]):
    fields = list_display = ("id", "owner", "size_bytes", "stored_bytes", "sent_at")
    list_select_related = ["owner"]
    search_fields = ["owner__email"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Piece]:
        return super().get_queryset(request).defer("content")
