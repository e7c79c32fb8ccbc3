"""Callers with a Kubernetes token. It goes only to the cluster that they name, and reads one namespace there."""

import logging
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Q

from apps.accounts.services import token_digest
from apps.core.database import release_connection
from apps.fleet import runtimes
from apps.fleet.models import Cluster
from apps.metrics import backends
from apps.metrics.errors import (
    Declined,
    NotYours,
    QueryError,
    Throttled,
    TooMuch,
    Unauthenticated,
    Unreachable,
)
from apps.metrics.requests import Request
from apps.monitoring.tenants import lookups, scopes
from apps.monitoring.tenants.cache import Cache
from apps.monitoring.tenants.models import NamespaceBinding
from apps.monitoring.tenants.scopes import ClusterScope, Scope
from apps.runtimes.kubernetes import reviews
from apps.runtimes.protocol import RuntimeFailure

logger = logging.getLogger(__name__)

REMEMBERED_SECONDS = 25
REVIEWS_AT_ONCE = 8  # For each cluster and process. Anybody can make gShare ask for one.
_WAIT_SECONDS = 2
_REFUSED = (
    "The token is not accepted. A Kubernetes token needs its cluster's name, "
    "in X-Tenant-Cluster or as the username of basic auth."
)


@dataclass(frozen=True)
class _Verdict:
    namespace: str = ""
    history_from: datetime | None = None
    home: str = ""  # The caller's own namespace, or else its name.
    refusal: tuple[type[QueryError], str] | None = None


_verdicts: Cache[_Verdict] = Cache(seconds=REMEMBERED_SECONDS)
_turns: dict[str, threading.Semaphore] = defaultdict(lambda: threading.Semaphore(REVIEWS_AT_ONCE))


def scope_for(token: str, cluster_name: str, namespace: str) -> Scope:
    """With no namespace, it is the service account's own."""
    named = Cluster.objects.registered().filter(Q(name=cluster_name) | Q(pk=cluster_name), kind=Cluster.Kind.KUBERNETES)
    if not (reviews.is_jwt(token) and (cluster := named.first())):
        raise Unauthenticated(_REFUSED)
    store = backends.store_of(cluster)
    verdict = _verdicts.get_or_set(
        (cluster.pk, token_digest(token), namespace), lambda: _review(store, token, namespace)
    )
    if verdict.refusal:
        kind, message = verdict.refusal
        raise kind(message)
    bound = NamespaceBinding.objects.filter(cluster=cluster, namespace=verdict.namespace, ended_at=None).first()
    history_from = max(filter(None, [verdict.history_from, bound.history_from if bound else None]), default=None)
    group = scopes.group_of_namespace(cluster, verdict.namespace)
    tenant = group.pk if group else f"{cluster.pk}/{verdict.home}"
    return Scope(tenant, (ClusterScope(store, {verdict.namespace: history_from}),))


def _review(store: backends.Store, token: str, namespace: str) -> _Verdict:
    release_connection()
    with _turn_at(store.cluster):
        client = runtimes.client_for(store.cluster)
        if (subject := reviews.authenticate(client, token)) is None:
            return _Verdict(refusal=(Unauthenticated, _REFUSED))
        if not (namespace := namespace or subject.namespace):
            return _Verdict(refusal=(NotYours, "Name a namespace in X-Tenant-Namespace."))
        if not reviews.may_read_metrics(client, subject, namespace):
            message = f"{subject.username} may get neither pods nor pods.metrics.k8s.io in the namespace {namespace}."
            return _Verdict(refusal=(NotYours, message))
        created_at = reviews.namespace_created_at(client, namespace)
    is_reused = created_at and _had_series_before(store, namespace, created_at)
    return _Verdict(namespace, created_at if is_reused else None, home=subject.namespace or subject.username)


@contextmanager
def _turn_at(cluster: Cluster) -> Iterator[None]:
    turns = _turns[cluster.pk]
    if not turns.acquire(timeout=_WAIT_SECONDS):
        raise Throttled("Too many tokens are waiting to be checked by this cluster.", retry_after_seconds=1)
    try:
        yield
    except RuntimeFailure as failure:
        logger.warning("%s could not review a token: %s", cluster, failure)
        raise Unreachable("The cluster could not check the token. gShare's log says why.") from None
    finally:
        turns.release()


def _had_series_before(store: backends.Store, namespace: str, moment: datetime) -> bool:
    """Whether an earlier namespace had this name. If none did, there is nothing to withhold."""
    if not store.addresses:
        return True
    form = lookups.Selection(end=moment.timestamp()).form(ClusterScope(store, {}).matchers_for([namespace]), None)
    try:
        document = store.document(Request(lookups.SERIES, form, max_bytes=2**20))
    except (TooMuch, Declined):
        return True
    return bool(document["data"] or document.get("warnings"))
