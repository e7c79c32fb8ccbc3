from typing import Any

from django.http import HttpResponse

from apps.accounts.models import Group
from apps.accounts.scopes import Scope
from apps.audit.access import get_administered, get_visible_or_404
from apps.core.amounts import format_credits
from apps.core.views.guards import SignedInRequest, signed_in
from apps.core.wording import counted
from apps.credits import levels
from apps.credits.models import Transfer, Wallet
from apps.credits.services import delegation, refunds
from apps.credits.services.wallets import peek
from apps.credits.views.form_page import form_page, shows_a_form, submitted
from apps.credits.views.forms import AmountForm, GrantForm, TakeBackForm


@signed_in
@shows_a_form
def grant(request: SignedInRequest, pk: str) -> HttpResponse:
    scope = get_administered(request, request.user, pk)

    def act(**answers: Any) -> str:
        return _summary("Granted", "to", delegation.grant_to(scope, **answers, actor=request.user))

    form = GrantForm(submitted(request), scope=scope, initial=_ticked(request, scope))
    return form_page(request, scope, "grant", form, act, wallet=peek(scope), everyone=levels.below(scope).count())


@signed_in
@shows_a_form
def take_back(request: SignedInRequest, pk: str) -> HttpResponse:
    scope = get_administered(request, request.user, pk)

    def act(**answers: Any) -> str:
        taken = delegation.take_back_from(scope, **answers, actor=request.user)
        return _summary("Took back", "from", taken) if taken else "There was nothing unused to take back."

    form = TakeBackForm(submitted(request), scope=scope, initial=_ticked(request, scope))
    return form_page(request, scope, "take_back", form, act)


@signed_in
@shows_a_form
def fund(request: SignedInRequest, pk: str) -> HttpResponse:
    scope = get_administered(request, request.user, pk)
    levels.check_acts_for(request.user, None)

    def act(amount_micros: int, note: str) -> str:
        service, did = (delegation.defund, "Deducted") if "deduct" in request.POST else (delegation.fund, "Added")
        service(scope, amount_micros, note=note, actor=request.user)
        return f"{did} {format_credits(amount_micros)} credits."

    return form_page(request, scope, "fund", AmountForm(submitted(request)), act, wallet=peek(scope))


@signed_in
@shows_a_form
def refund(request: SignedInRequest, pk: str) -> HttpResponse:
    charge = get_visible_or_404(request, Transfer.objects.charges().visible_to(request.user), pk)
    payer, most = refunds.payer_of(charge, request.user), refunds.refundable_micros(charge)
    group = get_visible_or_404(request, Group.objects.all(), charge.group_id)

    def act(**answers: Any) -> str:
        return f"Refunded {format_credits(refunds.refund_charge(charge, **answers, actor=request.user))} credits."

    form = AmountForm(submitted(request), initial={"amount_micros": most})
    return form_page(request, group, "refund", form, act, charge=charge, payer=payer, most=most)


def _ticked(request: SignedInRequest, scope: Scope) -> dict[str, str]:
    """The form's first answers, from the rows that were ticked on the overview."""
    if not (ids := [pk for pk in request.GET.getlist("to") if pk.isprintable()]):
        return {}
    return {"who": "chosen", "chosen": "\n".join(map(str, levels.recipients_of(scope).filter(pk__in=ids)))}


def _summary(did: str, preposition: str, amounts: dict[Wallet, int]) -> str:
    return f"{did} {format_credits(sum(amounts.values()))} credits {preposition} {counted(len(amounts), 'wallet')}."
