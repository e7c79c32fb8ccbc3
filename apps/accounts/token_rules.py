"""What a sign-in has to show, a token has to stand for. Neither rule revokes it."""

from datetime import timedelta

from allauth.mfa.models import Authenticator
from django.conf import settings
from django.utils import timezone

from apps.accounts.models import ApiToken, User
from apps.accounts.sso import follows_provider
from apps.core.errors import Forbidden

PROVIDER_RECHECK = timedelta(days=30)


class TokenRefused(Forbidden):
    def __init__(self, message: str, *, holder: User) -> None:
        super().__init__(message)
        self.holder = holder


class SecondFactorRequired(TokenRefused):
    code = "second_factor_required"


class SignInRequired(TokenRefused):
    code = "sign_in_required"


def has_authenticator(user: User) -> bool:
    return bool(Authenticator.objects.filter(user=user, type=Authenticator.Type.TOTP).exists())


def needs_second_factor(user: User) -> bool:
    return settings.REQUIRE_ADMIN_TOTP and user.is_admin


def without_second_factor(user: User) -> list[ApiToken]:
    """Their tokens that are refused for it."""
    if not needs_second_factor(user):
        return []
    return list(ApiToken.objects.usable().filter(user=user, has_second_factor=False))


def check(token: ApiToken) -> None:
    user = token.user
    # Having an app now is not enough: whoever had only the password could have made the token before.
    if needs_second_factor(user) and not (token.has_second_factor and has_authenticator(user)):
        raise SecondFactorRequired(
            "An admin's token works here only if it was made after they set up an authenticator app. "
            f"Sign in as {user} with a code, and make one at {settings.PUBLIC_URL}/tokens/.",
            holder=user,
        )
    if user.last_login and timezone.now() - user.last_login > PROVIDER_RECHECK and follows_provider(user):
        raise SignInRequired(
            f"The groups of {user} come from {settings.OIDC_NAME}, which has not confirmed them for "
            f"{PROVIDER_RECHECK.days} days. Sign in at {settings.PUBLIC_URL}, and their tokens work again.",
            holder=user,
        )
