"""How allauth fits gShare. Its own limits are off: they need the cache, and count a whole class as one person."""

import time
from functools import partial
from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.account.forms import ChangePasswordForm as AllauthChangePasswordForm
from allauth.account.forms import UserTokenForm
from allauth.core import context
from django.conf import settings
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from apps.accounts.models import User
from apps.accounts.sso import follows_provider
from apps.audit import services as audit
from apps.core import suspension
from apps.core.addresses import client_network
from apps.core.rate_limits import RateLimited
from apps.people.services import credentials
from apps.sessions.services import access
from apps.signin import known_browsers
from apps.signin.passwords import may_use_password
from apps.signin.services import attempts

SIGNED_IN_AT = "gshare.signed_in_at"  # A key in the browser's session.


def provider_only_message() -> str:
    return f"Your groups come from {settings.OIDC_NAME}, so sign in with that and not with a password."


class AccountAdapter(DefaultAccountAdapter):  # type: ignore[misc]  # allauth has no types.
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return settings.OPEN_SIGNUP and not settings.SSO_ONLY

    @transaction.atomic
    def save_user(self, request: HttpRequest, user: User, form: Any, commit: bool = True) -> User:
        super().save_user(request, user, form, commit=False)
        return audit.create(user, actor=user)

    def logout(self, request: HttpRequest) -> None:
        if request.user.is_authenticated:
            access.end_unattended_visits(request.user)
        super().logout(request)

    def authenticate(self, request: HttpRequest, **given: Any) -> User | None:
        email, check = given.get("email", ""), partial(super().authenticate, request, **given)
        is_known = known_browsers.is_known(request, email)
        try:
            user: User | None = attempts.try_password(
                check, email, network=client_network(request), is_known_browser=is_known
            )
        except RateLimited as refusal:
            raise ValidationError(f"{refusal.message} Or reset your password.") from None
        if user and user.is_active and follows_provider(user):
            raise ValidationError(provider_only_message())
        return user

    def set_password(self, user: User, password: str) -> None:
        request = context.request
        if request.resolver_match.view_name == "account_set_password":
            credentials.set_first_password(user, password)
        elif ended := credentials.change_own_password(user, password):
            messages.info(request, credentials.describe_ended(ended))
        known_browsers.remember(request, user)

    def send_password_reset_mail(self, user: User, email: str, context: dict[str, Any]) -> None:
        if may_use_password(user):
            super().send_password_reset_mail(user, email, context)

    def send_mail(self, template_prefix: str, email: str, context: dict[str, Any]) -> None:
        if attempts.may_mail(email):
            super().send_mail(template_prefix, email, context)

    def pre_login(self, request: HttpRequest, user: User, **options: Any) -> HttpResponse | None:
        # The backup may have an account or a password that was taken away since, and an admin must repeat that first.
        if not user.is_super_admin and suspension.is_suspended():
            messages.error(request, suspension.ONLY_SUPER_ADMINS)
            return redirect("account_login")
        response: HttpResponse | None = super().pre_login(request, user, **options)
        return response

    def login(self, request: HttpRequest, user: User) -> None:
        super().login(request, user)
        request.session[SIGNED_IN_AT] = time.time()
        known_browsers.remember(request, user)
        audit.record("user.sign_in", user, actor=user)

    def get_password_change_redirect_url(self, request: HttpRequest) -> str:
        return reverse("home")


class ChangePasswordForm(AllauthChangePasswordForm):  # type: ignore[misc]  # allauth has no types.
    def clean_oldpassword(self) -> str:
        """A browser that was left open is no place to guess faster."""
        password: str = self.cleaned_data["oldpassword"]
        check, network = partial(self.user.check_password, password), client_network(context.request)
        try:
            is_right = attempts.try_password(check, self.user.email, network=network, is_known_browser=True)
        except RateLimited as refusal:
            raise ValidationError(refusal.message) from None
        if not is_right:
            raise ValidationError("Please type your current password.")
        return password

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
