"""What volumes add to a cluster and to a pod, as pure functions."""

from apps.runtimes.kubernetes.objects import MANAGED, Json, dns_label
from apps.runtimes.volumes import Identity, NewStorage, VolumeMount, VolumeRef

VOLUME_LABEL = "gshare.io/volume"
# The same for everyone, or each start would give a shared volume's files to another group.
FS_GROUP = Identity().gid
# Outside the home folder, where a mount point would stay behind as root's. An init container links to it.
MOUNT_ROOT = "/volumes"


def claim_name(volume_id: str) -> str:
    return dns_label(volume_id)


def stand_in_name(ref: VolumeRef) -> str:
    return f"{claim_name(ref.volume_id)}.{ref.namespace}"


def new_claim(ref: VolumeRef, storage: NewStorage) -> Json:
    modes = ["ReadWriteMany" if storage.any_node else "ReadWriteOnce"]
    return _claim(ref, {"accessModes": modes, "storageClassName": storage.storage_class, **size(storage.size_gib)})


def size(gib: int) -> Json:
    return {"resources": {"requests": {"storage": f"{gib}Gi"}}}


def stand_in(ref: VolumeRef, source: Json) -> Json:
    """A PersistentVolume for one namespace that leads to the site's own files. `source` is a spec for them."""
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        # Without a provisioner's annotations and finalizers, so that none takes it for one of its own.
        "metadata": {"name": stand_in_name(ref), "labels": {**MANAGED, VOLUME_LABEL: ref.volume_id}},
        "spec": {
            **{name: value for name, value in source.items() if name != "volumeAttributesClassName"},
            "capacity": {"storage": "1Gi"},  # Required, and limits nothing.
            "persistentVolumeReclaimPolicy": "Retain",
            "storageClassName": "",
            "claimRef": {"namespace": ref.namespace, "name": claim_name(ref.volume_id)},
        },
    }


def stand_in_claim(ref: VolumeRef, source: Json) -> Json:
    binding = {"storageClassName": "", "volumeName": stand_in_name(ref)}
    return _claim(ref, {"accessModes": source["accessModes"], **binding, **size(1)})


def pod_volume(mount: VolumeMount) -> Json:
    # The kubelet applies fsGroup unless the claim is named as read-only. Our own volumes need it, even then.
    is_untouched = mount.read_only and not isinstance(mount.source, NewStorage)
    name = claim_name(mount.volume_id)
    return {"name": name, "persistentVolumeClaim": {"claimName": name, "readOnly": is_untouched}}


def container_mount(mount: VolumeMount) -> Json:
    path = f"{MOUNT_ROOT}/{mount.folder}"
    return {"name": claim_name(mount.volume_id), "mountPath": path, "readOnly": mount.read_only}


def _claim(ref: VolumeRef, spec: Json) -> Json:
    labels = {**MANAGED, VOLUME_LABEL: ref.volume_id}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": claim_name(ref.volume_id), "namespace": ref.namespace, "labels": labels},
        "spec": spec,
    }
