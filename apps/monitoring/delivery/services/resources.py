"""Keeping a cluster's MetricAccess resources and gShare's deliveries in step."""

import logging
from functools import cache, partial

from apps.accounts.models import Group
from apps.core import parallel
from apps.core.errors import LimitReached
from apps.core.tasks import for_each, nudge
from apps.fleet import runtimes
from apps.fleet.models import Cluster
from apps.monitoring.delivery import status
from apps.monitoring.delivery.models import MetricAccess
from apps.monitoring.delivery.services import accesses
from apps.monitoring.tenants import scopes
from apps.runtimes.kubernetes import metric_access
from apps.runtimes.kubernetes.metric_access import Declaration
from apps.runtimes.protocol import Unavailable

logger = logging.getLogger(__name__)

STATUS_SECONDS = 3
_UNBOUND = "This namespace belongs to no group of gShare's. A super_admin can bind it to one."


def nudge_syncs() -> None:
    for cluster in Cluster.objects.registered().filter(kind=Cluster.Kind.KUBERNETES):
        if cluster.is_connected:  # Polling finds out when a silent one is back.
            nudge("sync_metric_access", cluster.pk)


def sync(cluster_id: str) -> None:
    """Only a listing ends a delivery, so a cluster that does not answer ends none."""
    if not (cluster := Cluster.objects.registered().filter(pk=cluster_id).first()):
        return
    client, rows = runtimes.client_for(cluster), cluster.metric_accesses.resources()
    known = {access.resource_uid: access for access in rows}  # Before the listing, which then covers them all.
    if (declarations := metric_access.declarations(client)) is None:
        if not (known and metric_access.is_undefined(client)):
            return
        declarations = []
    listed = {declaration.uid: declaration for declaration in declarations}
    for_each((access.pk for uid, access in known.items() if uid not in listed), accesses.remove)
    refusals = _take_in(cluster, declarations, known)

    statuses = {uid: status.of_refusal(reason, listed[uid]) for uid, reason in refusals.items()}
    for access in rows.prefetch_related("cursors"):
        if (declaration := listed.get(access.resource_uid)) and declaration.generation == access.revision:
            statuses[declaration.uid] = status.of_delivery(access, declaration)
    changed = [uid for uid, new in statuses.items() if new != listed[uid].status]
    changed.sort(key=lambda uid: listed[uid].status.get("lastUpdated", ""))  # What is not reached goes first next time.
    _written, failures = parallel.ask_all(
        lambda uid: metric_access.write_status(client, listed[uid], statuses[uid]), changed, seconds=STATUS_SECONDS
    )
    if failures:
        raise Unavailable(str(next(iter(failures.values()))))


def _take_in(cluster: Cluster, declarations: list[Declaration], known: dict[str, MetricAccess]) -> dict[str, str]:
    """Return, by UID, why each resource that has no delivery has none."""
    group_of = cache(partial(scopes.group_of_namespace, cluster))
    refusals: dict[str, str] = {}
    full: dict[Group | None, str] = {}
    for declaration in declarations:
        access = known.get(declaration.uid)
        if access and access.revision >= declaration.generation:
            continue
        group = group_of(declaration.namespace)
        if access and access.group_id != getattr(group, "pk", None):
            accesses.remove(access.pk)
            access = None
        try:
            if access:
                accesses.respecify(access, declaration.spec, declaration.generation, actor=None)
            elif group is None or group in full:
                refusals[declaration.uid] = full[group] if group else _UNBOUND
            else:
                accesses.add(_delivery_for(declaration, cluster, group), declaration.spec, actor=None)
        except LimitReached as refusal:
            refusals[declaration.uid] = full[group] = refusal.message
        except Exception:  # One bad resource stalls no other.
            logger.exception("Could not take in the MetricAccess %s/%s", declaration.namespace, declaration.name)
    return refusals


def _delivery_for(declaration: Declaration, cluster: Cluster, group: Group) -> MetricAccess:
    return MetricAccess(
        group=group,
        cluster=cluster,
        namespace=declaration.namespace,
        name=declaration.name,
        resource_uid=declaration.uid,
        revision=declaration.generation,
    )
