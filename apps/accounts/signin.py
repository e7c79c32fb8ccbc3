"""Who may use a password, and what is asked of one."""

from django.conf import settings
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect
from django.utils.deprecation import MiddlewareMixin

from apps.accounts.models import User
from apps.core.limits import MAX_PASSWORD_LENGTH

SIGNED_IN_AT = "gshare.signed_in_at"  # A key in the browser's session.


def is_emergency_admin(user: User) -> bool:
    return user.is_super_admin and user.email == settings.EMERGENCY_ADMIN_EMAIL


def may_use_password(user: User) -> bool:
    return not settings.SSO_ONLY or is_emergency_admin(user)


def follows_provider(user: User) -> bool:
    """Whether claims gave them a membership. Only a sign-in through the provider can tell that it is still theirs."""
    if not settings.OIDC_ISSUER or is_emergency_admin(user):
        return False
    return user.memberships.filter(mapped__isnull=False).exists()


class MaximumLengthValidator:
    def validate(self, password: str, user: User | None = None) -> None:
        if len(password) > MAX_PASSWORD_LENGTH:
            raise ValidationError(self.get_help_text(), code="password_too_long")

    def get_help_text(self) -> str:
        return f"Your password can have at most {MAX_PASSWORD_LENGTH} characters."


class ForcePasswordChangeMiddleware(MiddlewareMixin):
    """Keep someone whose password was chosen for them on the page that replaces it."""

    open_views = ("account_change_password", "account_reset_password", "account_logout")  # As prefixes.

    def process_view(self, request: HttpRequest, *view_and_arguments: object) -> HttpResponseBase | None:
        match, user = request.resolver_match, request.user
        if match is None or match.view_name.startswith(self.open_views) or match.namespace == "api":
            return None
        if user.is_authenticated and user.must_change_password:
            return redirect("account_change_password")
        return None
