"""A cluster's operator: its token, and whether a caller is it."""

import hashlib
import secrets

from django.db import transaction
from django.utils import timezone

from apps.accounts.models import User
from apps.audit import services as audit
from apps.core.errors import Forbidden, Refusal
from apps.fleet.models import Cluster


class NoOperator(Refusal):
    code = "no_operator"


class WrongCluster(Forbidden):
    code = "wrong_cluster"


@transaction.atomic
def issue_token(cluster: Cluster, *, actor: User | None) -> str:
    """Return a token that cannot be shown again. The one before it stops working."""
    if cluster.is_local:
        raise NoOperator("The local runtime has no operator.")
    token = f"gshare_operator_{secrets.token_urlsafe(32)}"
    if not Cluster.objects.registered().filter(pk=cluster.pk).update(operator_token_digest=_digest(token)):
        raise NoOperator(f"{cluster} has been deregistered.")
    audit.record("cluster.issue_operator_token", cluster, actor=actor)
    return token


def authenticate(cluster_id: str, token: str) -> Cluster | None:
    cluster = Cluster.objects.filter(pk=cluster_id).first()
    if cluster is None:
        return None  # Anyone can invent ids, so these share the entry that each route's denials get.
    if not secrets.compare_digest(cluster.operator_token_digest, _digest(token)):
        _record_denial(cluster, "An operator called with a wrong token.")
        return None
    if cluster.retired_at:
        _record_denial(cluster, "An operator called after the cluster was deregistered.")
        return None
    return cluster


def check_location(cluster: Cluster, uid: str) -> None:
    """Another cluster's inventory would replace every node of this one."""
    if uid != cluster.uid:
        _record_denial(cluster, "An operator reported from another cluster.")
        raise WrongCluster(f"The operator runs in a different Kubernetes cluster from the one registered as {cluster}.")


def note_seen(cluster: Cluster) -> None:
    Cluster.objects.filter(pk=cluster.pk).update(operator_seen_at=timezone.now())


def _record_denial(cluster: Cluster, attempt: str) -> None:
    audit.record_denial(actor=None, target=str(cluster), target_id=cluster.pk, attempt=attempt)


def _digest(token: str) -> str:
    # 256 random bits cannot be guessed, so a slow hash would buy nothing.
    return hashlib.sha256(token.encode()).hexdigest()
