from django.http import HttpResponse

from apps.core.views.guards import SignedInRequest, signed_in
from apps.credits.models import Budget
from apps.credits.views.form_page import shows_a_form
from apps.credits.views.forms import BudgetForm
from apps.credits.views.rules import edit_rule
from apps.reports.services import budgets


@signed_in
@shows_a_form
def budget(request: SignedInRequest, pk: str) -> HttpResponse:
    return edit_rule(request, pk, Budget, BudgetForm, budgets.set_budget)
