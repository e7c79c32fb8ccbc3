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
from apps.core.api.parsing import JSONParser
from apps.core.api.serializers import Credits, ModelSerializer, Strict, VisibleRelation
from apps.core.errors import Forbidden
from apps.core.idempotency import run_once
from apps.core.limits import MAX_TICKS
from apps.people.imports.absent import find_absent
from apps.people.imports.files import ENCODINGS, MAX_COLUMNS
from apps.people.imports.plan import Target
from apps.people.imports.rows import VALUE_MEANINGS, Choices
from apps.people.imports.vocabulary import Meaning
from apps.people.models import Import
from apps.people.services import uploads


class _Mapping(serializers.JSONField):
    """A form's field can hold only text."""

    def __init__(self, meanings: list[str], about: str) -> None:
        super().__init__(required=False, help_text=f"{about} The meanings are {', '.join(meanings)}.")
        self.meanings = meanings

    def to_internal_value(self, data: Any) -> Any:
        found = super().to_internal_value(data)
        if not (isinstance(found, dict) and all(each in self.meanings for each in found.values())):
            raise serializers.ValidationError(f"Give a JSON object whose values are among {', '.join(self.meanings)}.")
        if len(found) > MAX_COLUMNS or not all(name.isprintable() for name in found):
            raise serializers.ValidationError(f"Give at most {MAX_COLUMNS} names, in printable characters.")
        return found


class UploadSerializer(Strict):
    file = serializers.FileField(max_length=255)
    group = VisibleRelation(queryset=Group.objects.all(), required=False)
    organization = VisibleRelation(queryset=Organization.objects.all(), required=False)
    membership_expires_at = serializers.DateTimeField(required=False)
    sheet = serializers.CharField(max_length=100, default="")
    encoding = serializers.ChoiceField(list(ENCODINGS), default="")
    columns = _Mapping(list(Meaning), "A JSON object with a meaning for each column's heading or number.")
    roles = _Mapping(VALUE_MEANINGS, "A JSON object with a meaning for each of the file's roles and statuses.")
    credits = Credits(source="credits_micros", required=False, help_text="For everyone whom the file gives no amount.")

    def validate(self, attrs: Fields) -> Fields:
        if bool(attrs.get("group")) == bool(attrs.get("organization")):
            raise serializers.ValidationError("Give either a group or an organization.")
        return attrs


class ImportSerializer(ModelSerializer[Import]):
    class Meta:
        model = Import
        fields = ["id", "file_name", "group", "organization", "membership_expires_at", "created_at", "applied_at"]


class ImportResultSerializer(Strict):
    row = serializers.IntegerField(help_text="0 for someone who was removed.")
    email = serializers.CharField()
    name = serializers.CharField()
    group = serializers.CharField()
    role = serializers.CharField()
    credits = Credits(source="credits_micros", read_only=True)
    waiting_credits = Credits(source="waiting_micros", read_only=True, help_text="Paid if they accept.")
    outcome = serializers.CharField(
        help_text="added, invited, updated, unchanged, duplicate, skipped, error or removed"
    )
    message = serializers.CharField()


class ImportColumnSerializer(Strict):
    number = serializers.IntegerField()
    heading = serializers.CharField()
    meaning = serializers.CharField()
    samples = serializers.ListField(child=serializers.CharField())


class ImportRoleSerializer(Strict):
    value = serializers.CharField()
    rows = serializers.IntegerField()
    meaning = serializers.CharField(help_text="Empty if it is not known, and its rows are errors then.")


class AbsenteeSerializer(Strict):
    id = serializers.CharField(help_text="Of a membership or an invitation.")
    email = serializers.CharField()
    name = serializers.CharField()
    group = serializers.CharField()
    role = serializers.CharField()


class ApplyImportSerializer(Strict):
    remove = serializers.ListField(
        child=serializers.CharField(max_length=254),
        max_length=MAX_TICKS,
        default=list,
        help_text="Ids or addresses from `absent`.",
    )


class ImportReportSerializer(ImportSerializer):
    notes = serializers.ListField(child=serializers.CharField(), read_only=True)
    problems = serializers.ListField(child=serializers.CharField(), read_only=True, help_text="Any stops the import.")
    effects = serializers.ListField(
        child=serializers.CharField(), read_only=True, help_text="The credit, groups and leads that applying it makes."
    )
    columns = ImportColumnSerializer(many=True, read_only=True)
    roles = ImportRoleSerializer(many=True, read_only=True)
    absent = AbsenteeSerializer(many=True, read_only=True, help_text="Members who are not in the file.")
    results = ImportResultSerializer(many=True, read_only=True)

    class Meta(ImportSerializer.Meta):
        fields = [
            *ImportSerializer.Meta.fields,
            "notes",
            "problems",
            "effects",
            "columns",
            "roles",
            "absent",
            "results",
        ]


class ImportViewSet(ReadViewSet[Import]):
    """Uploading a CSV or xlsx file gives a preview. Nothing changes until it is applied."""

    queryset = Import.objects.defer("rows", "results", "source", "layout")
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
        choices = Choices(**{name: fields[name] for name in Choices.__annotations__ if name in fields})
        target = Target(scope, self.caller, fields.get("membership_expires_at"))
        reading = uploads.read(data, choices, target)

        def keep() -> str:
            return uploads.keep(fields["file"].name, reading, target).pk

        if (key := request.headers.get("Idempotency-Key")) is None:
            pk = keep()
        else:  # A file's name does not tell two requests apart.
            asked = [request.path, scope.pk, fields, hashlib.sha256(data).hexdigest()]
            pk = run_once(keep, caller_id=self.caller.pk, key=key, request=asked)
        return self._report(pk, status.HTTP_201_CREATED)

    @extend_schema(responses=ImportReportSerializer)
    def retrieve(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        return self._report(self.get_object().pk)

    @extend_schema(request=ApplyImportSerializer, responses=ImportReportSerializer)
    @action(detail=True, methods=["post"], parser_classes=[JSONParser, MultiPartParser])
    def apply(self, request: Request, pk: str) -> Response:
        """Carry it out. A repeat changes nothing and gets the same answer, with or without an Idempotency-Key."""
        uploads.apply(self.get_object(), remove=self.parse(ApplyImportSerializer)["remove"], actor=self.caller)
        return self._report(pk)

    def _report(self, pk: str, code: int = status.HTTP_200_OK) -> Response:
        upload = Import.objects.get(pk=pk)
        report, layout = uploads.report_of(upload, self.caller), uploads.layout_of(upload)
        body = {
            **ImportSerializer(upload).data,
            "notes": upload.notes,
            "problems": report.problems,
            "effects": report.effects,
            "columns": ImportColumnSerializer(layout.columns, many=True).data,
            "roles": ImportRoleSerializer(layout.roles, many=True).data,
            "absent": AbsenteeSerializer(find_absent(report.listed), many=True).data,
            "results": ImportResultSerializer(report.results, many=True).data,
        }
        return Response(body, status=code)
