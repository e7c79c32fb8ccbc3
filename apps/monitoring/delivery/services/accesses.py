"""Making, changing and deleting deliveries."""

from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from apps.accounts.models import Group, User
from apps.accounts.scopes import admins_of
from apps.audit import services as audit
from apps.core import secret_store
from apps.core.errors import Forbidden, LimitReached, Refusal
from apps.core.names import check_name_is_distinct
from apps.core.tasks import for_each
from apps.fleet.models import Cluster
from apps.monitoring.delivery import spec, targets, tenancy
from apps.monitoring.delivery.models import MetricAccess
from apps.monitoring.delivery.targets import Url
from apps.notifications.models import Topic
from apps.notifications.services import notify
from apps.runtimes.protocol import Rejected

MAX_PER_GROUP = 20
GRANTS = ("isolation_lifted", "extra_series")

# What passes found out under the previous spec.
_NO_FINDINGS: dict[str, Any] = {"collected_until": None, "series_count": 0, "matched": [], "unmatched": [], "error": ""}


class ManagedByCluster(Refusal):
    code = "managed_by_cluster"


class SpecChanged(Refusal):
    code = "spec_changed"


def require_manager(user: User, group: Group) -> None:
    if not user.administers(group):
        raise Forbidden("Only the group's admins can change its deliveries.")


def require_editable(access: MetricAccess, actor: User) -> None:
    require_manager(actor, access.group)
    if access.is_resource:
        raise ManagedByCluster(
            f"{access} is a resource in {access.namespace}. Change or delete it there, with kubectl."
        )


@transaction.atomic
def create(group: Group, cluster: Cluster | None, *, name: str, document: object, actor: User) -> MetricAccess:
    require_manager(actor, group)
    cluster = tenancy.choose_cluster(actor, cluster)
    access = MetricAccess(group=group, cluster=cluster, namespace=cluster.namespace_for(group), name=name)
    _check_name(access, name)
    return add(access, document, actor=actor)


@transaction.atomic
def change(access: MetricAccess, *, name: str, document: object, actor: User) -> MetricAccess:
    require_editable(access, actor)
    _check_name(access, name)
    access = audit.update(access, {"name": name}, actor=actor)
    wanted = spec.parse(document)
    if not access.refusal and wanted.document == access.spec and wanted.target == spec.parse(access.spec).target:
        return access
    return respecify(access, document, access.revision + 1, actor=actor)


@transaction.atomic
def delete(access: MetricAccess, *, actor: User) -> None:
    require_editable(access, actor)
    remove(access.pk, actor=actor)


@transaction.atomic
def grant(access: MetricAccess, changes: dict[str, Any], *, revision: int | None, actor: User) -> MetricAccess:
    """Set any of `GRANTS`. `revision` is that of the spec which the super_admin has read."""
    if not actor.is_super_admin:
        raise Forbidden("Only a super_admin can lift isolation or allow more series.")
    access = MetricAccess.objects.locked().get(pk=access.pk)
    if changes.get("isolation_lifted"):
        if revision not in (None, access.revision):
            raise SpecChanged("The spec has changed since you read it. Open it again.")
        if not access.wants_all_tenants:
            raise ValidationError("Isolation is lifted only for a spec that asks for it, with metricIsolation: false.")
    return audit.update(access, changes, actor=actor)


def forget_retired_clusters() -> None:
    for_each(MetricAccess.objects.exclude(cluster__retired_at=None).values_list("pk", flat=True), remove)


@transaction.atomic
def stop_orphans(group_id: str) -> None:
    """A URL on an allowed host may be its writer's own, whereas a Service is in the group's namespace."""
    for access in MetricAccess.objects.filter(group=group_id).due().orphaned().locked():
        if not isinstance(target := spec.parse(access.spec).target, Url) or target.service:
            continue
        reason = (
            f"{access.specified_by} chose where it goes, and was since disabled or lost their role. "
            "If the address and its login are the group's, edit the delivery and save it to go on."
        )
        # The new revision keeps a pass that is under way from making it due again.
        audit.update(access, {"due_at": None, "refusal": reason, "revision": access.revision + 1}, actor=None)
        title = f"The delivery “{access}” of {access.group} has stopped"
        for admin in admins_of(access.group):
            notify(admin, title, reason, path=reverse("team_deliveries", args=[group_id]), topic=Topic.PEOPLE)


# The rest checks no caller, and is also for resources.


@transaction.atomic
def add(access: MetricAccess, document: object, *, actor: User | None) -> MetricAccess:
    Group.objects.select_for_update(no_key=True).get(pk=access.group_id)
    if access.group.metric_accesses.count() >= MAX_PER_GROUP:
        raise LimitReached(f"A group may have {MAX_PER_GROUP} deliveries. Delete one first.")
    access.full_clean()  # Before a secret is written, which no rollback would undo.
    for name, value in (_columns_for(access, document) | _signed(actor)).items():
        setattr(access, name, value)
    return audit.create(access, actor=actor)


@transaction.atomic
def respecify(access: MetricAccess, document: object, revision: int, *, actor: User | None) -> MetricAccess:
    """An approval was for what the spec said then, so isolation comes back."""
    access = MetricAccess.objects.locked().get(pk=access.pk)
    if revision <= access.revision:  # From a listing that was overtaken.
        return access
    MetricAccess.objects.filter(pk=access.pk).update(**_NO_FINDINGS)
    access.cursors.update(failures=0, retry_at=None, error="")
    secret_store.discard(access.secrets_reference)
    changes = _columns_for(access, document) | _signed(actor) | {"revision": revision, "isolation_lifted": False}
    return audit.update(access, changes, actor=actor)


@transaction.atomic
def remove(access_id: str, *, actor: User | None = None) -> None:
    if access := MetricAccess.objects.locked().filter(pk=access_id).first():
        secret_store.discard(access.secrets_reference)
        audit.delete(access, actor=actor)


def _check_name(access: MetricAccess, name: str) -> None:
    """Resources are named in their cluster, so they are no rivals."""
    rivals = MetricAccess.objects.filter(group=access.group_id, resource_uid="")
    check_name_is_distinct(MetricAccess(pk=access.pk, name=name), rivals)


def _signed(actor: User | None) -> dict[str, Any]:
    return {"specified_by": actor, "specified_at": timezone.now()}


def _columns_for(access: MetricAccess, document: object) -> dict[str, Any]:
    """A person is refused at once. A resource already exists, so it is kept with the reason."""
    try:
        wanted = spec.parse(document)
        target = wanted.target and targets.with_secrets(wanted.target, access.secrets_reference)
        if target and wanted.is_enabled and not access.is_resource:
            tenancy.reach_of(access, tenancy.source_of(access)).check(target)
    except Rejected as refusal:
        raise ValidationError(f"spec.remoteWrite: {refusal}") from None
    except ValidationError as error:
        if not access.is_resource:
            raise
        return {"spec": {}, "secrets_reference": "", "refusal": error.messages[0], "due_at": None}
    due_at = timezone.now() if wanted.is_enabled else None
    return {
        "spec": wanted.document,
        "secrets_reference": targets.store_secrets(target),
        "refusal": "",
        "due_at": due_at,
    }
