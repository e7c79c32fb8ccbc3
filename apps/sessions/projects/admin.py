"""What people have sent is not shown here: only its size and its age."""

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from apps.audit.admin import ReadOnlyAdmin
from apps.sessions.projects.models import Holding, JobFiles, Piece, Project, RunFolders, Setup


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


@admin.register(Setup)
class SetupAdmin(ReadOnlyAdmin[Setup]):
    list_display = ["id", "owner", "state", "job", "created_at"]
    list_filter = ["state"]
    list_select_related = ["owner", "job"]
    search_fields = ["=id", "owner__email"]


@admin.register(JobFiles)
class JobFilesAdmin(ReadOnlyAdmin[JobFiles]):
    list_display = ["id", "job", "sweep", "project_id", "setup_id", "volume"]
    list_select_related = ["job", "sweep", "volume"]
    search_fields = ["=job__id", "=sweep__id"]


@admin.register(Holding)
class HoldingAdmin(ReadOnlyAdmin[Holding]):
    list_display = ["path", "cache__owner", "cache__nodes", "filled_at", "used_at", "problem"]
    list_filter = ["cache__cluster", "is_refused"]
    list_select_related = ["cache__owner"]
    search_fields = ["path", "cache__owner__email"]


@admin.register(RunFolders)
class RunFoldersAdmin(ReadOnlyAdmin[RunFolders]):
    list_display = ["run_id", "paths"]
    search_fields = ["=run__id"]
