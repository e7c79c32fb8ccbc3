from typing import Any

from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from apps.accounts.models import Group
from apps.audit.access import get_administered, get_visible_or_404
from apps.core.views.guards import SignedInRequest, signed_in
from apps.core.views.refusals import refusal_as_message
from apps.credits import levels
from apps.credits.models import CreditRequest
from apps.credits.services import requests
from apps.credits.services.wallets import peek
from apps.credits.views.form_page import form_page, shows_a_form, submitted
from apps.credits.views.forms import AnswerForm, AskForm


@signed_in
@shows_a_form
def ask_above(request: SignedInRequest, pk: str) -> HttpResponse:
    group = get_administered(request, request.user, pk)
    if not isinstance(group, Group):
        raise Http404("No such group.")

    def act(**answers: Any) -> str:
        requests.ask(group, **answers, for_group=True, actor=request.user)
        return "Your request is sent."

    return form_page(request, group, "ask", AskForm(submitted(request)), act)


@signed_in
@shows_a_form
def answer(request: SignedInRequest, pk: str) -> HttpResponse:
    asked = _visible(request, pk)
    levels.check_acts_for(request.user, funder := asked.funder)

    def act(amount_micros: int | None, note: str) -> str:
        if "decline" in request.POST:
            requests.decline(asked, note=note, actor=request.user)
            return f"The request of {asked.recipient} is declined."
        requests.approve(asked, amount_micros, note=note, actor=request.user)
        asked.refresh_from_db()
        return f"The request of {asked.recipient} {requests.outcome_of(asked)}."

    form = AnswerForm(submitted(request), initial={"amount_micros": asked.amount_micros})
    wallet = peek(funder) if funder else None
    return form_page(request, funder or asked.group, "answer", form, act, asked=asked, wallet=wallet)


@signed_in
@require_POST
def withdraw(request: SignedInRequest, pk: str) -> HttpResponse:
    asked = _visible(request, pk)
    with refusal_as_message(request):
        requests.withdraw(asked, actor=request.user)
        messages.success(request, "The request is withdrawn.")
    return redirect("manage_credits", asked.group_id) if asked.for_group else redirect("wallet")


def _visible(request: SignedInRequest, pk: str) -> CreditRequest:
    return get_visible_or_404(request, CreditRequest.objects.with_parties().visible_to(request.user), pk)
