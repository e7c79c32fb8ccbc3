"""Giving a group the metrics of a namespace that gShare did not make."""

from datetime import datetime

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.db.models import Case, Max, Value, When
from django.db.models.functions import Coalesce
from django.urls import reverse
from django.utils import timezone

from apps.accounts.models import User
from apps.audit import services as audit
from apps.core.errors import InUse, LimitReached
from apps.fleet import runtimes
from apps.fleet.models import Cluster
from apps.monitoring.tenants import scopes
from apps.monitoring.tenants.limits import MAX_BINDINGS_PER_GROUP
from apps.monitoring.tenants.models import NamespaceBinding
from apps.notifications.services import notify_super_admins
from apps.runtimes.kubernetes import discovery
from apps.runtimes.kubernetes.addresses import ServiceUrl
from apps.runtimes.kubernetes.objects import SYSTEM_PREFIX

_USUAL_SYSTEM_NAMESPACES = ("monitoring", "gpu-operator", "gshare-agent")


@transaction.atomic
def bind(binding: NamespaceBinding, *, actor: User | None) -> NamespaceBinding:
    binding.clean_fields()
    if binding.cluster.is_local or binding.cluster.retired_at:
        raise ValidationError({"cluster": "Choose a registered Kubernetes cluster."})
    if owner := scopes.groups_named_like(binding.namespace).first():  # Under any prefix, as a cluster's can change.
        raise ValidationError({"namespace": f"This is the namespace that gShare keeps for the group {owner}."})
    if binding.namespace.startswith(SYSTEM_PREFIX) or binding.namespace in _system_namespaces(binding.cluster):
        raise ValidationError({"namespace": "This namespace is the cluster's own, and its series describe every team."})
    if NamespaceBinding.objects.filter(group=binding.group).in_force().count() >= MAX_BINDINGS_PER_GROUP:
        raise LimitReached(f"A group can have {MAX_BINDINGS_PER_GROUP} bound namespaces. Unbind one first.")
    binding.history_from = binding.history_from or _others_had_it_until(binding)
    try:
        return audit.create(binding, actor=actor)
    except IntegrityError:
        raise InUse("This namespace has just been bound to a group.") from None


def change(binding: NamespaceBinding, changes: audit.Changes, *, actor: User | None) -> None:
    if any(getattr(binding, name) != value for name, value in changes.items() if name != "history_from"):
        raise ValidationError("Only history_from can change. Unbind the namespace, and bind it anew.")
    if "history_from" in changes:
        audit.update(binding, {"history_from": changes["history_from"] or _others_had_it_until(binding)}, actor=actor)


def unbind(binding: NamespaceBinding, *, actor: User | None) -> None:
    """The group loses the namespace's history too. The row stays, to keep that history from the next group."""
    if binding.ended_at is None:
        audit.update(binding, {"ended_at": timezone.now()}, actor=actor)


def follow_namespaces(cluster: Cluster) -> None:
    """End the binding of a namespace that was deleted and made again, as the new one may be another team's."""
    if not (bindings := list(cluster.namespace_bindings.in_force().select_related("group"))):
        return
    namespaces = discovery.namespace_metadata(runtimes.client_for(cluster))
    for binding in bindings:
        if (found := namespaces.get(binding.namespace)) is None:
            continue
        if not binding.namespace_uid:
            # What the store has of this name from before the namespace was made is somebody else's.
            made_at = Value(datetime.fromisoformat(found["creationTimestamp"]))
            row = NamespaceBinding.objects.filter(pk=binding.pk)
            row.update(namespace_uid=found["uid"], history_from=Coalesce("history_from", made_at))
        elif found["uid"] != binding.namespace_uid:
            _end_replaced(binding)


def _system_namespaces(cluster: Cluster) -> set[str]:
    """Exporters run there. Their series bear that namespace's name, and describe every team's pods."""
    services = filter(None, map(ServiceUrl.parse, [*cluster.prometheus_urls, cluster.hami_monitor_url]))
    of_settings = [cluster.prometheus_services.partition("/")[0], settings.SESSION_NETWORK.control_plane_namespace]
    return {*_USUAL_SYSTEM_NAMESPACES, *of_settings, *(service.namespace for service in services)}


@transaction.atomic
def _end_replaced(binding: NamespaceBinding) -> None:
    unbind(binding, actor=None)
    notify_super_admins(
        f"The namespace {binding} is no longer bound to {binding.group}",
        "It was deleted and made again, perhaps by another team. If it is still theirs, bind it again.",
        path=reverse("admin:tenant_metrics_namespacebinding_change", args=[binding.pk]),
    )


def _others_had_it_until(binding: NamespaceBinding) -> datetime | None:
    """By the cluster's UID, since deregistering a cluster does not empty its Prometheus."""
    earlier = NamespaceBinding.objects.filter(cluster__uid=binding.cluster.uid, namespace=binding.namespace)
    until = Case(When(group=binding.group, then="history_from"), default=Coalesce("ended_at", "cluster__retired_at"))
    last: datetime | None = earlier.exclude(pk=binding.pk).aggregate(last=Max(until))["last"]
    return last
