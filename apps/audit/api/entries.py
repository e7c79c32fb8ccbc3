from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from django.db.models import QuerySet
from django.http import HttpResponseBase
from django.utils import timezone
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.audit.access import get_administered
from apps.audit.api.base import Fields, ReadViewSet
from apps.audit.export import as_csv
from apps.audit.models import MAX_LABEL_LENGTH, AuditEntry, AuditEntryQuerySet
from apps.audit.reading import Reading, read
from apps.audit.reading.search import matching
from apps.core.api.downloads import CSV_RENDERERS, CSV_RESPONSES
from apps.core.api.serializers import ModelSerializer
from apps.core.errors import Forbidden
from apps.core.ids import ID_PATTERN

if TYPE_CHECKING:
    from apps.accounts.scopes import Scope


def _text(help_text: str) -> serializers.CharField:
    return serializers.CharField(required=False, max_length=MAX_LABEL_LENGTH, help_text=help_text)


class AuditFactSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    text = serializers.CharField(help_text="Such as `1.00 credits → 40.00 credits`.")


class _Page(serializers.ListSerializer[Any]):
    def to_representation(self, data: Any) -> list[Any]:
        entries = cast("AuditEntrySerializer", self.child)
        entries.readings = {each.entry: each for each in read(list(data), self.context["request"].user)}
        return super().to_representation(data)


class AuditEntrySerializer(ModelSerializer[AuditEntry]):
    sentence = serializers.SerializerMethodField(help_text="For people. Its wording can change.")
    facts = serializers.SerializerMethodField(help_text="`before` and `after` for people, with names for ids.")

    class Meta:
        model = AuditEntry
        list_serializer_class = _Page
        exclude = ["dedupe_key", "signature", "seal_number"]

    def get_sentence(self, entry: AuditEntry) -> str:
        return self._reading(entry).sentence

    @extend_schema_field(AuditFactSerializer(many=True))
    def get_facts(self, entry: AuditEntry) -> list[Fields]:
        return [{"name": fact.label, "text": fact.text} for fact in self._reading(entry).facts]

    def _reading(self, entry: AuditEntry) -> Reading:
        if entry not in self.readings:
            [self.readings[entry]] = read([entry], self.context["request"].user)
        return self.readings[entry]

    @cached_property
    def readings(self) -> dict[AuditEntry, Reading]:
        return {}


class AuditFilterSerializer(serializers.Serializer[Any]):
    scope = serializers.RegexField(f"^{ID_PATTERN}$", required=False, help_text="A group's or an organization's id.")
    since = serializers.DateTimeField(required=False)
    until = serializers.DateTimeField(required=False, help_text="Up to, and not including.")
    q = _text("Words that each entry must have: names, ids, or parts of its action or values.")
    action = _text("Such as `session.create`, or just `session`.")
    actor = _text("Part of an email address, or an id.")
    target = _text("Part of a name, or an id.")


class AuditEntryViewSet(ReadViewSet[AuditEntry]):
    """All of it for a super_admin; for other admins, what happened in their groups and organizations."""

    queryset = AuditEntry.objects.all()
    serializer_class = AuditEntrySerializer
    filterset_fields = ["actor_id", "target_id", "group_id", "organization_id"]

    @extend_schema(parameters=[AuditFilterSerializer])
    def list(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        page = self.paginate_queryset(self._entries(*self._question()))
        return self.get_paginated_response(self.get_serializer(page, many=True).data)

    @extend_schema(parameters=[AuditFilterSerializer], responses=CSV_RESPONSES, filters=True)
    @action(detail=False, renderer_classes=CSV_RENDERERS)
    def export(self, request: Request) -> HttpResponseBase:
        """The same entries as CSV, oldest first. The export is itself recorded."""
        scope, filters = self._question()
        by_id = {name: request.query_params.get(name, "")[:MAX_LABEL_LENGTH] for name in self.filterset_fields}
        return as_csv(
            self._entries(scope, filters),
            of=scope or self.caller,
            filters=filters | by_id,
            zone=scope.zone if scope else timezone.get_default_timezone(),
            actor=self.caller,
        )

    def _question(self) -> tuple["Scope | None", Fields]:
        if not self.caller.is_admin:
            raise Forbidden("The audit log is for admins.")
        query = AuditFilterSerializer(data=self.request.query_params)
        query.is_valid(raise_exception=True)
        filters = dict(query.validated_data)
        pk = filters.pop("scope", None)
        return get_administered(self.request._request, self.caller, pk) if pk else None, filters

    def _entries(self, scope: "Scope | None", filters: Fields) -> QuerySet[AuditEntry]:
        entries = cast(AuditEntryQuerySet, self.filter_queryset(self.get_queryset()))
        return matching(entries.within(scope) if scope else entries, self.caller, **filters)
