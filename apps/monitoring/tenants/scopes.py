"""Whose series are whose. A series belongs to the namespace in its `namespace` label, in its own cluster."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Self

from django.db.models import QuerySet

from apps.accounts.models import NAMESPACE_PREFIX, Group
from apps.fleet.models import Cluster
from apps.metrics import backends, expressions
from apps.monitoring.tenants.limits import LOOKBACK
from apps.monitoring.tenants.models import NamespaceBinding
from apps.sessions.models import Session

NAMESPACE_LABEL = "namespace"
NO_NAMESPACE = expressions.one_of(NAMESPACE_LABEL, [])

# Each namespace, with the time from which it is the tenant's, or None if it has never been anybody else's.
Namespaces = Mapping[str, datetime | None]

_LATEST_SECONDS = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


@dataclass(frozen=True)
class ClusterScope:
    """What a tenant may read in one cluster."""

    store: backends.Store
    namespaces: Namespaces
    has_every_namespace: bool = False  # A super_admin's.

    @property
    def cluster(self) -> Cluster:
        return self.store.cluster

    def matchers(self, *, since: datetime) -> str:
        """The text to add to each selector of a query that reads no sample older than `since`."""
        withheld = self.withheld(since=since)
        return self.matchers_for(self.namespaces.keys() - withheld.keys()) if withheld else self._all_matchers

    def withheld(self, *, since: datetime) -> dict[str, datetime]:
        """The namespaces that `matchers` leaves out, as they may have been somebody else's then."""
        return {name: start for name, start in self.inherited.items() if since < start}

    def matchers_for(self, names: Collection[str]) -> str:
        if self.has_every_namespace:
            ours = f'{NAMESPACE_LABEL}!=""'
        elif len(names) == 1:
            ours = expressions.equal(NAMESPACE_LABEL, *names)
        else:
            ours = expressions.one_of(NAMESPACE_LABEL, sorted(names))
        return ",".join(filter(None, [ours, self.cluster.prometheus_matcher]))

    @cached_property
    def _all_matchers(self) -> str:
        return self.matchers_for(self.namespaces)

    @cached_property
    def inherited(self) -> dict[str, datetime]:
        """The namespaces that have not always been the tenant's."""
        return {name: start for name, start in self.namespaces.items() if start}


@dataclass(frozen=True)
class Scope:
    """What a tenant may read. It holds all that a query needs, so a query uses no database."""

    tenant: str  # Whose limits its requests count against.
    clusters: tuple[ClusterScope, ...]  # By name. Some may have no Prometheus.

    def of(self, cluster: Cluster) -> ClusterScope | None:
        return next((each for each in self.clusters if each.cluster.pk == cluster.pk), None)

    def in_cluster(self, cluster: Cluster) -> Self:
        return replace(self, clusters=tuple(each for each in self.clusters if each.cluster.pk == cluster.pk))

    def in_namespace(self, name: str) -> Self:
        """Only the clusters in which the tenant may read this namespace are left, which may be none."""
        having = (each for each in self.clusters if each.has_every_namespace or name in each.namespaces)
        narrowed = (ClusterScope(each.store, {name: each.namespaces.get(name)}) for each in having)
        return replace(self, clusters=tuple(narrowed))

    @cached_property
    def measured(self) -> tuple[ClusterScope, ...]:
        """The clusters that have a Prometheus."""
        return tuple(each for each in self.clusters if backends.has_prometheus(each.cluster))


def scope_of_group(group: Group) -> Scope:
    """In each registered cluster: the group's own namespace, those that its sessions have used, and bound ones."""
    return scope_of_groups([group], tenant=group.pk)


def scope_of_groups(groups: Collection[Group], *, tenant: str) -> Scope:
    found: dict[str | None, dict[str, datetime | None]] = defaultdict(dict)
    bindings = NamespaceBinding.objects.filter(group__in=groups, ended_at=None)
    for binding in bindings:
        # Until the namespace has been seen, nothing says how much of its name's history is its own.
        unknown_before = None if binding.namespace_uid else binding.created_at
        found[binding.cluster_id][binding.namespace] = binding.history_from or unknown_before
    # A session keeps its namespace when the cluster's prefix changes.
    used = Session.objects.filter(group__in=groups).exclude(namespace="").order_by()
    for used_in, name in used.values_list("cluster", "namespace").distinct():
        found[used_in][name] = None

    def namespaces(cluster: Cluster) -> Namespaces:
        return found[cluster.pk] | dict.fromkeys(map(cluster.namespace_for, groups))

    return Scope(tenant, tuple(ClusterScope(store, namespaces(store.cluster)) for store in _stores()))


def scope_of_everyone(*, tenant: str) -> Scope:
    return Scope(tenant, tuple(ClusterScope(store, {}, has_every_namespace=True) for store in _stores()))


def group_of_namespace(cluster: Cluster, namespace: str) -> Group | None:
    binding = NamespaceBinding.objects.filter(cluster=cluster, namespace=namespace, ended_at=None)
    if group := Group.objects.filter(pk__in=binding.values("group")).first():
        return group
    for group in groups_named_like(namespace):
        is_current = cluster.namespace_for(group) == namespace
        if is_current or Session.objects.filter(group=group, cluster=cluster, namespace=namespace).exists():
            return group
    return None


def groups_named_like(namespace: str) -> QuerySet[Group]:
    """The groups whose own namespace this is under some prefix or other."""
    return Group.objects.filter(namespace__in=[NAMESPACE_PREFIX + namespace[cut:] for cut in range(len(namespace))])


def _stores() -> Iterable[backends.Store]:
    return map(backends.store_of, Cluster.objects.registered().prefetch_related("backends"))


def moment(seconds: float) -> datetime:
    """Any Unix time, however far off, as near as a datetime gets to it."""
    return datetime.fromtimestamp(math.floor(min(max(seconds, 0), _LATEST_SECONDS)), UTC)


def oldest_read(earliest: float) -> datetime:
    """The oldest sample that a query can read, if it evaluates nothing before `earliest`."""
    return moment(earliest) - LOOKBACK


def withheld_warnings(clusters: Iterable[ClusterScope], *, since: datetime) -> list[str]:
    """A tenant is kept from what a namespace of the same name held before it was theirs."""
    return [
        f"The namespace {name} on {scope.cluster} is left out, as it was not yours before "
        f"{start.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC. Ask for times that begin five minutes after that, or later."
        for scope in clusters
        for name, start in scope.withheld(since=since).items()
    ]
