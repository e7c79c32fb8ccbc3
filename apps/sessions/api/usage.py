"""What the API shows of a session's use: its figures, its idleness and its disks."""

from datetime import UTC, datetime
from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from apps.core.api.serializers import Credits, Seconds, Strict
from apps.core.limits import MAX_WORKSPACE_GIB
from apps.scheduling.snapshot import WHOLE_CARD
from apps.sessions.idle.countdown import Cause
from apps.sessions.idle.outlook import Outlook
from apps.sessions.idle.verdicts import Sign, Verdict
from apps.sessions.models import Session
from apps.sessions.orders import GpuOrder
from apps.sessions.usage.advice import Advice, advice_for
from apps.sessions.usage.history import RunUsage, Summary, summarize, usage_of
from apps.sessions.usage.stretches import Measure
from apps.sessions.workspaces.models import Disk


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


class SignSerializer(serializers.Serializer[Sign]):
    verdict = serializers.ChoiceField([verdict.value for verdict in Verdict])
    detail = serializers.CharField()


class IdlenessSerializer(serializers.Serializer[Outlook]):
    verdict = serializers.ChoiceField([verdict.value for verdict in Verdict], source="trail.verdict")
    gpu = SignSerializer(source="trail.gpu", allow_null=True)
    cpu = SignSerializer(source="trail.cpu", allow_null=True)
    apps = SignSerializer(source="trail.apps", allow_null=True, help_text="Asked only if it otherwise looks idle.")
    measured_at = serializers.DateTimeField(allow_null=True)
    window_seconds = Seconds(source="window", help_text="0 is never.")
    pause_at = serializers.DateTimeField(allow_null=True, help_text="If it goes on as it is.")
    cause = serializers.ChoiceField([cause.value for cause in Cause], allow_null=True)
    will_park = serializers.BooleanField(help_text="At `pause_at` it is parked, and not paused.")
    is_warned = serializers.BooleanField()
    keep_running_seconds = Seconds(source="extension")
    is_dry_run = serializers.BooleanField()


class ReadingSerializer(serializers.Serializer[Any]):
    """All null until it has been measured."""

    used_bytes = serializers.IntegerField(
        source="own_used_bytes", allow_null=True, help_text="Null also where it is on a larger disk, and not counted."
    )
    free_bytes = serializers.IntegerField(source="own_free_bytes", allow_null=True)
    percent = serializers.IntegerField(allow_null=True, help_text="Of its bytes or its inodes, whichever is more.")
    size_enforced = serializers.SerializerMethodField(help_text="If false, the figures are those of a larger disk.")
    measured_at = serializers.DateTimeField(allow_null=True)

    def get_size_enforced(self, disk: Disk) -> bool | None:
        return None if disk.measured_gib is None else disk.is_counted or not disk.is_on_larger_disk


class VolumeDiskSerializer(ReadingSerializer):
    id = serializers.CharField(source="volume.pk")
    name = serializers.CharField(source="volume.name")
    size_gib = serializers.IntegerField(allow_null=True)


class DiskSerializer(ReadingSerializer):
    workspace_gib = serializers.IntegerField(source="size_gib")
    growing_from_gib = serializers.IntegerField(allow_null=True, help_text="Set until the cluster has answered.")
    can_grow = serializers.SerializerMethodField(help_text="Whether its storage allows it. Quotas still apply.")
    volumes = serializers.SerializerMethodField()

    def get_can_grow(self, disk: Disk) -> bool:
        return bool(self.context["can_grow"])

    @extend_schema_field(VolumeDiskSerializer(many=True))
    def get_volumes(self, disk: Disk) -> Any:
        return VolumeDiskSerializer(self.context["volumes"], many=True).data


class GrowWorkspaceSerializer(Strict):
    workspace_gib = serializers.IntegerField(min_value=1, max_value=MAX_WORKSPACE_GIB)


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
