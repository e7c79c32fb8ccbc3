from functools import cached_property
from typing import Any

from rest_framework import serializers

from apps.accounts.api.fields import WorkplaceField
from apps.accounts.models import Group, Organization
from apps.core.api.serializers import Credits, ModelSerializer, Strict, VisibleRelation, VisibleRelations
from apps.core.limits import MAX_NAME_LENGTH
from apps.fleet.models import Cluster, StorageClass
from apps.sessions.workspaces import volume_paths
from apps.storage.api.serializers import VolumeShareSerializer
from apps.storage.limits import MAX_GROUPS_AT_ONCE, MAX_PEOPLE_AT_ONCE, MAX_VOLUME_GIB
from apps.storage.models import Volume
from apps.storage.quotas import Use


def _size_field() -> serializers.IntegerField:
    return serializers.IntegerField(min_value=1, max_value=MAX_VOLUME_GIB)


class VolumeSerializer(ModelSerializer[Volume]):
    kind = serializers.CharField(help_text="personal, group or registered.")
    folder = serializers.SerializerMethodField(help_text="The caller's new sessions find it at ~/volumes/<folder>.")
    nodes = serializers.ListField(child=serializers.CharField(), allow_null=True, help_text="Null is any.")
    monthly_cost = Credits(source="monthly_cost_micros", read_only=True)
    next_monthly_cost = Credits(
        source="next_monthly_cost_micros", read_only=True, allow_null=True, help_text="From `next_rate_from` on."
    )
    location = serializers.SerializerMethodField(help_text="A registered one's export or claim. For super_admins.")

    class Meta:
        model = Volume
        fields = ["id", "name", "kind", "folder", "owner", "group", "cluster", "storage_class", "size_gib"]
        fields += ["any_node", "nodes", "monthly_cost", "location", "can_be_written"]
        fields += ["created_at", "deleted_at", "purge_due_at", "next_monthly_cost", "next_rate_from"]

    def get_folder(self, volume: Volume) -> str:
        return next(iter(self._folders.get(volume, {}).values()), volume.folder)

    @cached_property
    def _folders(self) -> dict[Volume, dict[Group, str]]:
        return volume_paths.of_person(self.context["request"].user)

    def get_location(self, volume: Volume) -> str | None:
        return (volume.nfs_export or volume.claim or None) if self.context["request"].user.is_super_admin else None


class NewVolumeSerializer(Strict):
    name = serializers.CharField(max_length=MAX_NAME_LENGTH)
    size_gib = _size_field()
    storage_class = VisibleRelation(queryset=StorageClass.objects.all())
    group = WorkplaceField(queryset=Group.objects.all(), required=False, help_text="Whose sessions can mount it.")
    personal = serializers.BooleanField(default=True, help_text="If false it is the group's, which takes its admin.")


class VolumeSizeSerializer(Strict):
    size_gib = _size_field()


class VolumeRegistrationSerializer(Strict):
    name = serializers.CharField(max_length=MAX_NAME_LENGTH)
    cluster = VisibleRelation(queryset=Cluster.objects.all(), alias="name")
    nfs_export = serializers.CharField(required=False, help_text="As in nfs.example.org:/datasets.")
    claim = serializers.CharField(required=False, help_text="In place of `nfs_export`: namespace/name.")
    groups = VisibleRelations(
        child=VisibleRelation(queryset=Group.objects.all()), max_length=MAX_GROUPS_AT_ONCE, required=False
    )
    organizations = VisibleRelations(
        child=VisibleRelation(queryset=Organization.objects.all()), max_length=MAX_GROUPS_AT_ONCE, required=False
    )
    writable = serializers.BooleanField(default=False, help_text="Whether their admins may share it read-write.")


class SharingSerializer(Strict):
    group = VisibleRelation(queryset=Group.objects.all(), required=False, help_text="Needed for a registered volume.")
    emails = serializers.ListField(
        child=serializers.EmailField(),
        min_length=1,
        max_length=MAX_PEOPLE_AT_ONCE,
        required=False,
        help_text="Of members. Left out, it is shared with the whole group.",
    )
    writable = serializers.BooleanField(default=False)


class SharesMadeSerializer(serializers.Serializer[Any]):
    results = VolumeShareSerializer(many=True)


class StorageUseSerializer(serializers.Serializer[Use]):
    volumes_gib = serializers.IntegerField()
    workspaces_gib = serializers.IntegerField(help_text="Paused ones too.")
    limit_gib = serializers.IntegerField(allow_null=True)
