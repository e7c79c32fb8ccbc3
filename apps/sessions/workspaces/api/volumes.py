from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import status
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts.models import Group
from apps.audit.access import get_visible_or_404
from apps.audit.api.base import ReadViewSet, idempotent, once
from apps.sessions.workspaces.api import serializers
from apps.storage import access, quotas
from apps.storage.models import Volume
from apps.storage.services import registration, sharing, volumes


class VolumeViewSet(ReadViewSet[Volume]):
    queryset = Volume.objects.all()
    serializer_class = serializers.VolumeSerializer
    filterset_fields = ["owner", "group", "cluster"]

    @extend_schema(request=serializers.NewVolumeSerializer, responses={201: serializers.VolumeSerializer})
    @idempotent
    def create(self, request: Request) -> Response:
        volume = volumes.create(**self.parse(serializers.NewVolumeSerializer), actor=self.caller)
        return self.show(volume, status.HTTP_201_CREATED)

    @extend_schema(request=serializers.VolumeSizeSerializer)
    def partial_update(self, request: Request, pk: str) -> Response:
        """Grow it, if its storage class allows. It never shrinks."""
        volume = self.get_object()
        access.check_manages(self.caller, volume)
        if changes := self.parse(serializers.VolumeSizeSerializer, volume):
            volumes.expand(volume, **changes, actor=self.caller)
        return self.show(volume)

    def destroy(self, request: Request, pk: str) -> Response:
        """It can be restored until `purge_due_at`. A registered volume's files are never touched."""
        volumes.delete(self.get_object(), actor=self.caller)
        return Response(status=status.HTTP_204_NO_CONTENT)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    @idempotent
    def restore(self, request: Request, pk: str) -> Response:
        volume = self.get_object()
        volumes.restore(volume, actor=self.caller)
        return self.show(volume)

    @extend_schema(request=serializers.SharingSerializer, responses=serializers.SharesMadeSerializer)
    @action(detail=True, methods=["post"])
    @idempotent
    def share(self, request: Request, pk: str) -> Response:
        """Let a group, or some of its members, mount it. A person's share takes the place of their group's."""
        shares = sharing.share(self.get_object(), **self.parse(serializers.SharingSerializer), actor=self.caller)
        return Response(serializers.SharesMadeSerializer({"results": shares}).data)

    @extend_schema(request=serializers.VolumeRegistrationSerializer, responses={201: serializers.VolumeSerializer})
    @action(detail=False, methods=["post"])
    def register(self, request: Request) -> Response:
        """Make an existing NFS export or claim a volume. For super_admins. It honours `Idempotency-Key`."""
        self.require_super_admin()
        fields = self.parse(serializers.VolumeRegistrationSerializer)
        audience = {name: fields.pop(name) for name in ("groups", "organizations", "writable") if name in fields}
        volume = registration.examine(**fields)
        return once(
            request,
            lambda: self.show(registration.register(volume, **audience, actor=self.caller), status.HTTP_201_CREATED),
        )

    @extend_schema(
        parameters=[OpenApiParameter("group", description="A group that the caller runs, in place of the caller.")],
        responses=serializers.StorageUseSerializer,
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
        return Response(serializers.StorageUseSerializer(use).data)
