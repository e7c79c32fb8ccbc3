from typing import Any, cast

from django.core.exceptions import ValidationError
from django.http import HttpResponseBase
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.decorators import api_view, renderer_classes
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from apps.accounts.models import User
from apps.core.api.downloads import CSV_RENDERERS, CSV_RESPONSES
from apps.core.api.pagination import PageQuery
from apps.core.api.serializers import Credits
from apps.reports.spending import exports
from apps.reports.spending.breakdown import By
from apps.reports.spending.question import MAX_MONTHS
from apps.reports.views.question import QuestionForm, get_subject

_WHOSE_AND_WHEN = [
    OpenApiParameter("id", str, OpenApiParameter.PATH, description="A group, an organization, `me` or `site`."),
    OpenApiParameter("first", str, description="A month, such as `2030-03`. By default `last`, or this month."),
    OpenApiParameter("last", str, description=f"By default `first`. At most {MAX_MONTHS} months in all."),
]
_BY = OpenApiParameter("by", str, enum=By.values)


def _number(source: str, help_text: str, *, may_be_unknown: bool = False) -> serializers.FloatField:
    return serializers.FloatField(source=source, help_text=help_text, allow_null=may_be_unknown)


class ReportFiguresSerializer(serializers.Serializer[Any]):
    credits = Credits(source="micros", read_only=True, help_text="The ledger's charges less its refunds.")
    session_credits = Credits(source="session_micros", read_only=True)
    storage_credits = Credits(source="storage_micros", read_only=True)
    booking_credits = Credits(source="booking_micros", read_only=True, help_text="For booked time that was not used.")
    refunded_credits = Credits(source="refunded_micros", read_only=True, help_text="Already taken off `credits`.")
    reimbursed_credits = Credits(
        source="reimbursed_micros", read_only=True, help_text="Given back by a group or an organization. Not taken off."
    )
    unposted_credits = Credits(source="unposted_micros", read_only=True, help_text="Not yet in `credits`.")
    gpu_hours = _number("gpu.hours", "A quarter card counts a quarter.")
    unmeasured_gpu_hours = _number("gpu.unmeasured_hours", "Never counted as idle.")
    utilization_percent = _number("gpu.utilization_percent", "Of what was reserved.", may_be_unknown=True)
    idle_gpu_hours = _number("idle_hours", "Null if nothing was measured.", may_be_unknown=True)
    idle_credits = Credits(source="idle_micros", read_only=True, allow_null=True, help_text="An estimate.")


class ReportRowSerializer(serializers.Serializer[Any]):
    key = serializers.CharField(help_text="An id, a GPU model, a month, `storage` or `none`.")
    name = serializers.CharField(source="label")
    detail = serializers.CharField(help_text="A person's name, or a group's organization.")
    figures = ReportFiguresSerializer()


class ReportSerializer(serializers.Serializer[Any]):
    first = serializers.CharField()
    last = serializers.CharField()
    by = serializers.CharField()
    total = ReportFiguresSerializer(help_text="Of all pages.")
    results = ReportRowSerializer(many=True, help_text="In the order of their keys.")
    next = serializers.URLField(allow_null=True)


@extend_schema(parameters=[*_WHOSE_AND_WHEN, _BY, PageQuery], responses=ReportSerializer)
@api_view()
def report(request: Request, pk: str) -> Response:
    """GPU-hours, credits, utilization and idle cost."""
    form, page = _valid_form(request, pk), PageQuery(data=request.query_params)
    page.is_valid(raise_exception=True)
    after, limit = page.validated_data.get("after", ""), page.validated_data["limit"]
    answer = form.report()
    rows = sorted((row for row in answer.rows(form.by_chosen) if row.key > after), key=lambda row: row.key)
    next_url = None
    if len(rows) > limit:
        next_url = replace_query_param(request.build_absolute_uri(), "after", rows[limit - 1].key)
    body = {**form.cleaned_data, "total": answer.total, "results": rows[:limit], "next": next_url}
    return Response(ReportSerializer(body).data)


@extend_schema(parameters=_WHOSE_AND_WHEN, responses=CSV_RESPONSES)
@api_view()
@renderer_classes(CSV_RENDERERS)
def bill(request: Request, pk: str) -> HttpResponseBase:
    """CSV, with a line for each charge, refund and reimbursement."""
    return exports.bill(_valid_form(request, pk).question(), actor=cast(User, request.user))


@extend_schema(parameters=[*_WHOSE_AND_WHEN, _BY], responses=CSV_RESPONSES)
@api_view()
@renderer_classes(CSV_RENDERERS)
def summary(request: Request, pk: str) -> HttpResponseBase:
    """All of a report's rows, as CSV."""
    form = _valid_form(request, pk)
    return exports.summary(form.report(), form.by_chosen, actor=cast(User, request.user))


def _valid_form(request: Request, pk: str) -> QuestionForm:
    form = QuestionForm(get_subject(request._request, cast(User, request.user), pk), request.query_params)
    if not form.is_valid():
        raise ValidationError(form.errors.as_data())
    return form
