"""A file server's pod, as a pure function of its spec."""

from collections.abc import Sequence

from apps.runtimes import relay
from apps.runtimes.files import program
from apps.runtimes.files.protocol import FileServerSpec
from apps.runtimes.kubernetes import hami, manifests
from apps.runtimes.kubernetes.container import literal
from apps.runtimes.kubernetes.objects import MANAGED, Json, dns_label
from apps.runtimes.kubernetes.session_files import HOME
from apps.runtimes.kubernetes.volume_manifests import FS_GROUP
from apps.runtimes.volumes import NewStorage

SERVER_LABEL = "gshare.io/serves-files-for"
FOLDER_LABEL = "gshare.io/folder"
USER_LABEL = "gshare.io/user"
NODES_ANNOTATION = "gshare.io/nodes"
MEMORY_MIB = 512
_ROOT = "/files"
_CORDON = "node.kubernetes.io/unschedulable"


def pod(spec: FileServerSpec, nodes: Sequence[str], owner: str) -> Json:
    labels = {SERVER_LABEL: owner, FOLDER_LABEL: spec.folder_id, USER_LABEL: spec.user_id}
    # The kubelet applies fsGroup unless the claim is named as read-only. Our own claims need it, even then.
    is_untouched = spec.read_only and not (spec.source is None or isinstance(spec.source, NewStorage))
    claim = {"claimName": dns_label(spec.folder_id), "readOnly": is_untouched}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": spec.ref.name,
            "namespace": spec.ref.namespace,
            "labels": MANAGED | labels,  # The first brings it under the namespace's network policy.
            "annotations": {NODES_ANNOTATION: " ".join(nodes)},
        },
        "spec": {
            "affinity": _affinity(spec, nodes),
            # People have to be able to copy their files off a node that is about to go.
            "tolerations": [{"key": key, "operator": "Exists"} for key in (manifests.TOLERATED_TAINT, _CORDON)],
            "imagePullSecrets": [{"name": spec.ref.name}] if spec.registry_credentials else [],
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 1,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": spec.identity.uid,
                "runAsGroup": spec.identity.gid,
                "supplementalGroups": list(spec.identity.extra_gids),
                "fsGroup": FS_GROUP,
                "fsGroupChangePolicy": "OnRootMismatch",
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": [_container(spec)],
            "volumes": [{"name": "files", "persistentVolumeClaim": claim}],
        },
    }


def pull_secret(spec: FileServerSpec, owner: Json) -> Json:
    owners = [{"apiVersion": "v1", "kind": "Pod", "name": spec.ref.name, "uid": owner["metadata"]["uid"]}]
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": spec.ref.name, "namespace": spec.ref.namespace, "ownerReferences": owners},
        "type": "kubernetes.io/dockerconfigjson",
        "stringData": {".dockerconfigjson": spec.registry_credentials},
    }


def _affinity(spec: FileServerSpec, nodes: Sequence[str]) -> Json:
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]} for node in nodes]
    affinity: Json = {"nodeAffinity": {required: {"nodeSelectorTerms": terms}}}
    if spec.one_node_at_a_time and len(nodes) > 1:  # The first of a folder's servers chooses for the others.
        beside = {"labelSelector": {"matchLabels": {FOLDER_LABEL: spec.folder_id}}}
        affinity["podAffinity"] = {required: [beside | {"topologyKey": "kubernetes.io/hostname"}]}
    return affinity


def _container(spec: FileServerSpec) -> Json:
    known_as = [] if spec.source else [HOME]
    variables = program.environment(spec.lock, port=relay.PORT, root=_ROOT, known_as=known_as, read_only=spec.read_only)
    return {
        "name": manifests.CONTAINER,
        "image": spec.image,
        "imagePullPolicy": "IfNotPresent",
        "command": ["python3", *map(literal, program.PYTHON_ARGUMENTS)],
        "workingDir": "/",
        "env": [{"name": name, "value": literal(value)} for name, value in (variables | hami.variables(None)).items()],
        "resources": {"requests": {"cpu": "0", "memory": "0"}, "limits": {"memory": f"{MEMORY_MIB}Mi"}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
        },
        "volumeMounts": [{"name": "files", "mountPath": _ROOT, "readOnly": spec.read_only}],
    }
