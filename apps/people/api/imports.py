import hashlib
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.decorators import action
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts.models import Group, Organization
from apps.audit.api.base import Fields, ReadViewSet
from apps.core.api.serializers import Credits, ModelSerializer, Strict, VisibleRelation
from apps.core.errors import Forbidden
from apps.core.idempotency import run_once
from apps.people.imports.files import ENCODINGS
from apps.people.imports.plan import Target
from apps.people.imports.rows import read_roster
from apps.people.models import Import
from apps.people.services import imports


class UploadSerializer(Strict):
    file = serializers.FileField(max_length=255)
    group = VisibleRelation(queryset=Group.objects.all(), required=False)
    organization = VisibleRelation(queryset=Organization.objects.all(), required=False)
    membership_expires_at = serializers.DateTimeField(required=False)
    sheet = serializers.CharField(max_length=100, default="")
    encoding = serializers.ChoiceField(list(ENCODINGS), default="")

    def validate(self, attrs: Fields) -> Fields:
        if bool(attrs.get("group")) == bool(attrs.get("organization")):
            raise serializers.ValidationError("Give either a group or an organization.")
        return attrs


class ImportSerializer(ModelSerializer[Import]):
    class Meta:
        model = Import
        fields = ["id", "file_name", "group", "organization", "membership_expires_at", "created_at", "applied_at"]


class ImportResultSerializer(Strict):
    row = serializers.IntegerField()
    email = serializers.CharField()
    name = serializers.CharField()
    group = serializers.CharField()
    role = serializers.CharField()
    credits = Credits(source="credits_micros", read_only=True)
    waiting_credits = Credits(source="waiting_micros", read_only=True, help_text="Paid if they accept.")
    outcome = serializers.CharField(help_text="added, invited, updated, unchanged, duplicate or error")
    message = serializers.CharField()


class ImportReportSerializer(ImportSerializer):
    notes = serializers.ListField(child=serializers.CharField(), read_only=True)
    problems = serializers.ListField(child=serializers.CharField(), read_only=True, help_text="Any stops the import.")
    results = ImportResultSerializer(many=True, read_only=True)

    class Meta(ImportSerializer.Meta):
        fields = [*ImportSerializer.Meta.fields, "notes", "problems", "results"]


class ImportViewSet(ReadViewSet[Import]):
    """Uploading a CSV or xlsx file gives a preview. Nothing changes until it is applied."""

    queryset = Import.objects.defer("rows", "results")
    serializer_class = ImportSerializer
    parser_classes = [MultiPartParser]
    filterset_fields = ["group", "organization"]

    @extend_schema(request=UploadSerializer, responses={201: ImportReportSerializer})
    def create(self, request: Request) -> Response:
        if not self.caller.is_admin:
            raise Forbidden("Only an admin can do this.")
        fields = self.parse(UploadSerializer)
        scope = fields.get("group") or fields["organization"]
        self.caller.check_administers(scope)
        data = fields["file"].read()
        roster = read_roster(data, encoding=fields["encoding"], sheet=fields["sheet"])
        target = Target(scope, self.caller, fields.get("membership_expires_at"))

        def keep() -> str:
            return imports.keep_upload(fields["file"].name, roster, target).pk

        if (key := request.headers.get("Idempotency-Key")) is None:
            pk = keep()
        else:  # A file's name does not tell two requests apart.
            asked = [request.path, scope.pk, fields, hashlib.sha256(data).hexdigest()]
            pk = run_once(keep, caller_id=self.caller.pk, key=key, request=asked)
        return self._report(pk, status.HTTP_201_CREATED)

    @extend_schema(responses=ImportReportSerializer)
    def retrieve(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        return self._report(self.get_object().pk)

    @extend_schema(request=None, responses=ImportReportSerializer)
    @action(detail=True, methods=["post"])
    def apply(self, request: Request, pk: str) -> Response:
        """Carry it out. A repeat changes nothing and gets the same answer, with or without an Idempotency-Key."""
        imports.apply_upload(self.get_object(), actor=self.caller)
        return self._report(pk)

    def _report(self, pk: str, code: int = status.HTTP_200_OK) -> Response:
        upload = Import.objects.get(pk=pk)
        report = imports.report_of(upload, self.caller)
        results = ImportResultSerializer(report.results, many=True).data
        body = {**ImportSerializer(upload).data, "notes": upload.notes, "problems": report.problems, "results": results}
        return Response(body, status=code)
