"""A group's read-only tokens. Whoever made one has seen its secret, so it works only while they are an admin."""

from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from apps.accounts import services as accounts
from apps.accounts.models import Group, User
from apps.accounts.scopes import admins_of
from apps.audit import services as audit
from apps.core.errors import Forbidden, LimitReached
from apps.core.tasks import for_each
from apps.monitoring.tenants.limits import MAX_TOKENS_PER_GROUP
from apps.monitoring.tenants.models import MetricsToken
from apps.notifications.models import Topic
from apps.notifications.services import notify

DEFAULT_DAYS = 365
_PREFIX = f"{accounts.TOKEN_PREFIX}metrics_"


@transaction.atomic
def issue(group: Group, *, name: str, days: int = DEFAULT_DAYS, actor: User) -> tuple[MetricsToken, str]:
    """Return the token's row and its secret, which cannot be recovered afterwards."""
    require_admin(actor, group)
    expires_at = accounts.token_expiry(days)
    if MetricsToken.objects.filter(group=group).usable().count() >= MAX_TOKENS_PER_GROUP:
        raise LimitReached(f"A group can have {MAX_TOKENS_PER_GROUP} working tokens. Revoke one first.")
    secret = accounts.new_token_secret(_PREFIX)
    digest = accounts.token_digest(secret)
    token = MetricsToken(group=group, name=name, digest=digest, created_by=actor, expires_at=expires_at)
    return audit.create(token, actor=actor), secret


def revoke(token: MetricsToken, *, actor: User) -> None:
    require_admin(actor, token.group)
    if token.revoked_at is None:
        audit.update(token, {"revoked_at": timezone.now()}, actor=actor)


def revoke_orphans() -> None:
    for_each(MetricsToken.objects.orphaned().values_list("pk", flat=True), _revoke_orphan)


@transaction.atomic
def _revoke_orphan(token_id: str) -> None:
    if token := MetricsToken.objects.select_for_update().filter(pk=token_id, revoked_at=None).first():
        audit.update(token, {"revoked_at": timezone.now()}, actor=None)
        title = f"The metrics token “{token}” of {token.group} has ended"
        body = f"{token.created_by} made it, and was since disabled or lost their role. Make a new one if it is needed."
        for admin in admins_of(token.group):
            notify(admin, title, body, path=reverse("team_data_source", args=[token.group_id]), topic=Topic.PEOPLE)


def use(secret: str) -> MetricsToken | None:
    if not secret.startswith(_PREFIX):
        return None
    token = MetricsToken.objects.usable().select_related("group").filter(digest=accounts.token_digest(secret)).first()
    if token and accounts.is_use_news(token.last_used_at):
        MetricsToken.objects.filter(pk=token.pk).update(last_used_at=timezone.now())
    return token


def require_admin(user: User, group: Group) -> None:
    if not user.administers(group):
        raise Forbidden("Only the group's admins can make and revoke its tokens.")
