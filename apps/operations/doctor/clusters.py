"""Each cluster as it is now, and the ways to and from its sessions."""

from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from django.conf import settings

from apps.catalog.models import Image
from apps.core.wording import listed
from apps.fleet import local_sandbox, runtimes
from apps.fleet.models import Cluster
from apps.runtimes import routes
from apps.runtimes.kubernetes import egress
from apps.runtimes.local import host_paths
from apps.runtimes.local.limits.check import LIMITS_CHECK
from apps.runtimes.origins import Form
from apps.runtimes.protocol import Check, Rejected, RuntimeFailure, Verdict
from apps.sessions.services import relays
from apps.storage.models import Volume

REACH_CLUSTER = "Check that its API server runs, and that no firewall stands between it and gShare."
REACH_DOMAIN = "Point the session domain at the gateway, or at the proxy or ingress controller in front of it."
REACH_PROXY = (
    "Sessions cannot reach it at a private address, as their NetworkPolicy needs that address. Give it in "
    "GSHARE_SESSION_HTTP_PROXY, or add it to GSHARE_SESSION_ALLOWED_RANGES."
)
NONE = Check("Clusters", Verdict.WARNING, "None is registered, so no session can run. See `gshare attach_cluster -h`.")


def name_of(cluster: Cluster) -> str:
    return f"Cluster {cluster.name}"


def domain_name_of(cluster: Cluster) -> str:
    return f"Session domain of {cluster.name}"


def probe(cluster: Cluster) -> list[Check]:
    name = name_of(cluster)
    try:
        found = runtimes.runtime_for(cluster).probe()
    except RuntimeFailure as failure:
        fix = "Or give it a new kubeconfig with `gshare cluster edit`."
        return [Check(name, Verdict.FAILED, f"{failure} {fix}")]
    if found.uid and found.uid != cluster.uid:
        problem = "Its address now leads to another cluster. If it was rebuilt, deregister it and attach it anew."
        return [Check(name, Verdict.FAILED, problem)]
    checks = [*found.checks, *cluster.sandbox_checks, *_unusable_offers(cluster), *_failed_self_tests(cluster)]
    troubles = [replace(each, name=f"{name}: {each.name}") for each in checks if each.verdict is not Verdict.OK]
    # As a worker last found them. Without its sources of metrics, a cluster's idle sessions keep their cards.
    troubles += [
        Check(f"{name}: {each['name']}", Verdict(each["verdict"]), each["message"])
        for each in cluster.metric_checks
        if each["verdict"] != Verdict.OK
    ]
    if cluster.last_error and not found.failures:
        problem = f"It answers here, but a worker last met this: {cluster.last_error} Check the workers' way to it."
        troubles.append(Check(name, Verdict.WARNING, problem))
    passed = Check(name, Verdict.OK, f"Passed: {', '.join(check.name for check in checks)}.")
    # Any way of holding limits passes, but one is weaker than the others.
    limits = [each for each in checks if each.name == LIMITS_CHECK and each.verdict is Verdict.OK]
    return [*(troubles or [passed]), *(replace(each, name=f"{name}: {each.name}") for each in limits)]


def _failed_self_tests(cluster: Cluster) -> list[Check]:
    """Its probe speaks for the nodes that are not set up for parking."""
    failed = cluster.nodes.filter(present=True, parking_obstacle="").exclude(parking_test_failure="")
    return [Check("Parking", Verdict.WARNING, node.parking_problem) for node in failed]


def _unusable_offers(cluster: Cluster) -> list[Check]:
    """The machine's folders and environments that a start would be refused for."""
    if not cluster.is_local:
        return []
    found, private = [], local_sandbox.private_paths()
    for volume in Volume.objects.live().filter(cluster=cluster).exclude(host_folder=""):
        try:
            host_paths.check_folder(Path(volume.host_folder), private)
        except Rejected as error:
            found.append(Check(f"Volume {volume}", Verdict.FAILED, f"{error} Bring it back, or delete the volume."))
    for image in Image.objects.in_catalog().filter(enabled=True, deleted_at=None):
        try:
            if image.is_host_environment:
                host_paths.check_environment(Path(image.reference), private)
        except Rejected as error:
            found.append(Check(f"Image {image}", Verdict.FAILED, f"{error} Bring it back, or disable the image."))
    return found


def session_domain(cluster: Cluster) -> list[Check]:
    domain = _domain(cluster)  # Before any query, or each slow domain would hold one of the worker's connections.
    return [*way_in(cluster), domain]


def way_in(cluster: Cluster) -> list[Check]:
    """Only what is wrong."""
    return [*_gateway(cluster), *_relays(cluster)]


def _domain(cluster: Cluster) -> Check:
    if cluster.origin_problem or (domain := cluster.served_domain) is None:
        return Check(domain_name_of(cluster), Verdict.FAILED, f"It takes no sessions. {cluster.origin_problem}")
    if problem := routes.problem_with_domain(domain):
        # Only a warning, since browsers may see another network than gShare does.
        return Check(domain_name_of(cluster), Verdict.WARNING, problem)
    is_under_localhost = domain.form is Form.NAMES and domain.host == "localhost" and not cluster.has_own_gateway
    if is_under_localhost and domain.ports[0] == urlsplit(settings.PUBLIC_URL).port:
        # The port follows `gshare up --port`, which this process does not see.
        served = "gShare's own gateway serves its sessions under *.localhost, on the console's port."
        return Check(domain_name_of(cluster), Verdict.OK, served)
    return Check(domain_name_of(cluster), Verdict.OK, cluster.way_in)


def _gateway(cluster: Cluster) -> list[Check]:
    name = f"Gateway of {cluster.name}"
    if cluster.is_gateway_silent:
        problem = (
            f"It has not called {'lately' if cluster.gateway_seen_at else 'yet'}, so no session can be opened. Look at "
            f"its pods and their logs, or do without it: `gshare cluster remove-gateway {cluster.pk}`."
        )
        return [Check(name, Verdict.FAILED, problem)]
    if cluster.session_domain and not cluster.has_own_gateway:
        problem = (
            f"It has none, so {cluster.session_domain} is not used. Run `gshare attach_cluster` for it again, or "
            "upgrade its chart. To do without one, clear its session domain with `gshare cluster edit`."
        )
        return [Check(name, Verdict.WARNING, problem)]
    return []


def _relays(cluster: Cluster) -> list[Check]:
    if not (sessions := list(relays.lacking().filter(node__cluster=cluster).values_list("session", flat=True))):
        return []
    needs = "" if cluster.is_local else " That takes the rights to exec in pods and to delete services and ingresses."
    problem = (
        f"These began before the upgrade, and cannot be opened until a worker has given them a relay: "
        f"{listed(sessions)}.{needs} If this lasts, the worker's log says why, and restarting a session mends it."
    )
    return [Check(f"Running sessions of {cluster.name}", Verdict.WARNING, problem)]


def proxy() -> list[Check]:
    network = settings.SESSION_NETWORK
    if not (network.http_proxy and network.only_internet):
        return []
    host = urlsplit(network.http_proxy).hostname
    if egress.proxy_peers(network.http_proxy):
        return [Check("Sessions' proxy", Verdict.OK, f"Their NetworkPolicy lets them reach {host}.")]
    return [Check("Sessions' proxy", Verdict.WARNING, f"{host} has no usable address here. {REACH_PROXY}")]
