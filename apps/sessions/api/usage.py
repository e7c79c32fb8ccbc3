from datetime import UTC, datetime
from typing import Any

from rest_framework import serializers

from apps.core.api.serializers import Credits, Seconds
from apps.scheduling.snapshot import WHOLE_CARD
from apps.sessions.models import Session
from apps.sessions.orders import GpuOrder
from apps.sessions.usage.advice import Advice, advice_for
from apps.sessions.usage.history import RunUsage, Summary, summarize, usage_of
from apps.sessions.usage.stretches import Measure


class UsageSummarySerializer(serializers.Serializer[Summary]):
    mean = serializers.FloatField()
    peak = serializers.FloatField()
    reserved = serializers.FloatField(help_text="The mean, if its runs differed.")
    measured_seconds = Seconds(source="measured_time")
    reserved_seconds = Seconds(source="reserved_time")


class UsageSeriesSerializer(serializers.Serializer[Any]):
    reserved = serializers.FloatField()
    mean = serializers.ListField(child=serializers.FloatField(allow_null=True), help_text="Null is no data.")
    peak = serializers.ListField(child=serializers.FloatField(allow_null=True))


class UsageSummariesSerializer(serializers.Serializer[Any]):
    gpu_percent = UsageSummarySerializer(allow_null=True)
    gpu_memory_bytes = UsageSummarySerializer(allow_null=True)
    cpu_cores = UsageSummarySerializer(allow_null=True)
    memory_bytes = UsageSummarySerializer(allow_null=True)


class UsageOfRunSerializer(serializers.Serializer[Any]):
    gpu_percent = UsageSeriesSerializer(allow_null=True)
    gpu_memory_bytes = UsageSeriesSerializer(allow_null=True)
    cpu_cores = UsageSeriesSerializer(allow_null=True)
    memory_bytes = UsageSeriesSerializer(allow_null=True)


class RunUsageSerializer(serializers.Serializer[Any]):
    run = serializers.CharField()
    edges = serializers.ListField(child=serializers.DateTimeField(), help_text="A point lies between each two.")
    series = UsageOfRunSerializer()


class SuggestionSerializer(serializers.Serializer[Any]):
    size = serializers.DictField(help_text="A body for `resume`, with only what would change.")
    hourly_saving = Credits(read_only=True)


class SessionUsageSerializer(serializers.Serializer[Any]):
    summary = UsageSummariesSerializer()
    suggestion = SuggestionSerializer(allow_null=True)
    runs = RunUsageSerializer(many=True)


def usage_answer(session: Session) -> dict[str, object]:
    runs = usage_of(session)
    advice = advice_for(session, runs)
    return {
        "summary": {measure.key: summarize(runs, measure) for measure in Measure},
        "suggestion": advice and _suggestion(advice),
        "runs": list(map(_run, runs)),
    }


def _run(usage: RunUsage) -> dict[str, object]:
    points = usage.stretches
    edges = [*points.starts[:1].tolist(), *points.ends.tolist()]
    series = {
        measure.key: {"reserved": reserved, "mean": points.means_of(measure), "peak": points.peaks_of(measure)}
        if (reserved := usage.reserved(measure))
        else None
        for measure in Measure
    }
    return {"run": usage.run.pk, "edges": [datetime.fromtimestamp(edge, UTC) for edge in edges], "series": series}


def _suggestion(advice: Advice) -> dict[str, object]:
    size: dict[str, object] = {"preset": advice.size.preset.pk} if advice.changes_preset else {}
    if advice.changes_gpu:
        size["gpu"] = advice.size.gpu and _gpu(advice.size.gpu)
    return {"size": size, "hourly_saving": advice.hourly_saving_micros}


def _gpu(gpu: GpuOrder) -> dict[str, object]:
    amount = {"count": gpu.count} if gpu.memory_milli == WHOLE_CARD else {"share": gpu.memory_milli / WHOLE_CARD}
    return {"offerings": [offering.pk for offering in gpu.offerings], **amount}
