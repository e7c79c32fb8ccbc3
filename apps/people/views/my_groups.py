"""A person's own memberships, and the invitations that wait for them."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from apps.audit.access import get_visible_or_404
from apps.core.views.guards import SignedInRequest, require_safe_or_post, signed_in
from apps.core.views.paging import paginate
from apps.core.views.refusals import refusal_as_message
from apps.people.models import Invitation
from apps.people.services import invitations, memberships


@signed_in
@require_safe
def my_groups(request: SignedInRequest) -> HttpResponse:
    user = request.user
    invited = Invitation.objects.addressed_to(user).usable()
    held = user.memberships.select_related("group__organization", "organization").order_by("pk")
    context = {
        "invitations": paginate(
            request, invited.select_related("group__organization", "organization", "created_by"), "invitations"
        ),
        "memberships": paginate(request, held),
        "agreed": set(user.memberships.agreed().values_list("pk", flat=True)),
    }
    return render(request, "people/my_groups.html", context)


@signed_in
@require_POST
def answer(request: SignedInRequest, pk: str, accepts: bool) -> HttpResponse:
    invitation = get_visible_or_404(request, Invitation.objects.addressed_to(request.user), pk)
    with refusal_as_message(request):
        if accepts:
            invitations.accept(invitation, signed_in=request.user)
            messages.success(request, f"Welcome to {invitation.scope}.")
        else:
            invitations.decline(invitation, actor=request.user)
            messages.success(request, f"You declined to join {invitation.scope}.")
    return redirect("my_groups")


@signed_in
@require_POST
def stay(request: SignedInRequest, pk: str) -> HttpResponse:
    membership = get_visible_or_404(request, request.user.memberships.all(), pk)
    memberships.confirm(membership)
    messages.success(request, f"You are staying in {membership.scope}.")
    return redirect("my_groups")


@signed_in
@require_safe_or_post
def leave(request: SignedInRequest, pk: str) -> HttpResponse:
    membership = get_visible_or_404(request, request.user.memberships.all(), pk)
    with refusal_as_message(request):
        plan = memberships.plan_leaving(membership)
        if request.method != "POST":
            context = {"membership": membership, "plan": plan, "is_last_admin": memberships.is_last_admin(membership)}
            return render(request, "people/leave.html", context)
        memberships.leave(membership)
        messages.success(request, f"You have left {membership.scope}.")
    return redirect("my_groups")
