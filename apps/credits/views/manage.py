from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from apps.accounts.models import Group
from apps.audit.access import get_administered
from apps.core.limits import PEOPLE_PER_PAGE
from apps.core.views.guards import SignedInRequest, signed_in
from apps.core.views.paging import paginate
from apps.credits import holdings, levels
from apps.credits.models import Budget, CreditRequest, Entry, Refill, Transfer
from apps.credits.services import refills
from apps.credits.services.wallets import peek


@signed_in
@require_safe
def overview(request: SignedInRequest, pk: str) -> HttpResponse:
    scope = get_administered(request, request.user, pk)
    recipients, is_group = levels.recipients_of(scope), isinstance(scope, Group)
    if search := request.GET.get("q", "").replace("\0", "").strip()[: levels.MAX_LABEL_LENGTH]:
        by_name = Q(name__icontains=search)
        recipients = recipients.filter(by_name | Q(email__icontains=search) if is_group else by_name)
    requests = CreditRequest.objects.with_parties()
    wallet = peek(scope)
    context = {
        "scope": scope,
        "is_group": is_group,
        "above": levels.above(scope),
        "acts_from_above": levels.acts_for(request.user, levels.above(scope)),
        "wallet": wallet,
        "books": holdings.books_of(wallet),
        "search": search,
        "recipients": paginate(request, recipients, "recipients", size=PEOPLE_PER_PAGE),
        "requests": paginate(request, requests.made_to(scope).pending().order_by("pk"), "requests"),
        "own_request": requests.filter(group=scope.pk, for_group=True).first(),
        "refills": {rule.from_above: rule for rule in Refill.objects.of(scope).with_scopes()},
        "shortfall_micros": refills.shortfall_micros(scope),
        "budgets": {rule.from_above: rule for rule in Budget.objects.of(scope).with_scopes()},
    }
    return render(request, "credits/overview.html", context)


@signed_in
@require_safe
def ledger(request: SignedInRequest, pk: str) -> HttpResponse:
    scope = get_administered(request, request.user, pk)
    charges = Transfer.objects.charges().filter(group_id__in=scope.all_groups().values("pk"))
    answered = CreditRequest.objects.with_parties().made_to(scope).exclude(state=CreditRequest.State.PENDING)
    context = {
        "scope": scope,
        "tab": "manage_credits",
        "entries": paginate(request, Entry.objects.filter(wallet=peek(scope).pk).for_statement(), "statement"),
        "may_refund_groups": not isinstance(scope, Group) or levels.acts_for(request.user, scope.organization),
        "charges": paginate(request, charges, "charges"),
        "requests": paginate(request, answered, "requests"),
    }
    return render(request, "credits/ledger.html", context)
