from apps.storage.models.identities import PosixIdentity
from apps.storage.models.volumes import Volume, VolumeGrant, VolumeQuerySet, VolumeShare

__all__ = ["PosixIdentity", "Volume", "VolumeGrant", "VolumeQuerySet", "VolumeShare"]
