from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any, cast

import django_filters
from django.db import models
from django_filters.rest_framework import DjangoFilterBackend, FilterSet
from rest_framework import mixins, status
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import GenericViewSet

from apps.audit import services as audit
from apps.audit.access import get_visible_or_404
from apps.core.api.names import Naming, is_id
from apps.core.errors import Forbidden
from apps.core.idempotency import run_once
from apps.core.ids import ID_PATTERN
from apps.core.models import Row

if TYPE_CHECKING:
    from apps.accounts.models import User

Fields = dict[str, Any]

_PAGING = {"limit", "after"}


def once(request: Request, action: Callable[[], Response]) -> Response:
    """Honour the Idempotency-Key header. With one, `action` runs in a transaction."""
    if (key := request.headers.get("Idempotency-Key")) is None:
        return action()

    def answer() -> list[Any]:
        response = action()
        return [response.status_code, response.data]

    code, body = run_once(answer, caller_id=str(request.user.pk), key=key, request=[request.path, request.data])
    return Response(body, status=code)


def idempotent(method: Callable[..., Response]) -> Callable[..., Response]:
    @wraps(method)
    def wrapper(view: object, request: Request, **kwargs: str) -> Response:
        return once(request, lambda: method(view, request, **kwargs))

    wrapper.honours_idempotency_key = True  # type: ignore[attr-defined]  # Read by the schema.
    return wrapper


class _FilterSet(FilterSet):  # type: ignore[misc]  # django-filter has no types.
    # The stock filter answers 400 for a missing id and 200 for a hidden one, which tells them apart.
    FILTER_DEFAULTS = FilterSet.FILTER_DEFAULTS | {
        relation: {"filter_class": django_filters.CharFilter} for relation in (models.ForeignKey, models.OneToOneField)
    }


class FilterBackend(DjangoFilterBackend):  # type: ignore[misc]  # django-filter has no types.
    filterset_base = _FilterSet

    def filter_queryset(self, request: Request, queryset: Any, view: Any) -> Any:
        """The stock filter ignores a boolean that it cannot read, so `is_active=no` would list everyone."""
        if request.query_params.keys() <= _PAGING:
            return queryset  # Building the filters is a twentieth of a page's time.
        for name, each in getattr(self.get_filterset_class(view, queryset), "base_filters", {}).items():
            is_boolean = isinstance(each, django_filters.BooleanFilter)
            if is_boolean and request.query_params.get(name, "").lower() not in ("", "true", "false", "1", "0"):
                raise ValidationError({name: ["Give true or false."]})
        return super().filter_queryset(request, queryset, view)


class ReadViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, GenericViewSet[Row]):
    """Lists and shows what the model's `visible_to` allows."""

    filter_backends = [FilterBackend]
    lookup_value_regex = ID_PATTERN

    @property
    def caller(self) -> "User":
        return cast("User", self.request.user)

    def get_queryset(self) -> models.QuerySet[Row]:
        rows: Any = super().get_queryset()
        is_for_schema = getattr(self, "swagger_fake_view", False)
        return cast(models.QuerySet[Row], rows.none() if is_for_schema else rows.visible_to(self.caller))

    def get_object(self) -> Row:
        return get_visible_or_404(self.request._request, self.get_queryset(), self.kwargs["pk"])

    def require_super_admin(self) -> None:
        if not self.caller.is_super_admin:
            raise Forbidden("Only a super_admin can do this.")

    def get_object_to_change(self) -> Row:
        row = self.get_object()  # First, so that a hidden row answers 404 and not 403.
        self.require_super_admin()
        return row

    def parse(self, serializer_class: Any, row: Row | None = None, **context: object) -> Fields:
        """Validate the body: whole for a new row, and only the fields it names for an existing one."""
        context |= self.get_serializer_context()
        serializer = serializer_class(row, data=self.request.data, partial=row is not None, context=context)
        serializer.is_valid(raise_exception=True)
        return dict(serializer.validated_data)

    def show(self, row: Row, code: int = status.HTTP_200_OK) -> Response:
        return Response(self.get_serializer(self.get_queryset().get(pk=row.pk)).data, status=code)

    def show_page(self, rows: models.QuerySet[Any], serializer_class: Any) -> Response:
        return self.get_paginated_response(serializer_class(self.paginate_queryset(rows), many=True).data)


class NamedViewSet(ReadViewSet[Row]):
    """Its routes take a name in place of an id. An action that looks elsewhere passes its own `naming` to `@action`."""

    lookup_value_regex = "[^/]+"
    naming = Naming()

    def get_object(self) -> Row:
        return self.find(self.get_queryset())

    def find(self, rows: models.QuerySet[Row]) -> Row:
        """Call it inside `once`: by the time that a request is repeated, its name may mean another row."""
        if not is_id(key := self.kwargs["pk"]):
            row: Row = self.naming.find(rows, self.caller, key)
            self.kwargs["pk"] = row.pk  # So that it means this row for the rest of the request.
            return row
        return get_visible_or_404(self.request._request, rows, key)


class EditViewSet(ReadViewSet[Row]):
    """Adds PATCH for super_admins."""

    def partial_update(self, request: Request, pk: str) -> Response:
        row = self.get_object_to_change()
        self.update_row(row, self.parse(self.get_serializer_class(), row))
        return self.show(row)

    def update_row(self, row: Row, changes: Fields) -> None:
        audit.update(row, changes, actor=self.caller)


class CreateViewSet(EditViewSet[Row]):
    """Adds POST for super_admins."""

    @idempotent
    def create(self, request: Request) -> Response:
        self.require_super_admin()
        return self.show(self.create_row(self.parse(self.get_serializer_class())), status.HTTP_201_CREATED)

    def create_row(self, fields: Fields) -> Row:
        return audit.create(self.get_queryset().model(**fields), actor=self.caller)


class DeleteMixin(ReadViewSet[Row]):
    """Adds DELETE for super_admins."""

    def destroy(self, request: Request, pk: str) -> Response:
        self.delete_row(self.get_object_to_change())
        return Response(status=status.HTTP_204_NO_CONTENT)

    def delete_row(self, row: Row) -> None:
        audit.delete(row, actor=self.caller)


class ManageViewSet(DeleteMixin[Row], CreateViewSet[Row]):
    pass
