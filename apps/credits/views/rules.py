"""A scope's own refill or budget or, with `?from_above`, the one that the level above sets."""

from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.forms import Form
from django.http import HttpResponse
from django.shortcuts import redirect

from apps.accounts.models import Group
from apps.audit.access import get_administered
from apps.core.edit_forms import keep_changes_of_others
from apps.core.views.guards import SignedInRequest, signed_in
from apps.credits import forecasts, levels
from apps.credits.models import Budget, Refill
from apps.credits.services import refills, rules
from apps.credits.views.form_page import form_page, shows_a_form, submitted
from apps.credits.views.forms import RefillForm


@signed_in
@shows_a_form
def refill(request: SignedInRequest, pk: str) -> HttpResponse:
    return edit_rule(request, pk, Refill, RefillForm, refills.set_refill)


def edit_rule(
    request: SignedInRequest, pk: str, model: type[Refill | Budget], form_class: type[Form], save: Callable[..., object]
) -> HttpResponse:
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
        if model is Refill and (warning := forecasts.warning(setter)):
            messages.warning(request, warning)
        return f"The {noun} is saved."

    initial = {"amount_micros": rule.amount_micros, "mode": rule.mode} if rule else {}
    context = {"rule": rule, "from_above": from_above, "setter": setter, "is_group": isinstance(scope, Group)}
    form = keep_changes_of_others(form_class(submitted(request), initial=initial))
    return form_page(request, scope, noun, form, act, **context)
