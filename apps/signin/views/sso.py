"""The trip to the provider and back. Its client is imported on first use, since most processes never need it."""

from allauth.account.utils import get_next_redirect_url, perform_login
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import logout
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_POST, require_safe

from apps.audit.access import get_visible_or_404
from apps.core.errors import Refusal
from apps.core.views.guards import SignedInRequest, signed_in
from apps.core.views.refusals import refusal_as_message
from apps.signin.models import ClaimedRole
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


@signed_in
@require_safe
def offers(request: SignedInRequest) -> HttpResponse:
    """The groups that a person's claims open to them, and that they have not joined."""
    return render(request, "signin/offers.html", {"offers": claimed_roles.offers_to(request.user)})


@signed_in
@require_POST
def join(request: SignedInRequest, pk: str) -> HttpResponse:
    offer = get_visible_or_404(request, ClaimedRole.objects.visible_to(request.user), pk)
    with refusal_as_message(request):
        claimed_roles.join(offer)
        messages.success(request, f"Welcome to {offer.scope}.")
    return redirect("sso_offers" if claimed_roles.offers_to(request.user) else "home")
