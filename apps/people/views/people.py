"""The members of a group or an organization."""

from typing import Any

from django.conf import settings
from django.contrib import messages
from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_safe

from apps.accounts.models import Membership, Organization, User
from apps.accounts.scopes import memberships_in, scope_field, within
from apps.audit.access import get_administered, get_visible_or_404
from apps.core.edit_forms import keep_changes_of_others
from apps.core.limits import PEOPLE_PER_PAGE
from apps.core.mail import has_mail_server
from apps.core.plans import obstacle
from apps.core.views.guards import SignedInRequest, posted, require_safe_or_post, signed_in
from apps.core.views.paging import paginate
from apps.core.views.refusals import refusal_as_form_error
from apps.core.views.submissions import create_once
from apps.people import authority
from apps.people.models import Invitation
from apps.people.services import invitations, lifecycle, memberships
from apps.people.services.adding import add_or_invite
from apps.people.views.forms import LastDayForm, MemberForm, NewPersonForm, form_page


@signed_in
@require_safe
def people(request: SignedInRequest, pk: str) -> HttpResponse:
    scope = get_administered(request, request.user, pk)
    search = request.GET.get("q", "").strip()[:100]
    members = memberships_in(scope).filter(Q(user__email__icontains=search) | Q(user__name__icontains=search))
    members = members.select_related("user", "group").order_by("user__email", "pk")
    listing = paginate(request, members, size=PEOPLE_PER_PAGE)
    invited = Invitation.objects.unanswered().filter(within(scope), email__icontains=search)
    context: dict[str, object] = {
        "scope": scope,
        "search": search,
        "public_url": settings.PUBLIC_URL,
        "members": listing,
        "needing_a_link": invitations.needing_a_link(listing.page),
        "invitations": paginate(request, invited.select_related("group"), "invitations"),
    }
    if isinstance(scope, Organization):
        context["groups"] = paginate(request, scope.all_groups().unarchived(), "groups")
        context["archived"] = paginate(request, scope.all_groups().archived().order_by("-archived_at"), "archived")
    else:
        context["may_edit_group"] = may_edit = memberships.is_above(request.user, scope)
        context["may_delete_group"] = may_edit and lifecycle.can_delete_group(scope)
    return render(request, "people/list.html", context)


@signed_in
@require_safe_or_post
def add(request: SignedInRequest, pk: str) -> HttpResponse:
    scope = get_administered(request, request.user, pk)
    form = NewPersonForm(scope, posted(request))
    if form.is_valid():
        with refusal_as_form_error(form):
            messages.success(request, create_once(request, lambda: _add_or_invite(request, form)))
            return redirect("manage_people", scope.pk)
    hint = (
        "Someone you invite joins when they accept. Someone you add is a member at once, and can be given credit, "
        "unless they have an account outside your organization: then they are only invited."
    )
    return form_page(request, scope, form, title="Add a person", button="Send invitation", hint=hint, may_add=True)


@signed_in
@require_safe_or_post
def edit(request: SignedInRequest, pk: str) -> HttpResponse:
    membership = get_visible_or_404(request, Membership.objects.visible_to(request.user), pk)
    scope, end = membership.scope, membership.expires_at
    request.user.check_administers(scope)
    initial = {"role": membership.role, "last_day": end and timezone.localdate(end, scope.zone)}
    form = (MemberForm if membership.group else LastDayForm)(scope, posted(request), initial=initial)
    if keep_changes_of_others(form).is_valid():
        changes = {"role": form.cleaned_data["role"]} if "role" in form.changed_data else {}
        if "last_day" in form.changed_data:
            changes["expires_at"] = form.expires_at
        with refusal_as_form_error(form):
            authority.check_may_change(request.user, membership, changes)
            memberships.change_member(membership, changes, actor=request.user)
            messages.success(request, f"Saved the membership of {membership.user}.")
            return redirect("manage") if membership.user == request.user else redirect("manage_people", scope.pk)
    switch: dict[str, Any] = _account_switch(request.user, membership.user)
    return form_page(request, scope, form, title=str(membership.user), button="Save", **switch)


def _account_switch(actor: User, user: User) -> dict[str, object]:
    """The button that disables or enables it or else, for an org_admin, why there is none."""
    if user == actor or not actor.administered_organizations().exists():
        return {}

    def check() -> None:
        authority.organization_that_may_disable(actor, user)
        lifecycle.check_may_set_active(user, not user.is_active)

    return {"why_not_switch": why} if (why := obstacle(check)) else {"person": user}


def _add_or_invite(request: SignedInRequest, form: NewPersonForm) -> str:
    actor, place, end = request.user, form.place, form.expires_at
    email, role = form.cleaned_data["email"].lower(), form.cleaned_data["role"]
    authority.check_may_grant(actor, place, role, end)
    if "at_once" not in request.POST:
        draft = Invitation(email=email, role=role, membership_expires_at=end, **scope_field(place))
        return _news_of(invitations.invite(draft, actor=actor))
    if isinstance(row := add_or_invite(email, place, role, end, actor=actor), Invitation):
        return f"{_news_of(row)} They join only if they accept."
    return f"{email} is now in {place}."


def _news_of(invitation: Invitation) -> str:
    if has_mail_server():
        return f"An invitation is on its way to {invitation}."
    return f"{invitation} is invited, but no mail was sent, as there is no mail server."
