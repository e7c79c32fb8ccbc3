"""How allauth fits gShare."""

import time
from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.account.forms import ChangePasswordForm as AllauthChangePasswordForm
from allauth.account.forms import UserTokenForm
from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.deprecation import MiddlewareMixin

from apps.accounts import services
from apps.accounts.models import User
from apps.audit import services as audit
from apps.core.limits import MAX_PASSWORD_LENGTH

SIGNED_IN_AT = "gshare.signed_in_at"  # A key in the browser's session.


def is_emergency_admin(user: User) -> bool:
    return user.is_super_admin and user.email == settings.EMERGENCY_ADMIN_EMAIL


def may_use_password(user: User) -> bool:
    return not settings.SSO_ONLY or is_emergency_admin(user)


class AccountAdapter(DefaultAccountAdapter):  # type: ignore[misc]  # allauth has no types.
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return settings.OPEN_SIGNUP and not settings.SSO_ONLY

    @transaction.atomic
    def save_user(self, request: HttpRequest, user: User, form: Any, commit: bool = True) -> User:
        super().save_user(request, user, form, commit=False)
        return audit.create(user, actor=user)

    def set_password(self, user: User, password: str) -> None:
        services.change_own_password(user, password)

    def send_password_reset_mail(self, user: User, email: str, context: dict[str, Any]) -> None:
        if may_use_password(user):
            super().send_password_reset_mail(user, email, context)

    def login(self, request: HttpRequest, user: User) -> None:
        super().login(request, user)
        request.session[SIGNED_IN_AT] = time.time()
        audit.record("user.sign_in", user, actor=user)

    def get_password_change_redirect_url(self, request: HttpRequest) -> str:
        return reverse("home")


class ChangePasswordForm(AllauthChangePasswordForm):  # type: ignore[misc]  # allauth has no types.
    def clean_password1(self) -> str:
        password: str = self.cleaned_data["password1"]
        if password == self.cleaned_data.get("oldpassword"):
            raise ValidationError("Choose a password other than the current one.")
        return password


class ResetLinkForm(UserTokenForm):  # type: ignore[misc]  # allauth has no types.
    def clean(self) -> Any:
        answers = super().clean()
        if not may_use_password(self.reset_user):
            raise ValidationError("The link was sent before passwords were turned off.")
        return answers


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
