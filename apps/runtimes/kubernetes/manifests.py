"""Every object that gShare makes in a cluster, as a function of the spec and the cluster's settings.

All are pure, except that the NetworkPolicy looks up the address of a proxy.
"""

import base64
from urllib.parse import urlsplit

from apps.runtimes import relay
from apps.runtimes.egress import OPEN, SessionNetwork
from apps.runtimes.kubernetes import container, egress, hami, init_containers, time_limit, volume_manifests
from apps.runtimes.kubernetes.config import ClusterConfig
from apps.runtimes.kubernetes.objects import MANAGED, Json, annotation, dns_label, label, name_of
from apps.runtimes.protocol import WorkloadRef, WorkloadSpec, WorkspaceRef

GROUP_LABEL = "gshare.io/group"
SESSION_LABEL = "gshare.io/session"
RUN_LABEL = "gshare.io/run"
JOB_LABEL = "gshare.io/job"
OWNER_LABEL = "gshare.io/owner"
GATEWAY_LABELS = {"gshare.io/gateway": "true"}  # Of the pods that may connect to relays.
URL_ANNOTATION = "gshare.io/url"
TOLERATED_TAINT = "nvidia.com/gpu"
CONTAINER = container.NAME
SUPERVISOR_SOURCE = container.SUPERVISOR_SOURCE


def claim_name(workspace: WorkspaceRef) -> str:
    return dns_label(workspace.session_id)


def run_name(ref: WorkloadRef) -> str:
    """The name of the run's pod and secret."""
    return ref.pod.name


def ref_of(pod: Json) -> WorkloadRef | None:
    """Say which run the pod is. A copy, such as `kubectl debug` makes, has a run's labels but not its name."""
    workspace = WorkspaceRef(pod["metadata"]["namespace"], label(pod, SESSION_LABEL))
    ref = WorkloadRef(workspace, label(pod, RUN_LABEL))
    return ref if run_name(ref) == name_of(pod) else None


def inside_url(pod: Json) -> str:
    """The app's address as the pod itself reaches it."""
    return f"http://127.0.0.1:{container.PORT}{urlsplit(annotation(pod, URL_ANNOTATION)).path}"


def has_relay(pod: Json) -> bool:
    """A pod that an earlier version made has none of its own."""
    ours = (each for each in pod["spec"].get("containers", []) if each["name"] == CONTAINER)
    return any(port["containerPort"] == relay.PORT for each in ours for port in each.get("ports", []))


def pull_secret_name(ref: WorkloadRef) -> str:
    return f"{run_name(ref)}-pull"


def issued_secret_name(workspace: WorkspaceRef) -> str:
    """Where cert-manager put the certificate of a session from before the gateway."""
    return f"{claim_name(workspace)}-tls"


def namespace(spec: WorkloadSpec) -> Json:
    return group_namespace(spec.ref.workspace.namespace, spec.group_id)


def group_namespace(name: str, group_id: str) -> Json:
    labels = {**MANAGED, GROUP_LABEL: group_id, "pod-security.kubernetes.io/enforce": "restricted"}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


def network_policy(namespace_name: str, config: ClusterConfig) -> Json:
    # A port that the API server forwards is opened from inside the pod, so no rule is needed for that.
    gateway = {
        "namespaceSelector": {"matchExpressions": [{"key": GROUP_LABEL, "operator": "DoesNotExist"}]},
        "podSelector": {"matchLabels": GATEWAY_LABELS},
    }
    incoming = [{"from": [gateway], "ports": [{"protocol": "TCP", "port": relay.PORT}]}] if config.has_gateway else []
    outgoing = {"egress": egress.rules(config.network)} if config.network.only_internet else {}
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {
            "name": "gshare-sessions",
            "namespace": namespace_name,
            "labels": MANAGED,
        },
        "spec": {
            "podSelector": {"matchLabels": MANAGED},
            "policyTypes": ["Ingress", "Egress"] if outgoing else ["Ingress"],
            **outgoing,
            **_if_set(ingress=incoming),  # With none, nobody may connect.
        },
    }


def claim(spec: WorkloadSpec, config: ClusterConfig) -> Json:
    return workspace_claim(spec.ref.workspace, spec.workspace_gib, config)


def workspace_claim(workspace: WorkspaceRef, size_gib: int, config: ClusterConfig) -> Json:
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {
            "name": claim_name(workspace),
            "namespace": workspace.namespace,
            "labels": {**MANAGED, SESSION_LABEL: workspace.session_id},
        },
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": f"{size_gib}Gi"}},
            **_if_set(storageClassName=config.storage_class),
        },
    }


def secret(spec: WorkloadSpec, network: SessionNetwork = OPEN) -> Json:
    values = container.secret_values(spec, network) | {time_limit.KEY: time_limit.file_text(spec.time_limit_seconds)}
    return _secret(_metadata(spec.ref), "Opaque", values) | {"immutable": False}  # Its time limit can change.


def pull_secret(spec: WorkloadSpec) -> Json:
    metadata = _metadata(spec.ref) | {"name": pull_secret_name(spec.ref)}
    return _secret(metadata, "kubernetes.io/dockerconfigjson", {".dockerconfigjson": spec.registry_credentials})


def pod(spec: WorkloadSpec, config: ClusterConfig) -> Json:
    annotations = {} if spec.job else {URL_ANNOTATION: f"http://127.0.0.1:{container.PORT}{spec.base_path}"}
    if spec.gpu:
        annotations |= hami.pinning(spec.gpu)
    pull_secrets = [{"name": pull_secret_name(spec.ref)}] if spec.registry_credentials else []
    metadata = _metadata(spec.ref)
    labels = metadata["labels"] | {OWNER_LABEL: config.owner} | ({JOB_LABEL: spec.job.id} if spec.job else {})
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata | {"labels": labels, "annotations": annotations},
        "spec": {
            **_placement(spec, config),
            **_if_set(imagePullSecrets=pull_secrets),
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": spec.grace_seconds,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": spec.identity.uid,
                "runAsGroup": spec.identity.gid,
                **_if_set(supplementalGroups=list(spec.identity.extra_gids)),
                "fsGroup": volume_manifests.FS_GROUP,
                # Otherwise every start walks the whole workspace, and makes SSH keys group-readable.
                "fsGroupChangePolicy": "OnRootMismatch",
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            **_if_set(initContainers=init_containers.manifests(spec)),
            "containers": [container.manifest(spec, config)],
            "volumes": [
                {"name": "home", "persistentVolumeClaim": {"claimName": claim_name(spec.ref.workspace)}},
                # Data loaders outgrow the default 64 MB at once. What is used counts as the pod's memory.
                {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": f"{spec.memory_mib // 2}Mi"}},
                container.files_volume(spec, config.network),
                *map(volume_manifests.pod_volume, spec.volumes),
            ],
        },
    }


def _placement(spec: WorkloadSpec, config: ClusterConfig) -> Json:
    # HAMi refuses `nodeName`, and a node's hostname label need not be its name.
    this_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [spec.node]}]}
    placement: Json = {
        "affinity": {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [this_node]}}
        },
        "tolerations": [{"key": TOLERATED_TAINT, "operator": "Exists"}],
    }
    if spec.gpu:
        placement |= {"schedulerName": hami.SCHEDULER, **_if_set(runtimeClassName=config.runtime_class)}
    return placement


def _secret(metadata: Json, secret_type: str, values: dict[str, str | bytes]) -> Json:
    raw = {key: value.encode() if isinstance(value, str) else value for key, value in values.items()}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": metadata,
        "type": secret_type,
        "immutable": True,
        "data": {key: base64.b64encode(value).decode() for key, value in raw.items()},
    }


def _metadata(ref: WorkloadRef) -> Json:
    return {
        "name": run_name(ref),
        "namespace": ref.workspace.namespace,
        "labels": {**MANAGED, SESSION_LABEL: ref.workspace.session_id, RUN_LABEL: ref.run_id},
    }


def _if_set(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value}
