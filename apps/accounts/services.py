import hashlib
import secrets
from datetime import datetime, timedelta

from allauth.account.models import EmailAddress
from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import F, QuerySet
from django.db.models.signals import post_delete, post_save, pre_save
from django.dispatch import receiver
from django.utils import timezone

from apps.accounts import token_rules
from apps.accounts.models import ApiToken, Group, Membership, Organization, Role, User
from apps.audit import services as audit
from apps.core.errors import Forbidden, LimitReached, Refusal
from apps.core.limits import MAX_NAME_LENGTH, MAX_TOKEN_DAYS, MAX_TOKENS_PER_PERSON
from apps.core.locks import Lock, advisory_lock

DEFAULT_TOKEN_DAYS = 90
TOKEN_PREFIX = "gshare_"  # noqa: S105 (it is no secret)
TOKEN_USE_RESOLUTION = timedelta(minutes=5)


class LastSuperAdmin(Refusal):
    code = "last_super_admin"


@transaction.atomic
def create_user(user: User, *, actor: User | None) -> User:
    """Without a password, the person sets one through "Forgot your password?"."""
    if not user.password:
        user.set_unusable_password()
    audit.create(user, actor=actor)
    _trust_email(user)
    return user


@transaction.atomic
def create_users(users: list[User], *, actor: User | None) -> None:
    """Many at once, without passwords. The caller has validated them."""
    for user in users:
        user.set_unusable_password()
    User.objects.bulk_create(users)
    EmailAddress.objects.bulk_create(
        EmailAddress(user=user, email=user.email, verified=True, primary=True) for user in users
    )
    audit.record_all(
        audit.entry("user.create", user, actor=actor, after={"email": user.email, "name": user.name}) for user in users
    )


@transaction.atomic
def update_user(user: User, changes: audit.Changes, *, actor: User | None) -> User:
    advisory_lock(Lock.SUPER_ADMINS)  # Or two of them could each demote the other.
    admins = User.objects.filter(is_super_admin=True, is_active=True)
    emergency_admin = admins.filter(email=settings.EMERGENCY_ADMIN_EMAIL)
    had_an_admin, had_a_way_in = admins.exists(), settings.SSO_ONLY and emergency_admin.exists()
    user = audit.update(user, changes, actor=actor)
    if had_an_admin and not admins.exists():
        raise LastSuperAdmin(f"{user} is the only super_admin. Appoint another first.")
    if had_a_way_in and not emergency_admin.exists():
        raise LastSuperAdmin(
            f"{settings.EMERGENCY_ADMIN_EMAIL} is the way in while single sign-on is down. "
            "Name another super_admin in GSHARE_EMERGENCY_ADMIN_EMAIL first."
        )
    if not user.is_active:
        User.objects.filter(pk=user.pk).update(times_disabled=F("times_disabled") + 1)
    if "email" in changes:
        _trust_email(user)
        _requalify(Group.objects.filter(personal_for=user))
    return user


@transaction.atomic
def personal_group(user: User) -> Group:
    """Return the group of their own that a person with no other works in, making it if need be."""
    User.objects.locked().get(pk=user.pk)
    group = Group.objects.filter(personal_for=user).first()
    if group is None:
        name = user.email.partition("@")[0][:MAX_NAME_LENGTH]
        group = audit.create(Group(name=name, personal_for=user), actor=user)
    if not group.memberships.filter(user=user).exists():
        audit.create(Membership(user=user, group=group, role=Role.MEMBER), actor=user)
    return group


@transaction.atomic
def issue_token(
    user: User, *, name: str, days: int = DEFAULT_TOKEN_DAYS, made_with: ApiToken | None = None, actor: User | None
) -> tuple[ApiToken, str]:
    """Return the token's row and its secret, which cannot be recovered afterwards."""
    expires_at = token_expiry(days)
    User.objects.locked().get(pk=user.pk)  # A reset takes the same lock, so no token slips out behind it.
    if made_with and not ApiToken.objects.usable().filter(pk=made_with.pk).exists():
        raise Forbidden("The token has just been revoked.")
    if ApiToken.objects.filter(user=user).usable().count() >= MAX_TOKENS_PER_PERSON:
        raise LimitReached(f"A person can have {MAX_TOKENS_PER_PERSON} working tokens. Revoke one first.")
    secret = new_token_secret()
    token = ApiToken(user=user, name=name, digest=token_digest(secret), expires_at=expires_at)
    token.has_second_factor = made_with.has_second_factor if made_with else token_rules.has_authenticator(user)
    return audit.create(token, actor=actor), secret


@transaction.atomic
def issue_token_to_browser(user: User, *, name: str, days: int) -> tuple[ApiToken, str]:
    """`user` is as their request loaded them, which may have been a moment before a reset ended that sign-in."""
    if User.objects.locked().get(pk=user.pk).times_reset != user.times_reset:
        raise Forbidden("This sign-in has just ended. Sign in again.")
    return issue_token(user, name=name, days=days, actor=user)


def revoke_token(token: ApiToken, *, actor: User | None) -> None:
    if token.revoked_at is None:
        audit.update(token, {"revoked_at": timezone.now()}, actor=actor)


def use_token(secret: str) -> ApiToken | None:
    """Raises `TokenRefused` for one that is valid, but may not be used as things stand."""
    token = ApiToken.objects.usable().select_related("user").filter(digest=token_digest(secret)).first()
    if token is None:
        return None
    token_rules.check(token)
    if is_use_news(token.last_used_at):
        ApiToken.objects.filter(pk=token.pk).update(last_used_at=timezone.now())
    return token


def is_use_news(last_used_at: datetime | None) -> bool:
    return last_used_at is None or timezone.now() - last_used_at > TOKEN_USE_RESOLUTION


def token_expiry(days: int) -> datetime:
    if not 1 <= days <= MAX_TOKEN_DAYS:
        raise ValidationError(f"A token lasts from 1 to {MAX_TOKEN_DAYS} days.")
    return timezone.now() + timedelta(days=days)


def new_token_secret(prefix: str = TOKEN_PREFIX) -> str:
    return prefix + secrets.token_urlsafe(32)


def token_digest(secret: str) -> str:
    # 256 random bits cannot be guessed, so a slow hash would buy nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


def _trust_email(user: User) -> None:
    """An admin vouched for the address, and the old one must stop working for sign-in and resets."""
    EmailAddress.objects.filter(user=user).delete()
    EmailAddress.objects.create(user=user, email=user.email, verified=True, primary=True)


# `Group.qualifier` is derived from other rows, so it follows every write to them, whichever service makes it.


@receiver(pre_save, sender=Group)
def _note_old_name(instance: Group, **_: object) -> None:
    stored = Group.objects.filter(pk=instance.pk).values_list("name", flat=True)
    vars(instance)["_old_name"] = None if instance._state.adding else stored.first()


@receiver([post_save, post_delete], sender=Group)
def _follow_group(instance: Group, **_: object) -> None:
    if old_name := vars(instance).pop("_old_name", None):
        _tell_apart(old_name)
    instance.qualifier = _tell_apart(instance.name).get(instance.pk, "")


@receiver(post_save, sender=Organization)
def _follow_organization(instance: Organization, **_: object) -> None:
    _requalify(instance.all_groups())


def _requalify(groups: QuerySet[Group]) -> None:
    for name in groups.exclude(qualifier="").values_list("name", flat=True):
        _tell_apart(name)


def _tell_apart(name: str) -> dict[str, str]:
    """Set the qualifier of each group of this name, and return them by id."""
    groups = list(Group.objects.filter(name__iexact=name).select_related("organization", "personal_for"))
    homes = [group.organization for group in groups if not group.personal_for]
    for group in groups:
        if group.personal_for:
            qualifier = group.personal_for.email if len(groups) > 1 else ""
        elif homes.count(group.organization) > 1:  # Only stored rows can be so.
            qualifier = group.namespace
        else:
            qualifier = str(group.organization or "no organization") if len(homes) > 1 else ""
        if qualifier != group.qualifier:
            group.qualifier = qualifier
            Group.objects.filter(pk=group.pk).update(qualifier=qualifier)
    return {group.pk: group.qualifier for group in groups}
