"""The forms that move credit or set its rules, and the page that each is shown on."""

from collections.abc import Callable
from typing import Any, TypeVar

from django.contrib import messages
from django.forms import Form
from django.http import Http404, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from apps.accounts.models import Group
from apps.accounts.scopes import Scope
from apps.audit.access import get_administered, get_visible_or_404
from apps.core.amounts import format_credits
from apps.core.edit_forms import keep_changes_of_others
from apps.core.views.guards import SignedInRequest, posted, require_safe_or_post, signed_in
from apps.core.views.refusals import refusal_as_form_error, refusal_as_message
from apps.core.views.submissions import create_once
from apps.core.views.ticks import ticked
from apps.core.wording import counted
from apps.credits import levels
from apps.credits.models import Budget, CreditRequest, Refill, Transfer, Wallet
from apps.credits.services import delegation, refills, refunds, requests, rules
from apps.credits.services.take_back_plan import plan_take_back
from apps.credits.services.wallets import peek
from apps.credits.views.forms import AmountForm, AnswerForm, AskForm, GrantForm, RefillForm, TakeBackForm

Choosing = TypeVar("Choosing", bound=GrantForm)


def form_page(
    request: SignedInRequest, scope: Scope, template: str, form: Form, act: Callable[..., str], **context: object
) -> HttpResponse:
    """`act` takes the form's answers and says what it did. A form that is sent twice acts once."""
    if form.is_valid():
        with refusal_as_form_error(form):
            messages.success(request, create_once(request, lambda: act(**form.cleaned_data)))
            return redirect("manage_credits", scope.pk)
    return render(
        request, f"credits/{template}.html", {"scope": scope, "tab": "manage_credits", "form": form, **context}
    )


@signed_in
@require_safe_or_post
def grant(request: SignedInRequest, pk: str) -> HttpResponse:
    scope = get_administered(request, request.user, pk)

    def act(**answers: Any) -> str:
        return _summary("Granted", "to", delegation.grant_to(scope, **answers, actor=request.user))

    form = _form_for_ticked(request, scope, GrantForm)
    return form_page(request, scope, "grant", form, act, wallet=peek(scope), everyone=levels.below(scope).count())


@signed_in
@require_safe_or_post
def take_back(request: SignedInRequest, pk: str) -> HttpResponse:
    scope = get_administered(request, request.user, pk)

    def act(**answers: Any) -> str:
        taken = delegation.take_back_from(scope, **answers, actor=request.user)
        return _summary("Took back", "from", taken) if taken else "There was nothing unused to take back."

    form = _form_for_ticked(request, scope, TakeBackForm)
    if form.is_valid() and form.is_sweeping and "confirmed" not in request.POST:
        with refusal_as_form_error(form):
            plan = plan_take_back(scope, form.cleaned_data["chosen"], form.cleaned_data["amount_micros"])
            return render(request, "credits/confirm_take_back.html", {"scope": scope, "form": form, "plan": plan})
    return form_page(request, scope, "take_back", form, act)


@signed_in
@require_safe_or_post
def fund(request: SignedInRequest, pk: str) -> HttpResponse:
    scope = get_administered(request, request.user, pk)
    levels.check_acts_for(request.user, None)

    def act(amount_micros: int, note: str) -> str:
        service, did = (delegation.defund, "Deducted") if "deduct" in request.POST else (delegation.fund, "Added")
        service(scope, amount_micros, note=note, actor=request.user)
        return f"{did} {format_credits(amount_micros)} credits."

    return form_page(request, scope, "fund", AmountForm(posted(request)), act, wallet=peek(scope))


@signed_in
@require_safe_or_post
def refund(request: SignedInRequest, pk: str) -> HttpResponse:
    charge = get_visible_or_404(request, Transfer.objects.charges().visible_to(request.user), pk)
    payer, most = refunds.payer_of(charge, request.user), refunds.refundable_micros(charge)
    group = get_visible_or_404(request, Group.objects.all(), charge.group_id)

    def act(**answers: Any) -> str:
        return f"Refunded {format_credits(refunds.refund_charge(charge, **answers, actor=request.user))} credits."

    form = AmountForm(posted(request), initial={"amount_micros": most})
    return form_page(request, group, "refund", form, act, charge=charge, payer=payer, most=most)


@signed_in
@require_safe_or_post
def ask_above(request: SignedInRequest, pk: str) -> HttpResponse:
    group = get_administered(request, request.user, pk)
    if not isinstance(group, Group):
        raise Http404("No such group.")

    def act(**answers: Any) -> str:
        requests.ask(group, **answers, for_group=True, actor=request.user)
        return "Your request is sent."

    return form_page(request, group, "ask", AskForm(posted(request)), act)


@signed_in
@require_safe_or_post
def answer(request: SignedInRequest, pk: str) -> HttpResponse:
    asked = _visible(request, pk)
    levels.check_acts_for(request.user, funder := asked.funder)

    def act(note: str, amount_micros: int | None = None) -> str:
        if "decline" in request.POST:
            requests.decline(asked, note=note, actor=request.user)
            return f"The request of {asked.recipient} is declined."
        requests.approve(asked, amount_micros, note=note, actor=request.user)
        asked.refresh_from_db()
        return f"The request of {asked.recipient} {requests.outcome_of(asked)}."

    form = AnswerForm(posted(request), initial={"amount_micros": asked.amount_micros})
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


@signed_in
@require_safe_or_post
def refill(request: SignedInRequest, pk: str) -> HttpResponse:
    return edit_rule(request, pk, Refill, RefillForm, refills.set_refill)


def edit_rule(
    request: SignedInRequest, pk: str, model: type[Refill | Budget], form_class: type[Form], save: Callable[..., object]
) -> HttpResponse:
    """A scope's own refill or budget or, with `?from_above`, the one that the level above sets."""
    scope, from_above = get_administered(request, request.user, pk), "from_above" in request.GET
    levels.check_acts_for(request.user, setter := rules.setter_of(scope, from_above=from_above))
    rule, noun = model.objects.of(scope).filter(from_above=from_above).first(), model.__name__.lower()
    if "remove" in request.POST:
        if rule:
            rules.remove_rule(rule, actor=request.user)
        messages.success(request, f"The {noun} is removed.")
        return redirect("manage_credits", scope.pk)

    def act(**terms: Any) -> str:
        save(scope, from_above=from_above, **terms, actor=request.user)
        if model is Refill and (warning := refills.shortfall_warning(setter)):
            messages.warning(request, warning)
        return f"The {noun} is saved."

    initial = {"amount_micros": rule.amount_micros, "mode": rule.mode} if rule else {}
    context = {"rule": rule, "from_above": from_above, "setter": setter, "is_group": isinstance(scope, Group)}
    form = keep_changes_of_others(form_class(posted(request), initial=initial))
    return form_page(request, scope, noun, form, act, **context)


def _form_for_ticked(request: SignedInRequest, scope: Scope, form_class: type[Choosing]) -> Choosing:
    """The overview posts its ticks, which are too many for an address. They are only the form's first answers."""
    if "who" in request.POST:
        return form_class(request.POST, scope=scope)
    chosen = levels.recipients_of(scope).filter(pk__in=ticked(request, "to"))
    return form_class(scope=scope, initial={"chosen": "\n".join(map(str, chosen))})


def _summary(did: str, preposition: str, amounts: dict[Wallet, int]) -> str:
    return f"{did} {format_credits(sum(amounts.values()))} credits {preposition} {counted(len(amounts), 'wallet')}."


def _visible(request: SignedInRequest, pk: str) -> CreditRequest:
    return get_visible_or_404(request, CreditRequest.objects.with_parties().visible_to(request.user), pk)
