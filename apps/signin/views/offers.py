"""The groups that a person's claims open to them, and that they have not joined."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from apps.audit.access import get_visible_or_404
from apps.core.views.guards import SignedInRequest, signed_in
from apps.core.views.refusals import refusal_as_message
from apps.signin.models import ClaimedRole
from apps.signin.services import claimed_roles


@signed_in
@require_safe
def offers(request: SignedInRequest) -> HttpResponse:
    return render(request, "signin/offers.html", {"offers": claimed_roles.offers_to(request.user)})


@signed_in
@require_POST
def join(request: SignedInRequest, pk: str) -> HttpResponse:
    offer = get_visible_or_404(request, ClaimedRole.objects.visible_to(request.user), pk)
    with refusal_as_message(request):
        claimed_roles.join(offer)
        messages.success(request, f"Welcome to {offer.scope}.")
    return redirect("sso_offers" if claimed_roles.offers_to(request.user) else "home")
