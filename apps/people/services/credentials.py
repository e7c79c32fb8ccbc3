"""Replacing a password, and ending whatever the old one could have been used to make."""

from django.contrib.auth.hashers import make_password
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import F
from django.urls import reverse

from apps.accounts import services as accounts
from apps.accounts.models import ApiToken, User
from apps.audit import services as audit
from apps.core.wording import counted, listed
from apps.notifications.services import notify_of_account
from apps.sessions.models import SessionShare, Visit

MOST_NAMES = 10


def assign_password(user: User, password: str, *, actor: User | None) -> None:
    """Give someone a password that they must replace when they next sign in."""
    try:
        validate_password(password, user)
    except ValidationError as error:
        raise ValidationError({"password": error.messages}) from None
    title, had_one = "An admin replaced your password", user.has_usable_password()
    _replace(user, make_password(password), title, must_change=True, tell_always=had_one, actor=actor)


def change_own_password(user: User, password: str) -> list[ApiToken]:
    """With the old one, or by a reset link. Return the tokens that ended."""
    return _replace(user, make_password(password), "Your password was changed", must_change=False, actor=user)


def set_first_password(user: User, password: str) -> None:
    """For someone who is signed in and has none. It replaces nothing, so nothing ends."""
    user.set_password(password)
    audit.update(user, {"password": user.password}, actor=user)


def drop_password(user: User) -> None:
    _replace(user, make_password(None), "Single sign-on replaced your password", must_change=False, actor=None)


@transaction.atomic
def end_credentials(
    user: User, title: str, *, advice: str = "", tell_always: bool = False, actor: User | None
) -> list[ApiToken]:
    """End their API tokens, visits and shares, and tell them. Sign-ins end with the password or app they showed."""
    # This also locks their row, so a token that is being made is either found here or refused.
    User.objects.filter(pk=user.pk).update(times_reset=F("times_reset") + 1)
    user.refresh_from_db(fields=["times_reset", "last_login"])
    tokens = [token for token in ApiToken.objects.filter(user=user, revoked_at=None) if token.state == "active"]
    for token in tokens:
        accounts.revoke_token(token, actor=actor)
    Visit.objects.filter(user=user).delete()
    SessionShare.objects.filter(session__owner=user).delete()
    if tell_always or tokens or user.last_login:  # Otherwise the account is new, and there is nothing to tell.
        sentences = [
            "Your other sign-ins, your open connections to sessions and your shares of sessions have ended.",
            describe_ended(tokens),
            advice,
            "If you did not expect this, tell an admin at once, and check your SSH keys, webhooks and metrics tokens.",
        ]
        notify_of_account(user, title, " ".join(filter(None, sentences)), path=reverse("tokens"))
    return tokens


def describe_ended(tokens: list[ApiToken]) -> str:
    if not tokens:
        return ""
    names = listed([f"“{token}”" for token in tokens], MOST_NAMES)
    return f"This revoked {counted(len(tokens), 'API token')}: {names}. Scripts need a new one."


@transaction.atomic
def _replace(
    user: User, password_hash: str, title: str, *, must_change: bool, tell_always: bool = False, actor: User | None
) -> list[ApiToken]:
    user.password, user.must_change_password = password_hash, must_change
    audit.update(user, {"password": password_hash, "must_change_password": must_change}, actor=actor)
    return end_credentials(user, title, tell_always=tell_always, actor=actor)
