"""The rules that hold on every page, the admin's included, however its visitor signed in."""

import time
from datetime import timedelta

from django.conf import settings
from django.contrib.auth import logout
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.deprecation import MiddlewareMixin
from django_htmx.http import HttpResponseClientRefresh

from apps.accounts.models import User
from apps.accounts.sso import follows_provider
from apps.accounts.token_rules import needs_second_factor
from apps.signin import known_browsers
from apps.signin.adapter import SIGNED_IN_AT, provider_only_message
from apps.signin.backend import standing_of
from apps.signin.passwords import may_use_password
from apps.signin.services.claimed_roles import CLAIMS_LIFETIME

# A key in the browser's session: the id of the authenticator whose code this sign-in has shown.
SHOWN_AUTHENTICATOR = "gshare.authenticator"
RECENT_SECONDS = 15 * 60

_PASSWORD_VIEWS = ("account_change_password", "account_set_password")
_OPEN_BEFORE_ENROLMENT = ("enrol_totp", "account_logout")


def demand_recent_sign_in(request: HttpRequest, user: User) -> HttpResponse | None:
    """Keep a browser that was left open from changing the ways in. Unlike asking for a password, it suits everyone."""
    if time.time() - request.session.get(SIGNED_IN_AT, 0) <= RECENT_SECONDS:
        return None
    return render(request, "signin/sign_in_again.html", {"is_required": needs_second_factor(user)})


class SignInRulesMiddleware(MiddlewareMixin):
    def process_view(self, request: HttpRequest, *view_and_arguments: object) -> HttpResponseBase | None:
        match, user = request.resolver_match, request.user
        if match is None or match.namespace == "api" or not user.is_authenticated:
            return None
        standing = standing_of(user)
        is_stuck = user.must_change_password and not may_use_password(user)
        # So a sign-in ends once an app is added, replaced or reset elsewhere, or if it somehow skipped the code.
        if request.session.get(SHOWN_AUTHENTICATOR) != standing.authenticator_id or is_stuck:
            logout(request)
            return None
        # One by password can be older than the claim that gave them a group.
        age = timedelta(seconds=time.time() - request.session.get(SIGNED_IN_AT, time.time()))
        if age > CLAIMS_LIFETIME and follows_provider(user):
            logout(request)
            return None
        if match.view_name in _PASSWORD_VIEWS and not may_use_password(user):
            raise PermissionDenied(f"There are no passwords here: everyone signs in with {settings.OIDC_NAME}.")
        must_enrol = settings.REQUIRE_ADMIN_TOTP and standing.is_admin and standing.authenticator_id is None
        # Someone who must replace their password is held on that page first.
        if must_enrol and not user.must_change_password and match.view_name not in _OPEN_BEFORE_ENROLMENT:
            return HttpResponseClientRefresh() if "HX-Request" in request.headers else redirect("enrol_totp")
        if match.view_name == "account_set_password" and not user.has_usable_password():
            if follows_provider(user):
                raise PermissionDenied(provider_only_message())
            return demand_recent_sign_in(request, user)
        return None

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        known_browsers.write_cookie(request, response)
        return response


class ForcePasswordChangeMiddleware(MiddlewareMixin):
    """Keep someone whose password was chosen for them on the page that replaces it."""

    open_views = ("account_change_password", "account_reset_password", "account_logout")  # As prefixes.

    def process_view(self, request: HttpRequest, *view_and_arguments: object) -> HttpResponseBase | None:
        match, user = request.resolver_match, request.user
        if match is None or match.view_name.startswith(self.open_views) or match.namespace == "api":
            return None
        if user.is_authenticated and user.must_change_password:
            # A student's first sign-in is often by a course's link, which they must not have to find again.
            way_on = {"next": request.path} if match.view_name == "template_link" else None
            return redirect(reverse("account_change_password", query=way_on))
        return None
