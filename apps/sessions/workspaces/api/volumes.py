from functools import cached_property
from typing import Any

import django_filters
from django.db.models import QuerySet
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers, status
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts.api.fields import GROUPS, WorkplaceField
from apps.accounts.models import Group, Organization
from apps.audit.access import get_visible_or_404
from apps.audit.api.base import NamedViewSet, idempotent, once
from apps.core.api.names import MAX_KEY_LENGTH, Naming
from apps.core.api.serializers import Credits, ModelSerializer, Strict, VisibleRelation, VisibleRelations
from apps.core.limits import MAX_NAME_LENGTH
from apps.core.wording import listed
from apps.fleet.models import Cluster, StorageClass
from apps.sessions.workspaces import volume_paths
from apps.sessions.workspaces.api.files import FileTicketSerializer, ticket_for
from apps.storage import access, quotas
from apps.storage.api import names
from apps.storage.api.volumes import VolumeShareSerializer
from apps.storage.limits import MAX_GROUPS_AT_ONCE, MAX_PEOPLE_AT_ONCE, MAX_VOLUME_GIB
from apps.storage.models import Volume
from apps.storage.quotas import Use
from apps.storage.services import registration, sharing, volumes


def _size_field() -> serializers.IntegerField:
    return serializers.IntegerField(min_value=1, max_value=MAX_VOLUME_GIB)


class VolumeSerializer(ModelSerializer[Volume]):
    kind = serializers.CharField(help_text="personal, group or registered.")
    holder = serializers.CharField(help_text="Its owner's address, its group, or the site.")
    group_name = serializers.CharField(source="group.name", allow_null=True)
    cluster_name = serializers.CharField(source="cluster.name")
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
        fields += ["holder", "group_name", "cluster_name"]
        fields += ["created_at", "deleted_at", "purge_due_at", "next_monthly_cost", "next_rate_from"]

    def get_folder(self, volume: Volume) -> str:
        return next(iter(self._folders.get(volume, {}).values()), volume.folder)

    @cached_property
    def _folders(self) -> dict[Volume, dict[Group, str]]:
        return volume_paths.of_person(self.context["request"].user)

    def get_location(self, volume: Volume) -> str | None:
        return (volume.location or None) if self.context["request"].user.is_super_admin else None


class NewVolumeSerializer(Strict):
    name = serializers.CharField(max_length=MAX_NAME_LENGTH)
    size_gib = _size_field()
    storage_class = serializers.CharField(
        max_length=MAX_KEY_LENGTH, required=False, help_text="An id or a name. Needed if several are offered."
    )
    cluster = VisibleRelation(queryset=Cluster.objects.all(), alias="name", required=False, help_text="Of the class.")
    group = WorkplaceField(queryset=Group.objects.all(), required=False, help_text="Whose sessions can mount it.")
    personal = serializers.BooleanField(default=True, help_text="If false it is the group's, which takes its admin.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        classes = StorageClass.objects.select_related("cluster")
        if cluster := attrs.pop("cluster", None):
            classes = classes.filter(cluster=cluster)
        if key := attrs.get("storage_class"):
            field = VisibleRelation(queryset=classes, alias=Naming())
            field.bind("storage_class", self)
            try:
                return attrs | {"storage_class": field.run_validation(key)}
            except serializers.ValidationError as error:
                raise serializers.ValidationError({"storage_class": error.detail}) from None
        offered = list(classes.visible_to(self.context["request"].user).offered())
        if len(offered) != 1:
            problem = f"Choose from: {listed(list(map(str, offered)), 20)}." if offered else "None is offered."
            raise serializers.ValidationError({"storage_class": problem})
        return attrs | {"storage_class": offered[0]}


class VolumeSizeSerializer(Strict):
    size_gib = _size_field()


class VolumeRegistrationSerializer(Strict):
    name = serializers.CharField(max_length=MAX_NAME_LENGTH)
    cluster = VisibleRelation(queryset=Cluster.objects.all(), alias="name")
    nfs_export = serializers.CharField(required=False, help_text="As in nfs.example.org:/datasets.")
    claim = serializers.CharField(required=False, help_text="In place of `nfs_export`: namespace/name.")
    host_folder = serializers.CharField(required=False, help_text="In place of either, for the local runtime: a path.")
    groups = VisibleRelations(
        child=VisibleRelation(queryset=Group.objects.all()), max_length=MAX_GROUPS_AT_ONCE, required=False
    )
    organizations = VisibleRelations(
        child=VisibleRelation(queryset=Organization.objects.all()), max_length=MAX_GROUPS_AT_ONCE, required=False
    )
    writable = serializers.BooleanField(default=False, help_text="Whether their admins may share it read-write.")


class SharingSerializer(Strict):
    group = VisibleRelation(
        queryset=Group.objects.all(), alias=GROUPS, required=False, help_text="Needed for a registered volume."
    )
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


class VolumeFilter(django_filters.FilterSet):  # type: ignore[misc]  # django-filter has no types.
    owner = django_filters.CharFilter()
    group = django_filters.CharFilter()
    cluster = django_filters.CharFilter()
    for_me = django_filters.BooleanFilter(
        method="filter_for_me", help_text="Without others' personal volumes that the caller sees only as an admin."
    )

    def filter_for_me(self, rows: QuerySet[Volume], _name: str, is_wanted: bool) -> QuerySet[Volume]:
        return names.for_person(rows, self.request.user) if is_wanted else rows


class VolumeViewSet(NamedViewSet[Volume]):
    queryset = Volume.objects.select_related("owner", "group", "cluster")
    serializer_class = VolumeSerializer
    filterset_class = VolumeFilter
    naming = names.VOLUMES

    @extend_schema(request=NewVolumeSerializer, responses={201: VolumeSerializer})
    @idempotent
    def create(self, request: Request) -> Response:
        volume = volumes.create(**self.parse(NewVolumeSerializer), actor=self.caller)
        return self.show(volume, status.HTTP_201_CREATED)

    @extend_schema(request=VolumeSizeSerializer)
    def partial_update(self, request: Request, pk: str) -> Response:
        """Grow it, if its storage class allows. It never shrinks."""
        volume = self.get_object()
        access.check_manages(self.caller, volume)
        if changes := self.parse(VolumeSizeSerializer, volume):
            volumes.expand(volume, **changes, actor=self.caller)
        return self.show(volume)

    def destroy(self, request: Request, pk: str) -> Response:
        """It can be restored until `purge_due_at`. A registered volume's files are never touched."""
        volumes.delete(self.get_object(), actor=self.caller)
        return Response(status=status.HTTP_204_NO_CONTENT)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"], naming=names.DELETED_VOLUMES)
    @idempotent
    def restore(self, request: Request, pk: str) -> Response:
        """Bring back a deleted volume whose files have not been erased yet."""
        volume = self.get_object()
        volumes.restore(volume, actor=self.caller)
        return self.show(volume)

    @extend_schema(request=None, responses={204: None})
    @action(detail=True, methods=["post"], naming=names.DELETED_VOLUMES)
    @idempotent
    def erase(self, request: Request, pk: str) -> Response:
        """Erase a deleted volume now, without waiting for `purge_due_at`. This cannot be undone."""
        volumes.erase(self.get_object(), actor=self.caller)
        return Response(status=status.HTTP_204_NO_CONTENT)

    @extend_schema(request=SharingSerializer, responses=SharesMadeSerializer)
    @action(detail=True, methods=["post"])
    @idempotent
    def share(self, request: Request, pk: str) -> Response:
        """Let a group, or some of its members, mount it. A person's share takes the place of their group's."""
        shares = sharing.share(self.get_object(), **self.parse(SharingSerializer), actor=self.caller)
        return Response(SharesMadeSerializer({"results": shares}).data)

    @extend_schema(request=VolumeRegistrationSerializer, responses={201: VolumeSerializer})
    @action(detail=False, methods=["post"])
    def register(self, request: Request) -> Response:
        """Make an existing NFS export, claim or folder a volume. For super_admins. It honours `Idempotency-Key`."""
        self.require_super_admin()
        fields = self.parse(VolumeRegistrationSerializer)
        audience = {name: fields.pop(name) for name in ("groups", "organizations", "writable") if name in fields}
        volume = registration.examine(**fields)
        return once(
            request,
            lambda: self.show(registration.register(volume, **audience, actor=self.caller), status.HTTP_201_CREATED),
        )

    @extend_schema(
        parameters=[OpenApiParameter("group", description="A group that the caller runs, in place of the caller.")],
        responses=StorageUseSerializer,
    )
    @action(detail=False)
    def quota(self, request: Request) -> Response:
        """How much storage the caller has taken, against the limit in their default group."""
        if group_id := request.query_params.get("group"):
            group = get_visible_or_404(request._request, Group.objects.visible_to(self.caller), group_id)
            self.caller.check_administers(group)
            use = quotas.use_of_group(group)
        else:
            use = quotas.use_of_person(self.caller)
        return Response(StorageUseSerializer(use).data)

    @extend_schema(request=None, responses=FileTicketSerializer)
    @action(detail=True, methods=["post"])
    def files(self, request: Request, pk: str) -> Response:
        """Get a ticket to its files, with the rights that you would mount it with."""
        return ticket_for(request, self.get_object())
