from rest_framework import serializers, status
from rest_framework.request import Request
from rest_framework.response import Response

from apps.audit.api.base import EditViewSet, Fields, ManageViewSet, ReadViewSet
from apps.core.api.serializers import Credits, ModelSerializer
from apps.fleet.models import MAX_MONTHLY_RATE_CREDITS, StorageClass
from apps.storage.limits import MAX_EXTRA_GIDS
from apps.storage.models import PosixIdentity, VolumeGrant, VolumeShare
from apps.storage.services import registration, sharing


class StorageClassSerializer(ModelSerializer[StorageClass]):
    monthly_rate = Credits(source="monthly_rate_micros", maximum=MAX_MONTHLY_RATE_CREDITS, help_text="For each GiB.")

    class Meta:
        model = StorageClass
        fields = ["id", "name", "cluster", "provisioner", "present", "expandable"]
        fields += ["enabled", "any_node", "monthly_rate"]


class VolumeShareSerializer(ModelSerializer[VolumeShare]):
    email = serializers.EmailField(source="user.email", allow_null=True)

    class Meta:
        model = VolumeShare
        fields = ["id", "volume", "group", "user", "email", "writable"]


class VolumeGrantSerializer(ModelSerializer[VolumeGrant]):
    class Meta:
        model = VolumeGrant
        fields = ["id", "volume", "group", "organization", "writable"]


class PosixIdentitySerializer(ModelSerializer[PosixIdentity]):
    extra_gids = serializers.ListField(child=serializers.IntegerField(), max_length=MAX_EXTRA_GIDS, required=False)

    class Meta:
        model = PosixIdentity
        fields = ["id", "user", "uid", "gid", "extra_gids"]


class VolumeShareViewSet(ReadViewSet[VolumeShare]):
    """They are made with `POST /volumes/{id}/share`."""

    queryset = VolumeShare.objects.select_related("user")
    serializer_class = VolumeShareSerializer
    filterset_fields = ["volume", "group", "user"]

    def destroy(self, request: Request, pk: str) -> Response:
        """Sessions that have the volume through it are paused, after a minute's notice."""
        sharing.unshare(self.get_object(), actor=self.caller)
        return Response(status=status.HTTP_204_NO_CONTENT)


class VolumeGrantViewSet(ManageViewSet[VolumeGrant]):
    """Which groups and organizations may use a registered volume."""

    queryset = VolumeGrant.objects.all()
    serializer_class = VolumeGrantSerializer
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
    serializer_class = StorageClassSerializer
    filterset_fields = ["cluster"]


class PosixIdentityViewSet(ManageViewSet[PosixIdentity]):
    """A person's own UID and GIDs, which their sessions get from the next start."""

    queryset = PosixIdentity.objects.all()
    serializer_class = PosixIdentitySerializer
    filterset_fields = ["user"]
