"""Who is asking, and so what they may read. It rests on a verified credential: a header can only narrow it."""

from dataclasses import dataclass, field, replace

from django.db import transaction

from apps.accounts.models import Group, User
from apps.accounts.services import TOKEN_PREFIX, token_digest, use_token
from apps.accounts.token_rules import TokenRefused
from apps.audit.services import record_denial
from apps.core.database import release_connection
from apps.metrics.errors import NotYours, QueryError, Unauthenticated
from apps.monitoring.tenants import kubernetes_callers, scopes
from apps.monitoring.tenants.cache import Cache
from apps.monitoring.tenants.scopes import Scope
from apps.monitoring.tenants.services import tokens

REMEMBERED_SECONDS = 5
_AUDITED_AS = "prometheus"


@dataclass(frozen=True)
class Claim:
    """What a request says. None of it is verified."""

    secret: str = field(repr=False)
    username: str = ""  # Of basic auth.
    cluster: str = ""
    namespace: str = ""


@dataclass(frozen=True)
class _Denial:
    kind: type[QueryError]
    message: str


_scopes: Cache[Scope | _Denial] = Cache(seconds=REMEMBERED_SECONDS)


def scope_for(claim: Claim) -> Scope:
    """Raises a `QueryError`. Refusals are remembered too, so a client that keeps trying costs the database nothing."""
    key = replace(claim, secret=token_digest(claim.secret))
    found = _scopes.get_or_set(key, lambda: _find(claim))
    if isinstance(found, _Denial):
        raise found.kind(found.message)
    return found


def forget(**_signal: object) -> None:
    """Let a change count at once in the process that made it. The others follow within `REMEMBERED_SECONDS`."""
    _scopes.clear()
    transaction.on_commit(_scopes.clear)


def _find(claim: Claim) -> Scope | _Denial:
    person = None
    try:
        if not claim.secret:
            raise Unauthenticated("Give a token, as a bearer token or as the password of basic auth.")
        if not claim.secret.startswith(TOKEN_PREFIX):
            return kubernetes_callers.scope_for(claim.secret, claim.cluster or claim.username, claim.namespace)
        if group_token := tokens.use(claim.secret):
            return _narrowed(scopes.scope_of_group(group_token.group), claim)
        if (token := use_token(claim.secret)) is None:
            raise Unauthenticated("The token is unknown, expired or revoked.")
        return _scope_of_person(person := token.user, claim)
    except TokenRefused as refusal:
        record_denial(actor=refusal.holder, target=_AUDITED_AS, target_id="", attempt="Read metrics")
        return _Denial(NotYours, refusal.message)
    except (Unauthenticated, NotYours) as refusal:
        attempt = f"Read the metrics of {claim.namespace}" if claim.namespace else "Read metrics"
        record_denial(actor=person, target=_AUDITED_AS, target_id="", attempt=attempt)
        return _Denial(type(refusal), str(refusal))
    finally:
        release_connection()


def _scope_of_person(user: User, claim: Claim) -> Scope:
    """Their requests count against a group's limits if they read only that group's series, and else against theirs."""
    if user.is_super_admin:
        return _narrowed(scopes.scope_of_everyone(tenant=user.pk), claim)
    groups = list(Group.objects.visible_to(user))
    scope = _narrowed(scopes.scope_of_groups(groups, tenant=user.pk), claim)
    if claim.namespace:
        groups = [
            group for each in scope.clusters if (group := scopes.group_of_namespace(each.cluster, claim.namespace))
        ]
    return replace(scope, tenant=groups[0].pk) if len(set(groups)) == 1 else scope


def _narrowed(scope: Scope, claim: Claim) -> Scope:
    if claim.cluster:
        named = [each.cluster for each in scope.clusters if claim.cluster in (each.cluster.name, each.cluster.pk)]
        if not named:
            raise NotYours("X-Tenant-Cluster names no cluster that you can read.")
        scope = scope.in_cluster(named[0])
    if claim.namespace and not (scope := scope.in_namespace(claim.namespace)).clusters:
        raise NotYours(f"You cannot read the metrics of the namespace {claim.namespace}.")
    return scope
