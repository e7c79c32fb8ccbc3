"""Volumes on storage that the lab does not have: NFS, CSI drivers and classes that can grow."""

from dataclasses import replace

import pytest

from apps.runtimes.kubernetes import manifests, probe, volume_manifests
from apps.runtimes.kubernetes.config import ClusterConfig
from apps.runtimes.kubernetes.runtime import KubernetesRuntime
from apps.runtimes.protocol import Rejected, Unavailable, Verdict
from apps.runtimes.volumes import ExistingClaim, Identity, NewStorage, NfsExport, VolumeMount, VolumeRef
from tests.runtimes.kubernetes.api_server import Reply, failure
from tests.runtimes.kubernetes.probe_replies import HEALTHY, REVIEW, review
from tests.runtimes.kubernetes.samples import SPEC

pytestmark = pytest.mark.embedded

SITE_CLAIM, REF = ExistingClaim("data", "sets"), VolumeRef("gshare-vision", "vol_A")
OUR_CLAIM = "/api/v1/namespaces/gshare-vision/persistentvolumeclaims/vol-a"
CSI = {"csi": {"driver": "files.test", "volumeHandle": "1"}}
MANY = {"accessModes": ["ReadWriteOnce", "ReadWriteMany"]}


@pytest.fixture
def runtime(server):
    server.replies[REVIEW] = review(allowed=True)
    return KubernetesRuntime(ClusterConfig(server.kubeconfig(), "*.gpu.test", "https"))


def claim(phase="Bound", labels=None):
    spec = {"volumeName": "pv-1", "resources": {"requests": {"storage": "10Gi"}}}
    return Reply(200, {"kind": "Claim", "metadata": {"labels": labels or {}}, "spec": spec, "status": {"phase": phase}})


def stage(server, spec, policy="None", **facts):
    server.replies |= {
        "GET /api/v1/namespaces/data/persistentvolumeclaims/sets": claim(**facts),
        "GET /api/v1/persistentvolumes/pv-1": Reply(200, {"kind": "Volume", "spec": spec}),
        "GET /apis/storage.k8s.io/v1/csidrivers/files.test": Reply(
            200, {"kind": "D", "spec": {"fsGroupPolicy": policy}}
        ),
    }


def writes(server):
    return [(each.method, each.path) for each in server.requests if each.method != "GET"]


@pytest.mark.parametrize(
    ("spec", "policy", "can_be_written"),
    [
        (MANY | {"nfs": {}}, "File", True),
        (MANY | CSI, "None", True),
        (MANY | CSI, "ReadWriteOnceWithFSType", True),
        (MANY | CSI, "File", False),
        (MANY | {"local": {}}, "None", False),
        ({"accessModes": ["ReadOnlyMany"], "nfs": {}}, "None", False),
    ],
)
def test_a_claim_can_be_written_only_where_the_kubelet_would_not_chown_it(
    runtime, server, spec, policy, can_be_written
):
    stage(server, spec, policy)
    assert runtime.examine_source(SITE_CLAIM).can_be_written is can_be_written


@pytest.mark.parametrize(
    ("spec", "facts", "why"),
    [
        ({"accessModes": ["ReadWriteOnce"]}, {}, "one node at a time"),
        (MANY | {"volumeMode": "Block"}, {}, "raw block"),
        (MANY, {"phase": "Pending"}, "not bound"),
        (MANY, {"labels": {"app.kubernetes.io/managed-by": "gshare"}}, "gShare's own"),
    ],
)
def test_a_claim_that_cannot_be_shared_safely_is_rejected(runtime, server, spec, facts, why):
    stage(server, spec, **facts)
    with pytest.raises(Rejected, match=why):
        runtime.examine_source(SITE_CLAIM)


def test_no_pod_is_made_if_a_driver_has_begun_to_chown_since_registration(runtime, server):
    stage(server, MANY | CSI, "File")
    with pytest.raises(Rejected, match="only read-only"):
        runtime.apply(replace(SPEC, volumes=(VolumeMount("vol_A", "sets", SITE_CLAIM, read_only=False),)))
    assert not [path for _, path in writes(server) if path.endswith(("/pods", "/persistentvolumes"))]


def test_a_stand_in_keeps_the_way_to_the_files_and_never_reclaims_them():
    original = (
        CSI | MANY | {"persistentVolumeReclaimPolicy": "Delete", "storageClassName": "x", "claimRef": {"uid": "1"}}
    )
    assert volume_manifests.stand_in(REF, original)["spec"] == CSI | MANY | {
        "capacity": {"storage": "1Gi"},
        "persistentVolumeReclaimPolicy": "Retain",
        "storageClassName": "",
        "claimRef": {"namespace": "gshare-vision", "name": "vol-a"},
    }


def test_a_pod_names_only_claims_and_keeps_its_fs_group_under_any_uid():
    mounts = (
        VolumeMount("vol_A", "sets", NfsExport("nfs.example.org", "/sets"), read_only=True),
        VolumeMount("vol_B", "course", NewStorage("shared", 1, any_node=True), read_only=True),
    )
    spec = replace(SPEC, volumes=mounts, identity=Identity(5001, 600, (7,)), former_uid=1000)
    pod = manifests.pod(spec, ClusterConfig("", "*.gpu.test", "https"))["spec"]

    assert pod["volumes"][3:] == [
        {"name": "vol-a", "persistentVolumeClaim": {"claimName": "vol-a", "readOnly": True}},
        {"name": "vol-b", "persistentVolumeClaim": {"claimName": "vol-b", "readOnly": False}},
    ]
    assert pod["containers"][0]["volumeMounts"][4:] == [
        {"name": "vol-a", "mountPath": "/volumes/sets", "readOnly": True},
        {"name": "vol-b", "mountPath": "/volumes/course", "readOnly": True},
    ]
    numbers = [pod["securityContext"][name] for name in ("runAsUser", "runAsGroup", "supplementalGroups", "fsGroup")]
    assert numbers == [5001, 600, [7], 100]
    assert [mount["name"] for mount in pod["initContainers"][0]["volumeMounts"]] == ["home"]


def test_only_a_bound_claim_that_is_too_small_is_grown(runtime, server):
    server.replies[f"GET {OUR_CLAIM}"] = claim("Pending")
    assert not runtime.expand_volume(REF, 20)
    server.replies[f"GET {OUR_CLAIM}"] = claim()
    assert runtime.expand_volume(REF, 10)
    assert runtime.expand_volume(REF, 20)
    assert writes(server) == [("PATCH", OUR_CLAIM)]

    server.replies[f"PATCH {OUR_CLAIM}"] = failure(403, "exceeded quota")
    with pytest.raises(Rejected, match="exceeded quota"):
        runtime.expand_volume(REF, 30)


def test_a_credential_without_the_rights_for_volumes_is_accepted_but_registers_nothing(runtime, server, monkeypatch):
    server.replies |= HEALTHY
    allowed = probe.PERMISSIONS | probe.PORT_FORWARD_PERMISSIONS
    monkeypatch.setattr(probe, "_is_allowed", lambda _, verb, kind: verb in allowed.get(kind, ()))

    [check] = [check for check in runtime.probe().checks if check.verdict is not Verdict.OK]
    assert (check.verdict, "may not patch persistentvolumeclaims" in check.message) == (Verdict.WARNING, True)
    with pytest.raises(Unavailable, match="may not create persistentvolumes"):
        runtime.examine_source(NfsExport("nfs.example.org", "/sets"))


def test_a_stand_in_whose_claim_was_deleted_is_made_anew(runtime, server):
    server.replies["POST /api/v1/persistentvolumes"] = failure(409)
    path = "/api/v1/persistentvolumes/vol-a.gshare-vision"
    server.replies[f"GET {path}"] = Reply(200, {"kind": "Volume", "status": {"phase": "Released"}})
    with pytest.raises(Unavailable, match="made anew"):
        runtime.apply(replace(SPEC, volumes=(VolumeMount("vol_A", "sets", NfsExport("nfs.example.org", "/"), True),)))
    assert writes(server)[-1] == ("DELETE", path)
