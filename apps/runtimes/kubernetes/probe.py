"""Whether sessions can run on a cluster and, where they cannot, what to do about it."""

import ipaddress
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from urllib.parse import urlsplit

from apps.runtimes.kubernetes import discovery, hami_probe, objects, parking_probe, pod_usage, reviews, tls
from apps.runtimes.kubernetes.client import ApiError, Client, NotAllowed, TlsFailure
from apps.runtimes.kubernetes.config import ClusterConfig
from apps.runtimes.kubernetes.objects import Json, Resource, annotation, is_ready, name_of
from apps.runtimes.protocol import HOST_USAGE_CHECK, Check, NoAnswer, Probe, RuntimeFailure, Verdict

PERMISSIONS: dict[Resource, tuple[str, ...]] = {
    objects.NAMESPACES: ("get", "create"),
    objects.NODES: ("get", "list", "patch"),
    objects.EVENTS: ("list",),
    objects.VOLUMES: ("get",),
    objects.CLAIMS: ("get", "create", "delete"),
    objects.SECRETS: ("get", "create", "patch", "delete"),
    objects.PODS: ("get", "list", "create", "delete"),
    Resource("v1", "pods/log"): ("get",),
    objects.NETWORK_POLICIES: ("create", "patch"),
    objects.INGRESS_CLASSES: ("list",),
    objects.LEASES: ("get", "list"),
    objects.RUNTIME_CLASSES: ("list",),
    objects.STORAGE_CLASSES: ("list",),
}
PORT_FORWARD_CHECK = "Port forwarding"
PORT_FORWARD_PERMISSIONS: dict[Resource, tuple[str, ...]] = {Resource("v1", "pods/portforward"): ("get", "create")}
# Sessions run without these, so a credential without them is accepted.
EXEC_PERMISSIONS: dict[Resource, tuple[str, ...]] = {Resource("v1", "pods/exec"): ("get", "create")}
OLD_ROUTE_PERMISSIONS: dict[Resource, tuple[str, ...]] = dict.fromkeys(
    [objects.INGRESSES, objects.SERVICES], ("delete",)
)
TEAM_METRICS_PERMISSIONS: dict[Resource, tuple[str, ...]] = {
    **dict.fromkeys([reviews.TOKEN_REVIEWS, reviews.ACCESS_REVIEWS], ("create",)),
    **dict.fromkeys([discovery.ENDPOINT_SLICES, objects.NAMESPACES], ("list",)),
    objects.SERVICES: ("get", "list"),
}
REGISTERED_VOLUME_PERMISSIONS: dict[Resource, tuple[str, ...]] = {
    objects.VOLUMES: ("create", "delete"),
    objects.CSI_DRIVERS: ("get",),
}
VOLUME_PERMISSIONS: dict[Resource, tuple[str, ...]] = {objects.CLAIMS: ("patch",), **REGISTERED_VOLUME_PERMISSIONS}
PARKING_PERMISSIONS: dict[Resource, tuple[str, ...]] = {Resource("v1", "pods/resize"): ("patch",), **EXEC_PERMISSIONS}

_Finding = tuple[Verdict, str]


def run(client: Client, config: ClusterConfig) -> Probe:
    try:
        uid = _cluster_uid(client)
    except RuntimeFailure as failure:
        advice = _advice_on_reaching(client.server, failure)
        return Probe(uid="", checks=(Check("API server", Verdict.FAILED, f"{failure} {advice}"),))

    runtime_classes: set[str] = set()

    def check_runtime_class() -> _Finding:
        runtime_classes.update(map(name_of, client.items(objects.RUNTIME_CLASSES)))
        return _runtime_class(runtime_classes, config.runtime_class)

    checks = [
        Check("API server", Verdict.OK, f"{client.server} answers."),
        _check("Permissions", lambda: _general_permissions(client)),
        _check("RuntimeClass", check_runtime_class),
        cards := _check("HAMi", lambda: hami_probe.examine(client, config)),
        _check("Storage class", lambda: _storage(client.items(objects.STORAGE_CLASSES), config.storage_class)),
    ]
    if cards.verdict is not Verdict.FAILED:
        checks.append(_check("Parking", lambda: _parking(client, config), on_failure=Verdict.WARNING))
    without = Verdict.WARNING if config.has_gateway else Verdict.FAILED
    checks.append(_check(PORT_FORWARD_CHECK, lambda: _port_forwarding(client, config), on_failure=without))
    if config.session_domain and config.ingress_class:
        classes = partial(client.items, objects.INGRESS_CLASSES)
        checks.append(_check("Ingress class", lambda: _chosen_class("ingress", classes(), config.ingress_class)))
    if config.session_domain and config.tls_secret:
        checks.append(_check("TLS secret", lambda: _tls_secret(client, config)))
    return Probe(uid, tuple(checks), has_nvidia_runtime_class="nvidia" in runtime_classes)


def run_for_usage(client: Client, config: ClusterConfig) -> tuple[Check, ...]:
    return (
        _check(HOST_USAGE_CHECK, lambda: _host_usage(client, config), on_failure=Verdict.WARNING),
        _check("App activity", lambda: _activity(client), on_failure=Verdict.WARNING),
        _check("Teams' metrics", lambda: _team_metrics(client), on_failure=Verdict.WARNING),
    )


def require(client: Client, needed: dict[Resource, tuple[str, ...]]) -> None:
    if lacking := _lacking(client, needed):
        raise NotAllowed(lacking)


def _check(name: str, examine: Callable[[], _Finding], *, on_failure: Verdict = Verdict.FAILED) -> Check:
    try:
        return Check(name, *examine())
    except RuntimeFailure as failure:
        return Check(name, on_failure, f"This could not be checked. {failure}")


def _cluster_uid(client: Client) -> str:
    try:
        namespace = client.find(objects.NAMESPACES, "kube-system")
    except ApiError as error:
        if error.code == HTTPStatus.FORBIDDEN and error.status:
            return ""  # The server is there, and the next check names what is not allowed.
        raise
    return str(namespace["metadata"]["uid"]) if namespace else ""


def _advice_on_reaching(server: str, failure: RuntimeFailure) -> str:
    match failure:
        case TlsFailure():
            return (
                "Check that the kubeconfig's certificates belong to this cluster and have not expired. If "
                "the server's certificate does not name this address, set `tls-server-name` to one it does."
            )
        case ApiError(code=HTTPStatus.UNAUTHORIZED):
            return "The kubeconfig's credential is wrong, revoked or expired. Issue a new one."
        case NoAnswer() if _is_loopback(urlsplit(server).hostname or ""):
            return (
                "That is a loopback address, which here means gShare's own machine or pod. Set the "
                "kubeconfig's `server` to an address of the cluster that gShare can reach."
            )
        case _:
            return "Check the kubeconfig's `server`, and that no firewall stands between it and gShare."


def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified


def _permissions(client: Client, needed: dict[Resource, tuple[str, ...]]) -> _Finding:
    if lacking := _lacking(client, needed):
        return Verdict.FAILED, str(NotAllowed(lacking))
    return Verdict.OK, "The credential may do all that running sessions takes."


def _general_permissions(client: Client) -> _Finding:
    verdict, message = _permissions(client, PERMISSIONS)
    if verdict is Verdict.OK and (lacking := _lacking(client, VOLUME_PERMISSIONS)):
        return Verdict.WARNING, f"{NotAllowed(lacking)} Growing volumes and registering the site's own depend on these."
    return verdict, message


def _lacking(client: Client, needed: dict[Resource, tuple[str, ...]]) -> str:
    return ", ".join(
        f"{verb} {resource.plural}"
        for resource, verbs in needed.items()
        for verb in verbs
        if not _is_allowed(client, verb, resource)
    )


def _is_allowed(client: Client, verb: str, resource: Resource) -> bool:
    plural, _, subresource = resource.plural.partition("/")
    attributes = {"verb": verb, "group": resource.group, "resource": plural, "subresource": subresource}
    review = client.create(objects.ACCESS_REVIEWS, {"metadata": {}, "spec": {"resourceAttributes": attributes}})
    return bool(review["status"]["allowed"])


def _runtime_class(names: set[str], configured: str) -> _Finding:
    wanted = configured or "nvidia"
    if wanted in names:
        return Verdict.OK, f"RuntimeClass {wanted} exists."
    if configured:
        return Verdict.FAILED, f"There is no RuntimeClass {configured}. Create it, or clear that setting."
    return Verdict.WARNING, (
        "There is no RuntimeClass nvidia. Create it, unless NVIDIA's container runtime is already the "
        "default on every GPU node."
    )


def _storage(classes: list[Json], configured: str) -> _Finding:
    return _chosen_class("storage", classes, configured)


def _parking(client: Client, config: ClusterConfig) -> _Finding:
    """A cluster whose cards others use too is rightly not set up for it, so that alone is no warning."""
    nodes, obstacles = parking_probe.examine(client, config)
    if not (scaled := [node for node in nodes if node.scale != 1]):
        return Verdict.OK, obstacles or "No node has a card."
    if lacking := _lacking(client, PARKING_PERMISSIONS):
        return Verdict.WARNING, f"{NotAllowed(lacking)} Until then no session is parked."
    ready = sum(not node.obstacle for node in scaled)
    found = f"{ready} node(s) are set up for parking, and park once their self-test has passed. {obstacles}".strip()
    return Verdict.OK if ready == len(scaled) else Verdict.WARNING, found


def _port_forwarding(client: Client, config: ClusterConfig) -> _Finding:
    if not (lacking := _lacking(client, PORT_FORWARD_PERMISSIONS)):
        return Verdict.OK, "gShare may reach sessions and their files through the API server."
    if config.has_gateway:
        return Verdict.WARNING, f"{NotAllowed(lacking)} Jobs' projects, sweeps and the file browser depend on these."
    return Verdict.FAILED, f"{NotAllowed(lacking)} Without that or a gateway in the cluster, no session opens."


def _chosen_class(kind: str, classes: list[Json], configured: str) -> _Finding:
    names = sorted(map(name_of, classes))
    advice = (
        f"Set the cluster's {kind} class in gShare to one of: {', '.join(names)}."
        if names
        else f"The cluster has none: install something that provides {kind}."
    )
    if configured in names:
        return Verdict.OK, f"Sessions use the {kind} class {configured}."
    if configured:
        return Verdict.FAILED, f"There is no {kind} class {configured}. {advice}"
    for candidate in classes:
        if annotation(candidate, f"{kind}class.kubernetes.io/is-default-class") == "true":
            return Verdict.OK, f"Sessions use the default {kind} class, {name_of(candidate)}."
    return Verdict.FAILED, f"No {kind} class is marked as the default. {advice}"


def _tls_secret(client: Client, config: ClusterConfig) -> _Finding:
    if config.session_scheme != "https":
        return Verdict.WARNING, "The TLS secret is not used. Set the session scheme to https, or clear the secret."
    if problem := tls.problem_with(tls.find_secret(client, config.tls_secret), config):
        return Verdict.FAILED, problem
    return Verdict.OK, f"The certificate in {config.tls_secret} covers the session domain."


def _host_usage(client: Client, config: ClusterConfig) -> _Finding:
    with suppress(RuntimeFailure):
        pod_usage.from_metrics_api(client)
        return Verdict.OK, "The metrics API answers."
    consequence = "Without that or the metrics API, no session can be found idle."
    ready = [name_of(node) for node in client.items(objects.NODES, labels=config.node_selector) if is_ready(node)]
    if not ready:
        return Verdict.WARNING, f"No node is ready, so no kubelet could be asked. {consequence}"
    try:
        pod_usage.from_kubelet(client, ready[0])
    except RuntimeFailure as failure:
        return Verdict.WARNING, f"The kubelet of {ready[0]} cannot be read. {failure} {consequence}"
    return Verdict.OK, f"There is no metrics API to read, so kubelets are asked. That of {ready[0]} answers."


def _activity(client: Client) -> _Finding:
    if lacking := _lacking(client, EXEC_PERMISSIONS):
        unbilled = "one that an outage leaves marked as not ready is not billed"
        return Verdict.WARNING, f"{NotAllowed(lacking)} Until then no session can be found idle, and {unbilled}."
    return Verdict.OK, "Sessions' apps can be asked what they are doing."


def _team_metrics(client: Client) -> _Finding:
    if lacking := _lacking(client, TEAM_METRICS_PERMISSIONS):
        needed_for = "Kubernetes tokens, bound namespaces and finding Prometheus's replicas depend on these."
        return Verdict.WARNING, f"{NotAllowed(lacking)} {needed_for}"
    return Verdict.OK, "Kubernetes tokens can be checked, and Prometheus's replicas found."
