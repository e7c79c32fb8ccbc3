"""What a delivery may read, and where it may write."""

from django.core.exceptions import ValidationError

from apps.accounts.models import Group, User
from apps.core.errors import Refusal
from apps.core.wording import listed
from apps.fleet.models import Cluster
from apps.metrics import backends
from apps.monitoring.delivery.destinations import Reach
from apps.monitoring.delivery.models import AllowedHost, MetricAccess
from apps.monitoring.delivery.source import Source
from apps.monitoring.tenants import scopes
from apps.monitoring.tenants.scopes import ClusterScope


class OutOfScope(Refusal):
    code = "out_of_scope"


def measured_clusters(user: User) -> list[Cluster]:
    return list(filter(backends.has_prometheus, Cluster.objects.visible_to(user)))


def choose_cluster(user: User, named: Cluster | None) -> Cluster:
    """It need not be named if only one has a Prometheus."""
    clusters = [cluster for cluster in measured_clusters(user) if named in (None, cluster)]
    if len(clusters) > 1:
        raise ValidationError({"cluster": f"Name one of: {listed([cluster.name for cluster in clusters])}."})
    if not clusters:
        raise ValidationError({"cluster": f"{named or 'Each cluster'} lacks a Prometheus. A super_admin can set one."})
    return clusters[0]


def source_of_group(group: Group, cluster: Cluster) -> Source:
    if (scope := scopes.scope_of_group(group).of(cluster)) is None:
        raise OutOfScope(f"The cluster {cluster} is no longer registered.")
    return Source(scope)


def source_of(access: MetricAccess) -> Source:
    """A resource's author has shown rights in its namespace only, so it gets none of the group's others."""
    scope = source_of_group(access.group, access.cluster).scope
    if access.is_resource:
        if access.namespace not in scope.namespaces:
            raise OutOfScope(f"The namespace {access.namespace} is no longer the group's.")
        scope = ClusterScope(scope.store, {access.namespace: scope.namespaces[access.namespace]})
    return Source(scope, is_isolated=not access.isolation_lifted)


def reach_of(access: MetricAccess, source: Source) -> Reach:
    origins = set(AllowedHost.objects.open_to(access.group).values_list("origin", flat=True))
    return Reach(access.cluster, access.namespace, source.scope.namespaces.keys(), origins)
