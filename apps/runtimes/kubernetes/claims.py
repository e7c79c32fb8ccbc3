"""Making, finding, growing and deleting the claims behind volumes.

A pod can mount only a claim in its own namespace, and `restricted` forbids naming an NFS server in the pod. So each
namespace reaches the site's own files through a stand-in: a PersistentVolume and a claim of gShare's that lead there.
"""

from collections.abc import Iterable
from http import HTTPStatus

from apps.runtimes.kubernetes import inventory, manifests, objects, volume_manifests
from apps.runtimes.kubernetes.client import ApiError, Client
from apps.runtimes.kubernetes.objects import MANAGED, Json, annotation, is_being_deleted, is_name, label, name_of
from apps.runtimes.protocol import Claim, FilesMissing, Rejected, Unavailable
from apps.runtimes.volumes import (
    HostFolder,
    NewStorage,
    NfsExport,
    SiteSource,
    Source,
    SourceReport,
    StorageClassReport,
    VolumeMount,
    VolumeRef,
)

_MANY_NODES = ("ReadWriteMany", "ReadOnlyMany")
_NEVER_CHOWNED = {"nfs", "hostPath"}  # The kubelet's plugins for these ignore fsGroup.


def storage_classes(client: Client) -> tuple[StorageClassReport, ...]:
    return tuple(
        StorageClassReport(
            name_of(each),
            each["provisioner"],
            expandable=bool(each.get("allowVolumeExpansion")),
            is_default=annotation(each, "storageclass.kubernetes.io/is-default-class") == "true",
        )
        for each in client.items(objects.STORAGE_CLASSES)
    )


def managed(client: Client) -> tuple[Claim, ...]:
    try:
        found = client.items(objects.CLAIMS, labels=",".join(f"{key}={value}" for key, value in MANAGED.items()))
    except ApiError as error:
        if error.code == HTTPStatus.FORBIDDEN:
            raise Rejected("The credential may not list persistentvolumeclaims. Add `list` to its role.") from None
        raise
    return tuple(_described(claim) for claim in found if not is_being_deleted(claim))


def class_of(client: Client, name: str, namespace: str) -> StorageClassReport | None:
    if (claim := client.find(objects.CLAIMS, name, namespace=namespace)) is None:
        return None
    class_name = claim["spec"].get("storageClassName") or ""
    known = {each.name: each for each in storage_classes(client)}
    return known.get(class_name, StorageClassReport(class_name, provisioner=""))


def examine(client: Client, source: SiteSource) -> SourceReport:
    spec = _spec_for(client, source)
    return SourceReport(_can_be_written(client, spec), _nodes_for(client, spec))


def require(client: Client, namespace: str, owner_ids: Iterable[str]) -> None:
    """A claim that is being deleted counts as gone."""
    for owner_id in owner_ids:
        claim = client.find(objects.CLAIMS, name := objects.dns_label(owner_id), namespace=namespace)
        if claim is None or is_being_deleted(claim):
            raise FilesMissing(Claim(owner_id, f"{namespace}/{name}", namespace))


def ensure(client: Client, namespace: str, mount: VolumeMount) -> None:
    ref = VolumeRef(namespace, mount.volume_id)
    if isinstance(mount.source, NewStorage):
        manifest = volume_manifests.new_claim(ref, mount.source)
    else:
        spec = _spec_for(client, mount.source)
        if not (mount.read_only or _can_be_written(client, spec)):
            raise Rejected(f"The volume {mount.folder} can now be mounted only read-only. Ask an admin to share it so.")
        _ensure_stand_in(client, volume_manifests.stand_in(ref, spec))
        manifest = volume_manifests.stand_in_claim(ref, spec)
    if is_being_deleted(client.ensure(objects.CLAIMS, manifest)):
        raise Unavailable(f"The claim of the volume {mount.folder} is being deleted.")


def nodes_of(client: Client, name: str, namespace: str) -> frozenset[str] | None:
    claim = client.find(objects.CLAIMS, name, namespace=namespace)
    if claim is None:
        return None
    if not claim["spec"].get("volumeName"):
        # While a volume is being made for one node, the scheduler accepts no other.
        selected = annotation(claim, "volume.kubernetes.io/selected-node")
        return frozenset({selected}) if selected else None
    volume = client.find(objects.VOLUMES, claim["spec"]["volumeName"])
    return frozenset() if volume is None else _nodes_for(client, volume["spec"])


def expand(client: Client, ref: VolumeRef, size_gib: int) -> bool:
    return expand_claim(client, volume_manifests.claim_name(ref.volume_id), ref.namespace, size_gib)


def expand_claim(client: Client, name: str, namespace: str, size_gib: int) -> bool:
    claim = client.find(objects.CLAIMS, name, namespace=namespace)
    if claim is None or claim["status"].get("phase") != "Bound":  # Until then its size cannot be changed.
        return False
    if objects.quantity(claim["spec"]["resources"]["requests"]["storage"]) < size_gib * 2**30:
        try:
            client.patch(objects.CLAIMS, name, {"spec": volume_manifests.size(size_gib)}, namespace=namespace)
        except ApiError as error:
            if error.is_final:
                raise Rejected(f"The cluster refused: {error.detail}.") from None
            raise
    return True


def delete(client: Client, ref: VolumeRef, source: Source) -> None:
    client.delete(objects.CLAIMS, volume_manifests.claim_name(ref.volume_id), namespace=ref.namespace)
    # Looked up first, since a credential that could not make it may not delete it either.
    if not isinstance(source, NewStorage) and client.find(objects.VOLUMES, volume_manifests.stand_in_name(ref)):
        client.delete(objects.VOLUMES, volume_manifests.stand_in_name(ref))


def _described(claim: Json) -> Claim:
    namespace = claim["metadata"]["namespace"]
    owner_id = label(claim, manifests.SESSION_LABEL) or label(claim, volume_manifests.VOLUME_LABEL)
    return Claim(owner_id, f"{namespace}/{name_of(claim)}", namespace)


def _ensure_stand_in(client: Client, manifest: Json) -> None:
    if client.ensure(objects.VOLUMES, manifest).get("status", {}).get("phase") == "Released":
        client.delete(objects.VOLUMES, name_of(manifest))  # Someone deleted its claim, and it binds to no other.
        raise Unavailable("The way to a registered volume is being made anew.")


def _spec_for(client: Client, source: SiteSource) -> Json:
    """The spec of a PersistentVolume that leads to the source."""
    if isinstance(source, HostFolder):
        raise Rejected("A cluster cannot mount a folder of gShare's own machine. Export it over NFS.")
    if isinstance(source, NfsExport):
        return {"accessModes": ["ReadWriteMany"], "nfs": {"server": source.server, "path": source.path}}
    named = f"{source.namespace}/{source.name}"
    is_well_named = is_name(source.namespace) and is_name(source.name)
    claim = client.find(objects.CLAIMS, source.name, namespace=source.namespace) if is_well_named else None
    if claim is None:
        raise Rejected(f"The cluster has no claim {named}.")
    if all(label(claim, key) == value for key, value in MANAGED.items()):
        raise Rejected(f"The claim {named} is one of gShare's own, which gShare will delete in time.")
    is_bound = claim["status"].get("phase") == "Bound"
    volume = client.find(objects.VOLUMES, claim["spec"]["volumeName"]) if is_bound else None
    if volume is None:
        raise Rejected(f"The claim {named} is not bound to a volume.")
    spec: Json = volume["spec"]
    if spec.get("volumeMode") == "Block":
        raise Rejected(f"The claim {named} is a raw block device, with no files to mount.")
    # Kubernetes would not know that a stand-in is the same disk, and so would not keep two nodes off it.
    if not (modes := [mode for mode in _MANY_NODES if mode in spec["accessModes"]]):
        raise Rejected(f"The volume behind {named} is for one node at a time. It needs {' or '.join(_MANY_NODES)}.")
    return spec | {"accessModes": modes[:1]}


def _can_be_written(client: Client, spec: Json) -> bool:
    """Whether it can be mounted read-write without the kubelet giving every file to the pod's fsGroup."""
    if spec["accessModes"] != ["ReadWriteMany"]:
        return False
    if "csi" not in spec:
        return not _NEVER_CHOWNED.isdisjoint(spec)
    driver = client.find(objects.CSI_DRIVERS, spec["csi"]["driver"])
    # The default policy applies only to ReadWriteOnce volumes, which a stand-in never is.
    return driver is None or driver["spec"].get("fsGroupPolicy") != "File"


def _nodes_for(client: Client, spec: Json) -> frozenset[str] | None:
    required = spec.get("nodeAffinity", {}).get("required")
    if required is None:
        return None
    return inventory.nodes_matching(client.items(objects.NODES), required["nodeSelectorTerms"])
