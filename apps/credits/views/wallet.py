from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from apps.core.views.guards import SignedInRequest, signed_in
from apps.core.views.paging import paginate
from apps.credits.services import wallet_of
from apps.sessions.pricing import HOLD_WINDOW


@signed_in
@require_safe
def wallet(request: SignedInRequest) -> HttpResponse:
    wallet = wallet_of(request.user)
    runs = wallet.runs.select_related("session", "offering").defer("log_tail")
    context = {
        "wallet": wallet,
        "hold_window": HOLD_WINDOW,
        "runs": paginate(request, runs, "runs"),
        "entries": paginate(request, wallet.entries.select_related("transfer"), "statement"),
    }
    return render(request, "wallet.html", context)
