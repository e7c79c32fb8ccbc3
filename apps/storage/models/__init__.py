from apps.storage.models.identities import PosixIdentity
from apps.storage.models.sharing import VolumeGrant, VolumeShare
from apps.storage.models.volumes import Volume, VolumeQuerySet

__all__ = ["PosixIdentity", "Volume", "VolumeGrant", "VolumeQuerySet", "VolumeShare"]
