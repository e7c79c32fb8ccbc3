import re
from typing import Any

from rest_framework import serializers
from rest_framework.exceptions import ValidationError
from rest_framework.pagination import BasePagination
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from apps.core.ids import ID_PATTERN
from apps.core.limits import MAX_PAGE_SIZE

DEFAULT_PAGE_SIZE = 50


class PageQuery(serializers.Serializer[None]):
    limit = serializers.IntegerField(min_value=1, max_value=MAX_PAGE_SIZE, default=DEFAULT_PAGE_SIZE)
    after = serializers.CharField(required=False)


class Pagination(BasePagination):
    """Pages by id, so that a page costs the same however deep it is and new rows shift nothing.

    Rows come newest first if their model is ordered that way, and otherwise oldest first.
    """

    def paginate_queryset(self, queryset: Any, request: Request, view: object = None) -> list[Any]:
        query = PageQuery(data=request.query_params)
        query.is_valid(raise_exception=True)
        limit, meta = query.validated_data["limit"], queryset.model._meta
        order, beyond = ("-pk", "pk__lt") if meta.ordering == ["-id"] else ("pk", "pk__gt")
        if after := query.validated_data.get("after"):
            if not re.fullmatch(ID_PATTERN if meta.pk.get_internal_type() == "CharField" else "[0-9]{1,18}", after):
                raise ValidationError({"after": "Follow the `next` link of the page before."})
            queryset = queryset.filter(**{beyond: after})
        rows = list(queryset.order_by(order)[: limit + 1])
        self.next_url = None
        if len(rows) > limit:
            self.next_url = replace_query_param(request.build_absolute_uri(), "after", rows[limit - 1].pk)
        return rows[:limit]

    def get_paginated_response(self, data: Any) -> Response:
        return Response({"results": data, "next": self.next_url})

    def get_paginated_response_schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        next_url = {"type": "string", "format": "uri", "nullable": True}
        return {
            "type": "object",
            "required": ["results", "next"],
            "properties": {"results": schema, "next": next_url},
        }

    def get_schema_operation_parameters(self, view: object) -> list[dict[str, Any]]:
        limit = {"type": "integer", "minimum": 1, "maximum": MAX_PAGE_SIZE, "default": DEFAULT_PAGE_SIZE}
        return [
            {"name": "limit", "in": "query", "schema": limit},
            {"name": "after", "in": "query", "schema": {"type": "string"}, "description": "Set by `next`."},
        ]
