"""What a person administers, its sessions, and an organization's groups and time zone."""

from django.contrib import messages
from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe

from apps.accounts.models import Group, Organization, Role
from apps.audit import services as audit
from apps.audit.access import get_administered, get_visible_or_404
from apps.core.edit_forms import keep_changes_of_others
from apps.core.errors import Forbidden
from apps.core.views.guards import SignedInRequest, posted, require_safe_or_post, signed_in
from apps.core.views.paging import paginate
from apps.core.views.refusals import refusal_as_form_error, refusal_as_message
from apps.core.views.submissions import create_once
from apps.people.services import lifecycle
from apps.people.services.memberships import is_above
from apps.people.views.forms import GroupForm, TimeZoneForm, confirm, form_page
from apps.sessions.models import Session
from apps.sessions.offers import offers_for
from apps.sessions.states import State


@signed_in
@require_safe
def manage(request: SignedInRequest) -> HttpResponse:
    user = request.user
    if user.is_super_admin:
        organizations, groups = Organization.objects.all(), Group.objects.filter(personal_for=None)
    else:
        organizations = user.administered_organizations()
        groups = Group.objects.filter(pk__in=user.memberships.filter(role=Role.GROUP_ADMIN).values("group"))
    groups, archived = groups.unarchived(), groups.archived().order_by("-archived_at")
    if len(first := [*organizations[:2], *groups[:2]]) == 1 and not archived.exists():
        return redirect("manage_people", first[0].pk)
    context = {
        "organizations": paginate(request, organizations, "organizations"),
        "groups": paginate(request, groups.select_related("organization"), "groups"),
        "archived": paginate(request, archived.select_related("organization"), "archived"),
    }
    return render(request, "people/scopes.html", context)


@signed_in
@require_safe
def sessions(request: SignedInRequest, pk: str) -> HttpResponse:
    scope = get_administered(request, request.user, pk)
    search, state = request.GET.get("q", "").strip()[:100], request.GET.get("state", "")
    rows = Session.objects.listed_for(request.user).filter(group__in=scope.all_groups()).with_runs()
    rows = rows.filter(Q(name__icontains=search) | Q(owner__email__icontains=search) | Q(group__name__iexact=search))
    rows = rows.filter(state=state) if state in State.values else rows.exclude(state=State.TERMINATED)
    context = {"scope": scope, "search": search, "state": state, "states": State.choices}
    listing = paginate(request, rows)
    shown = {"sessions": listing, "offers": offers_for(request.user, listing.page)}
    return render(request, "people/sessions.html", context | shown)


@signed_in
@require_safe_or_post
def new_group(request: SignedInRequest, pk: str) -> HttpResponse:
    organization, form = _organization(request, pk), GroupForm(posted(request))
    if form.is_valid():
        group = Group(organization=organization, **form.cleaned_data)
        with refusal_as_form_error(form):
            return redirect("manage_people", create_once(request, lambda: audit.create(group, actor=request.user).pk))
    return form_page(request, organization, form, title="New group", button="Create group")


@signed_in
@require_safe_or_post
def rename_group(request: SignedInRequest, pk: str) -> HttpResponse:
    group = _group(request, pk)
    form = GroupForm(posted(request), initial={"name": group.name})
    if keep_changes_of_others(form).is_valid():
        with refusal_as_form_error(form):
            audit.update(group, form.cleaned_data, actor=request.user)
            return redirect("manage_people", group.pk)
    return form_page(request, group, form, title="Rename the group", button="Rename")


@signed_in
@require_safe_or_post
def delete_group(request: SignedInRequest, pk: str) -> HttpResponse:
    group = _group(request, pk)
    if request.method != "POST":
        effect = "This cannot be undone. Only a group without members, sessions or past credit can be deleted."
        return confirm(request, group, f"Delete “{group}”?", effect, "Delete group")
    with refusal_as_message(request):
        lifecycle.delete_group(group, actor=request.user)
        messages.success(request, f"Deleted “{group}”.")
        return redirect("manage")
    return redirect("manage_people", pk)


@signed_in
@require_safe_or_post
def time_zone(request: SignedInRequest, pk: str) -> HttpResponse:
    organization = _organization(request, pk)
    form = TimeZoneForm(posted(request), initial={"time_zone": organization.time_zone})
    if keep_changes_of_others(form).is_valid():
        audit.update(organization, form.cleaned_data, actor=request.user)
        messages.success(request, "Saved the time zone.")
        return redirect("manage_people", organization.pk)
    return form_page(request, organization, form, title="Time zone", button="Save")


def _organization(request: SignedInRequest, pk: str) -> Organization:
    organization = get_visible_or_404(request, Organization.objects.visible_to(request.user), pk)
    request.user.check_administers(organization)
    return organization


def _group(request: SignedInRequest, pk: str) -> Group:
    group = get_visible_or_404(request, Group.objects.visible_to(request.user), pk)
    if not is_above(request.user, group):
        raise Forbidden("Only an admin of its organization can do this.")
    return group
