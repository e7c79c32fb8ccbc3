from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from apps.core.api.serializers import Strict
from apps.core.limits import MAX_WORKSPACE_GIB
from apps.sessions.workspaces.models import Disk


class ReadingSerializer(serializers.Serializer[Any]):
    """All null until it has been measured."""

    used_bytes = serializers.IntegerField(
        source="own_used_bytes", allow_null=True, help_text="Null also where its size is not enforced."
    )
    free_bytes = serializers.IntegerField(allow_null=True)
    percent = serializers.IntegerField(allow_null=True, help_text="Of its bytes or its inodes, whichever is more.")
    size_enforced = serializers.SerializerMethodField(help_text="If false, the figures are those of a larger disk.")
    measured_at = serializers.DateTimeField(allow_null=True)

    def get_size_enforced(self, disk: Disk) -> bool | None:
        return None if disk.measured_gib is None else not disk.is_on_larger_disk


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
