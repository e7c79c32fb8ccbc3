"""The pages about credit that also count what runs have used and not yet paid."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from apps.core.views.guards import SignedInRequest, posted, require_safe_or_post, signed_in
from apps.core.views.paging import paginate
from apps.core.views.refusals import refusal_as_form_error
from apps.core.views.submissions import create_once
from apps.credits import holdings
from apps.credits.models import Budget, Entry
from apps.credits.services import requests, wallet_of
from apps.credits.views.form_pages import edit_rule
from apps.credits.views.forms import BudgetForm, PersonalAskForm
from apps.reports.services import budgets, low_balance
from apps.sessions.pricing import HOLD_WINDOW


@signed_in
@require_safe_or_post
def wallet(request: SignedInRequest) -> HttpResponse:
    form = PersonalAskForm(posted(request), user=request.user)
    if form.is_valid():
        with refusal_as_form_error(form):
            create_once(request, lambda: requests.ask(**form.cleaned_data, actor=request.user).pk)
            messages.success(request, "Your request is sent. You will be told when it is answered.")
            return redirect("wallet")
    wallet = wallet_of(request.user)
    runs = wallet.runs.select_related("session", "offering").defer("log_tail")
    context = {
        "wallet": wallet,
        "hold_window": HOLD_WINDOW,
        "forecast": low_balance.forecast_of(wallet),
        "usable": holdings.usable_by_group(wallet),
        "form": form,
        "requests": paginate(request, request.user.credit_requests.with_parties().filter(for_group=False), "requests"),
        "runs": paginate(request, runs, "runs"),
        "entries": paginate(request, Entry.objects.filter(wallet=wallet).for_statement(), "statement"),
    }
    return render(request, "wallet.html", context)


@signed_in
@require_safe_or_post
def budget(request: SignedInRequest, pk: str) -> HttpResponse:
    return edit_rule(request, pk, Budget, BudgetForm, budgets.set_budget)
