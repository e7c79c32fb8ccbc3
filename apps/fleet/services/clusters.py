"""Looking after a registered cluster. None of the calls that probe it may be made in a transaction."""

from dataclasses import asdict
from urllib.parse import urlsplit

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from apps.accounts.models import User
from apps.audit import services as audit
from apps.core import secret_store
from apps.core.errors import Refusal
from apps.core.tasks import nudge
from apps.fleet import prometheus_credentials, runtimes
from apps.fleet.models import Cluster, MetricSource
from apps.fleet.prometheus_credentials import Credentials
from apps.fleet.services import liveness
from apps.fleet.services.inventory import lock_fleet
from apps.fleet.services.probing import Access, ProbeFailed
from apps.runtimes.kubernetes.kubeconfig import Kubeconfig
from apps.runtimes.protocol import Check, RuntimeFailure, Verdict

_ROUTE_SETTINGS = ["session_domain", "session_scheme", "ingress_class", "ingress_annotations"]
_CREDENTIAL_CHECKS = {"Kubeconfig", "API server", "Permissions"}


class DifferentCluster(Refusal):
    code = "different_cluster"


def probe(cluster_id: str) -> None:
    row = Cluster.objects.registered().filter(pk=cluster_id)
    if cluster := row.first():
        try:
            checks = runtimes.runtime_for(cluster).probe().checks
        except RuntimeFailure as error:
            checks = (Check("Kubeconfig", Verdict.FAILED, str(error)),)
        row.update(checks=[asdict(check) for check in checks], probed_at=timezone.now())


def nudge_local_probe() -> None:
    """Other clusters are probed when they are attached. What this machine can do may differ at each start."""
    for cluster in Cluster.objects.registered().filter(kind=Cluster.Kind.LOCAL):
        if cluster.simulated or settings.LOCAL_RUNTIME != "off":
            nudge("probe_cluster", cluster.pk)


def edit(
    cluster: Cluster,
    changes: audit.Changes,
    access: Access | None = None,
    credentials: Credentials | None = None,
    *,
    actor: User | None,
) -> None:
    """Change settings and, after checking that they lead to the same cluster, its credential or address.

    `credentials` are for its Prometheus, and replace all that are stored. None keeps those.
    """
    is_reconnecting = access and (access.kubeconfig or access.api_server not in ("", cluster.api_server))
    if access and access.context and not access.kubeconfig:
        raise ValidationError("A context is chosen from a kubeconfig, so give that too.")
    if cluster.is_local and (is_reconnecting or changes.keys() - {"name", *Cluster.LOCAL_SETTINGS}):
        raise ValidationError(f"The local runtime has only a name and {', '.join(Cluster.LOCAL_SETTINGS)}.")
    verified = _verify(cluster, access) if access and is_reconnecting else None
    with transaction.atomic():
        lock_fleet()
        before = Cluster.objects.get(pk=cluster.pk)
        cluster = audit.update(cluster, changes, actor=actor)
        cluster = _settle_credentials(before, cluster, credentials, actor=actor)
        if verified:
            secret_store.discard(cluster.kubeconfig_reference)
            connection = {"api_server": verified.server, "kubeconfig_reference": secret_store.put(verified.text)}
            cluster = audit.update(cluster, connection, actor=actor)
        row = Cluster.objects.filter(pk=cluster.pk)
        if any(getattr(before, name) != getattr(cluster, name) for name in _ROUTE_SETTINGS):
            row.update(route_verified=False, route_problem="")
        if any(getattr(before, name) != getattr(cluster, name) for name in Cluster.METRIC_INPUTS):
            check_told_apart(cluster, has_credentials=cluster.has_prometheus_credentials, before=before)
            row.update(metric_source=MetricSource.UNKNOWN, metric_checks=[], metrics_checked_at=None)
        nudge("probe_cluster", cluster.pk)
        nudge("poll_cluster", cluster.pk)


@transaction.atomic
def forget_secrets(cluster: Cluster) -> None:
    """Erase all that is stored for a deregistered cluster."""
    secret_store.discard(cluster.kubeconfig_reference)
    secret_store.discard(cluster.prometheus_credentials_reference)
    audit.update(cluster, {"kubeconfig_reference": "", "prometheus_credentials_reference": ""}, actor=None)


@transaction.atomic
def note_route(cluster: Cluster, problem: str) -> None:
    """Record whether a ready session could be reached at its address."""
    row = Cluster.objects.filter(pk=cluster.pk, session_domain=cluster.session_domain)
    if problem and row.filter(route_problem="").update(route_problem=problem):
        liveness.tell_admins(cluster, f"Sessions on {cluster} may not be reachable", problem)
    row.update(route_verified=not problem, route_problem=problem)


def check_told_apart(cluster: Cluster, *, has_credentials: bool, before: Cluster | None = None) -> None:
    """Keep two clusters from reading each other's series out of one Prometheus.

    Credentials may choose a tenant of the store, so two clusters that both have some are taken to differ.
    """
    for other in Cluster.objects.registered().exclude(pk=cluster.pk):
        if not _share_a_store(cluster, other) or (has_credentials and other.has_prometheus_credentials):
            continue
        # A pair that shares one already is mended one cluster at a time.
        is_other_fine = other.prometheus_matcher or (before and _share_a_store(before, other))
        if cluster.prometheus_matcher in ("", other.prometheus_matcher) or not is_other_fine:
            raise ValidationError(
                f"{other} has the same Prometheus, so each would read the other's series. "
                "Give each a prometheus_matcher of its own."
            )


def _settle_credentials(before: Cluster, cluster: Cluster, given: Credentials | None, *, actor: User | None) -> Cluster:
    """Stored credentials go only to the server that they were given for, or an edit would be a way to read them."""
    if given is None:
        has_no_new_server = cluster.prometheus_url and _prometheus_servers(cluster) <= _prometheus_servers(before)
        if has_no_new_server or not before.has_prometheus_credentials:
            return cluster
        if cluster.prometheus_url:
            raise ValidationError(
                "The stored Prometheus credentials were given for another server. Give them again, or forget them."
            )
        given = Credentials()
    given.validate_for(cluster)
    secret_store.discard(cluster.prometheus_credentials_reference)
    return audit.update(cluster, {"prometheus_credentials_reference": prometheus_credentials.store(given)}, actor=actor)


def _prometheus_servers(cluster: Cluster) -> set[tuple[object, ...]]:
    servers: set[tuple[object, ...]] = {
        (*urlsplit(url)[:2], bool(cluster.proxied_service(url))) for url in cluster.prometheus_urls
    }
    if cluster.prometheus_services:
        servers.add((cluster.prometheus_services, cluster.prometheus_direct))
    return servers


def _verify(cluster: Cluster, access: Access) -> Kubeconfig:
    if not access.kubeconfig:
        access = Access(secret_store.get(cluster.kubeconfig_reference), api_server=access.api_server)
    kubeconfig = access.rebuilt()
    found = runtimes.runtime_for(cluster, kubeconfig=kubeconfig.text).probe()
    if found.uid not in ("", cluster.uid):
        raise DifferentCluster(f"{kubeconfig.server} is not the cluster that is registered as “{cluster}”.")
    # Only these: a fault elsewhere in the cluster must not stand in the way of replacing a leaked token.
    failures = tuple(check for check in found.failures if check.name in _CREDENTIAL_CHECKS)
    if failures or not found.uid:
        raise ProbeFailed(failures or found.failures)
    return kubeconfig


def _share_a_store(one: Cluster, other: Cluster) -> bool:
    """A Service that is reached through the API server is a different one in each cluster."""
    return any(
        url in other.prometheus_urls and not (one.proxied_service(url) or other.proxied_service(url))
        for url in one.prometheus_urls
    )
