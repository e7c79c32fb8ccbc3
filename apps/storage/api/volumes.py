from rest_framework import status
from rest_framework.request import Request
from rest_framework.response import Response

from apps.audit.api.base import EditViewSet, Fields, ManageViewSet, ReadViewSet
from apps.fleet.models import StorageClass
from apps.storage.api import serializers
from apps.storage.models import PosixIdentity, VolumeGrant, VolumeShare
from apps.storage.services import registration, sharing


class VolumeShareViewSet(ReadViewSet[VolumeShare]):
    """They are made with `POST /volumes/{id}/share`."""

    queryset = VolumeShare.objects.select_related("user")
    serializer_class = serializers.VolumeShareSerializer
    filterset_fields = ["volume", "group", "user"]

    def destroy(self, request: Request, pk: str) -> Response:
        """Sessions that have the volume through it are paused, after a minute's notice."""
        sharing.unshare(self.get_object(), actor=self.caller)
        return Response(status=status.HTTP_204_NO_CONTENT)


class VolumeGrantViewSet(ManageViewSet[VolumeGrant]):
    """Which groups and organizations may use a registered volume."""

    queryset = VolumeGrant.objects.all()
    serializer_class = serializers.VolumeGrantSerializer
    filterset_fields = ["volume", "group", "organization"]

    def create_row(self, fields: Fields) -> VolumeGrant:
        return registration.grant(VolumeGrant(**fields), actor=self.caller)

    def update_row(self, row: VolumeGrant, changes: Fields) -> None:
        registration.change_grant(row, changes, actor=self.caller)

    def delete_row(self, row: VolumeGrant) -> None:
        registration.revoke(row, actor=self.caller)


class StorageClassViewSet(EditViewSet[StorageClass]):
    """One appears by itself for each that a cluster has. A super_admin offers it with `enabled`."""

    queryset = StorageClass.objects.all()
    serializer_class = serializers.StorageClassSerializer
    filterset_fields = ["cluster"]


class PosixIdentityViewSet(ManageViewSet[PosixIdentity]):
    """A person's own UID and GIDs, which their sessions get from the next start."""

    queryset = PosixIdentity.objects.all()
    serializer_class = serializers.PosixIdentitySerializer
    filterset_fields = ["user"]
