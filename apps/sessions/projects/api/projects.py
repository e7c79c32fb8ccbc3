import base64
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.audit.api.base import ReadViewSet
from apps.core.api.serializers import ModelSerializer, Strict
from apps.core.ids import ID_LENGTH
from apps.sessions.projects.limits import MAX_PIECES_AT_ONCE
from apps.sessions.projects.models import Project
from apps.sessions.projects.services import projects


class ContentsField(serializers.ListField):
    child = serializers.CharField()

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(max_length=MAX_PIECES_AT_ONCE, help_text="Pieces, compressed by zlib, in base64.", **kwargs)

    def run_child_validation(self, data: Any) -> list[bytes]:
        """Not as text, which would take a step for each character."""
        try:
            return [base64.b64decode(text, validate=True) for text in data]
        except (ValueError, TypeError):
            raise serializers.ValidationError("Each piece is a string in base64.") from None


class PiecesSerializer(Strict):
    contents = ContentsField()


class NewProjectSerializer(Strict):
    base = serializers.CharField(
        max_length=ID_LENGTH, required=False, allow_null=True, help_text="The project that `files` changes."
    )
    files = serializers.DictField(
        help_text='By path: {"mode", "pieces"} for a file, {"link"} for a link, {} for a folder, or null to remove it. '
        "`pieces` lists the SHA-256 of each of the file's pieces."
    )
    contents = ContentsField(required=False)


class ProjectSerializer(ModelSerializer[Project]):
    class Meta:
        model = Project
        fields = ["id", "file_count", "size_bytes", "created_at", "used_at"]


class ProjectViewSet(ReadViewSet[Project]):
    queryset = Project.objects.defer("stored_listing")
    serializer_class = ProjectSerializer

    @extend_schema(request=NewProjectSerializer, responses={201: ProjectSerializer})
    def create(self, request: Request) -> Response:
        """Store a folder for jobs to run in. The same files give the same project, so this is safe to repeat."""
        asked = self.parse(NewProjectSerializer)
        base_id, contents = asked.get("base") or "", asked.get("contents", ())
        project = projects.save(self.caller, asked["files"], base_id=base_id, contents=contents)
        return Response(ProjectSerializer(project).data, status=status.HTTP_201_CREATED)

    @extend_schema(request=PiecesSerializer, responses={204: None})
    @action(detail=False, methods=["post"])
    def pieces(self, request: Request) -> Response:
        """Send pieces of files that `pieces_missing` has named. This is safe to repeat."""
        projects.store_pieces(self.caller, self.parse(PiecesSerializer)["contents"])
        return Response(status=status.HTTP_204_NO_CONTENT)
