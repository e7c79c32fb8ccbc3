"""Removing people from a group or an organization, and disabling their accounts."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from apps.accounts.models import User
from apps.accounts.scopes import memberships_in
from apps.audit.access import get_administered, get_visible_or_404
from apps.core.views.guards import SignedInRequest, require_safe_or_post, signed_in
from apps.core.views.refusals import refusal_as_message
from apps.core.views.ticks import ticked
from apps.core.wording import counted
from apps.people import authority
from apps.people.departure_plans import plan_disabling
from apps.people.services import lifecycle, memberships
from apps.people.views.forms import confirm


@signed_in
@require_POST
def remove(request: SignedInRequest, pk: str) -> HttpResponse:
    scope = get_administered(request, request.user, pk)
    rows = memberships_in(scope).filter(pk__in=ticked(request, "member"))
    if not (chosen := list(rows.select_related("user", "group", "organization"))):
        messages.info(request, "Tick the people to remove first.")
        return redirect("manage_people", scope.pk)
    with refusal_as_message(request):
        if "confirmed" not in request.POST:
            plan, ids = memberships.plan_removal(chosen, actor=request.user), " ".join(row.pk for row in chosen)
            return confirm(
                request, scope, f"Remove {counted(len(chosen), 'member')}?", "", "Remove", plan=plan, ids=ids
            )
        memberships.remove_members(chosen, actor=request.user)
        messages.success(request, f"Removed {counted(len(chosen), 'member')}.")
        if any(row.user == request.user for row in chosen):
            return redirect("manage")
    return redirect("manage_people", scope.pk)


@signed_in
@require_safe_or_post
def set_active(request: SignedInRequest, pk: str, is_active: bool) -> HttpResponse:
    user = get_visible_or_404(request, User.objects.visible_to(request.user), pk)
    organization = authority.organization_that_may_disable(request.user, user)
    lifecycle.check_may_set_active(user, is_active)
    if request.method == "POST":
        lifecycle.set_active(user, is_active, organization=organization, actor=request.user)
        messages.success(request, f"{user} is {'enabled' if is_active else 'disabled'}.")
        return redirect("manage_people", organization.pk)
    if is_active:
        return confirm(request, organization, f"Enable {user}?", "They can sign in again.", "Enable account")
    return confirm(request, organization, f"Disable {user}?", "", "Disable account", plan=plan_disabling(user))
