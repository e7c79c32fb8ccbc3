from dataclasses import asdict
from typing import Any, cast

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts.models import Group, User
from apps.audit.access import get_visible_or_404
from apps.core.api.serializers import Credits
from apps.monitoring.tenants import team_usage
from apps.monitoring.tenants.questions import Measure
from apps.monitoring.tenants.team_usage import DEFAULT_PERIOD, PERIODS, Finding
from apps.monitoring.tenants.views.team import spending_of


class GpuUsagePeriodSerializer(serializers.Serializer[Any]):
    period = serializers.ChoiceField(list(PERIODS), default=DEFAULT_PERIOD)


class GpuTimeSerializer(serializers.Serializer[Any]):
    gpu_hours = serializers.FloatField(source="hours", help_text="A quarter card counts a quarter.")
    credits = Credits(source="micros", read_only=True, help_text="The GPU's part of the price.")
    idle_gpu_hours = serializers.FloatField(source="idle_hours")
    idle_credits = Credits(source="idle_micros", read_only=True)
    unmeasured_gpu_hours = serializers.FloatField(source="unmeasured_hours", help_text="Never counted as idle.")
    unmeasured_credits = Credits(source="unmeasured_micros", read_only=True)


class IdleSessionSerializer(GpuTimeSerializer):
    session = serializers.CharField()


class PlaceSerializer(serializers.Serializer[Any]):
    cluster = serializers.CharField()
    namespace = serializers.CharField()


class AnswerSerializer(PlaceSerializer):
    value = serializers.FloatField(allow_null=True, help_text="Now.")
    history = serializers.ListField(
        child=serializers.FloatField(allow_null=True), allow_null=True, help_text="One for each of `times`."
    )


class IdlePodSerializer(PlaceSerializer):
    pod = serializers.CharField()
    card = serializers.CharField(help_text="Its UUID.")
    percent = serializers.FloatField(help_text="The mean of the last hour.")


class QuestionSerializer(serializers.Serializer[Any]):
    key = serializers.CharField()
    title = serializers.CharField()
    promql = serializers.CharField()
    unit = serializers.CharField(help_text=f"One of {', '.join(Measure)}.")
    state = serializers.CharField(help_text="`found`; `none`, if there was data and no such case; `no_data`; `failed`.")
    answers = AnswerSerializer(many=True)


class GroupGpuUsageSerializer(serializers.Serializer[Any]):
    spending = GpuTimeSerializer(help_text="Of the group's sessions, over the period.")
    idle_sessions = IdleSessionSerializer(many=True, help_text="The costliest of those that the caller may see.")
    has_prometheus = serializers.BooleanField()
    notices = serializers.ListField(child=serializers.CharField(), help_text="What is missing or went wrong.")
    times = serializers.ListField(child=serializers.DateTimeField())
    questions = QuestionSerializer(many=True)
    idle_pods = IdlePodSerializer(many=True)


@extend_schema(parameters=[GpuUsagePeriodSerializer], responses=GroupGpuUsageSerializer)
@api_view()
def gpu_usage(request: Request, pk: str) -> Response:
    """Whether the group uses its GPUs, and what their idle time cost."""
    caller = cast(User, request.user)
    group = get_visible_or_404(request, Group.objects.visible_to(caller), pk)
    asked = GpuUsagePeriodSerializer(data=request.query_params)
    asked.is_valid(raise_exception=True)
    period = PERIODS[asked.validated_data["period"]]
    report, spending = team_usage.report_on(group, period), spending_of(group, period, caller)
    answer = {
        "spending": spending.total,
        "idle_sessions": [{"session": session.pk, **asdict(time)} for session, time in spending.sessions],
        "has_prometheus": report.has_prometheus,
        "notices": report.notices,
        "times": report.times,
        "questions": list(map(_question, report.findings)),
        "idle_pods": [
            {**pod.place._asdict(), "pod": pod.name, "card": pod.card, "percent": pod.percent}
            for pod in report.idle_pods
        ],
    }
    return Response(GroupGpuUsageSerializer(answer).data)


def _question(finding: Finding) -> dict[str, object]:
    answers = [
        {**place._asdict(), "value": finding.now.get(place), "history": finding.history.get(place)}
        for place in sorted({*finding.now, *finding.history})
    ]
    return {**asdict(finding.question), "state": finding.state, "answers": answers}
