"""The programs that run in a cluster: their tokens, and whether a caller is one of them."""

import secrets
from datetime import timedelta
from enum import StrEnum

from django.db import transaction
from django.utils import timezone

from apps.accounts.models import User
from apps.accounts.services import token_digest
from apps.audit import services as audit
from apps.core import secret_store
from apps.core.errors import Forbidden, Refusal
from apps.core.tasks import nudge
from apps.fleet.models import Cluster
from apps.runtimes.admissions import SITE

GATEWAY_SEEN_RESOLUTION = timedelta(seconds=30)


class Program(StrEnum):
    """Each has a token of its own. An agent's is on every node, so it must not open what the operator's does."""

    OPERATOR = "operator"
    AGENT = "agent"
    GATEWAY = "gateway"

    @property
    def digest_field(self) -> str:
        return f"{self}_token_digest"


class NoOperator(Refusal):
    code = "no_operator"


class NoAgent(Refusal):
    code = "no_agent"


class NoGateway(Refusal):
    code = "no_gateway"


class WrongCluster(Forbidden):
    code = "wrong_cluster"


def issue_token(cluster: Cluster, *, actor: User | None) -> str:
    """Return an operator's token that cannot be shown again. The one before it stops working."""
    return _issue(cluster, Program.OPERATOR, NoOperator, actor=actor)


def issue_agent_token(cluster: Cluster, *, actor: User | None) -> str:
    """The same, for all of the cluster's node agents and device plugins."""
    return _issue(cluster, Program.AGENT, NoAgent, actor=actor)


def issue_gateway_token(cluster: Cluster, *, actor: User | None) -> str:
    """The same, for its gateway. From then on its sessions are served under its own session domain."""
    if not (cluster.is_local or cluster.session_domain):
        raise NoGateway("Give the cluster a session domain first, which leads to that gateway.")
    with transaction.atomic():
        token = _issue(cluster, Program.GATEWAY, NoGateway, actor=actor)
        _note_new_way_in(cluster)
    return token


@transaction.atomic
def remove_gateway(cluster: Cluster, *, actor: User | None) -> None:
    """Revoke its token. The control plane's gateway then serves the cluster's sessions."""
    if Cluster.objects.filter(pk=cluster.pk).exclude(gateway_token_digest="").update(gateway_token_digest=""):
        audit.record("cluster.remove_gateway", cluster, actor=actor)
        _note_new_way_in(cluster)


def is_current(cluster: Cluster, token: str, program: Program) -> bool:
    return secrets.compare_digest(getattr(cluster, program.digest_field), token_digest(token))


def site_gateway_token() -> str:
    return secret_store.derive("gateway", SITE)


def is_site_gateway(token: str) -> bool:
    return secrets.compare_digest(token_digest(token), token_digest(site_gateway_token()))


def authenticate(cluster_id: str, token: str, program: Program = Program.OPERATOR) -> Cluster | None:
    cluster = Cluster.objects.filter(pk=cluster_id).first()
    if cluster is None:
        return None  # Anyone can invent ids, so these share the entry that each route's denials get.
    if not is_current(cluster, token, program):
        _record_denial(cluster, f"{_subject(program)} called with a wrong token.")
        return None
    if cluster.retired_at:
        _record_denial(cluster, f"{_subject(program)} called after the cluster was deregistered.")
        return None
    return cluster


def check_location(cluster: Cluster, uid: str) -> None:
    """Another cluster's inventory would replace every node of this one."""
    if uid != cluster.uid:
        _record_denial(cluster, "An operator reported from another cluster.")
        raise WrongCluster(f"The operator runs in a different Kubernetes cluster from the one registered as {cluster}.")


def note_seen(cluster: Cluster) -> None:
    Cluster.objects.filter(pk=cluster.pk).update(operator_seen_at=timezone.now())


def note_gateway_seen(cluster: Cluster) -> None:
    """Each replica calls every two seconds, so most calls write nothing."""
    now = timezone.now()
    if cluster.gateway_seen_at is None or now - cluster.gateway_seen_at > GATEWAY_SEEN_RESOLUTION:
        Cluster.objects.filter(pk=cluster.pk).update(gateway_seen_at=now)


@transaction.atomic
def _issue(cluster: Cluster, program: Program, refusal: type[Refusal], *, actor: User | None) -> str:
    if cluster.is_local:
        raise refusal(f"The local runtime has no {program}.")
    token = f"gshare_{program}_{secrets.token_urlsafe(32)}"
    if not Cluster.objects.registered().filter(pk=cluster.pk).update(**{program.digest_field: token_digest(token)}):
        raise refusal(f"{cluster} has been deregistered.")
    audit.record(f"cluster.issue_{program}_token", cluster, actor=actor)
    return token


def _note_new_way_in(cluster: Cluster) -> None:
    Cluster.objects.filter(pk=cluster.pk).update(gateway_seen_at=None, route_verified=False, route_problem="")
    nudge("keep_network_policies", cluster.pk)
    nudge("probe_cluster", cluster.pk)


def _record_denial(cluster: Cluster, attempt: str) -> None:
    audit.record_denial(actor=None, target=str(cluster), target_id=cluster.pk, attempt=attempt)


def _subject(program: Program) -> str:
    return "A gateway" if program is Program.GATEWAY else f"An {program}"
