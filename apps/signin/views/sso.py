"""The trip to the provider and back. Its client is imported on first use, since most processes never need it."""

from allauth.account.utils import get_next_redirect_url, perform_login
from django.conf import settings
from django.contrib.auth import logout
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_POST

from apps.core.errors import Refusal
from apps.signin.services import claimed_roles, identities


@never_cache
@require_POST
def start(request: HttpRequest) -> HttpResponse:
    _require_provider()
    from apps.signin import oidc

    try:
        return oidc.send_away(request, get_next_redirect_url(request))
    except Refusal as refusal:
        return _explain(request, refusal)


@never_cache
@require_GET
def callback(request: HttpRequest) -> HttpResponse:
    _require_provider()
    from apps.signin import oidc

    try:
        claims, next_url = oidc.receive(request)
        user = identities.admit(claims)
    except Refusal as refusal:
        went_back = isinstance(refusal, oidc.StaleAttempt) and request.user.is_authenticated
        return redirect("home") if went_back else _explain(request, refusal)
    if request.user.is_authenticated:
        logout(request)
    request.session.set_expiry(claimed_roles.CLAIMS_LIFETIME)
    if not next_url and user.last_login is None and claimed_roles.offers_to(user):
        next_url = reverse("sso_offers")  # A class's first day is one click longer.
    # This turns a disabled person away, and asks for a code where there is an authenticator app.
    response: HttpResponse = perform_login(request, user, email_verification="none", redirect_url=next_url)
    return response


def _require_provider() -> None:
    if not settings.OIDC_ISSUER:
        raise Http404("Single sign-on is not set up.")


def _explain(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    return render(request, "signin/failed.html", {"reason": refusal.message}, status=refusal.status)
