from rest_framework import serializers

from apps.core.api.serializers import Credits, ModelSerializer
from apps.fleet.models import MAX_MONTHLY_RATE_CREDITS, StorageClass
from apps.storage.limits import MAX_EXTRA_GIDS
from apps.storage.models import PosixIdentity, VolumeGrant, VolumeShare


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
