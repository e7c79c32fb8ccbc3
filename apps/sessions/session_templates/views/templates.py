"""Listing, showing and editing templates."""

from collections.abc import Sequence

from django.contrib import messages
from django.db.models import Count, Q
from django.http import Http404, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe

from apps.accounts import workplaces
from apps.accounts.models import Group
from apps.audit.access import get_administered, get_visible_or_404
from apps.core.edit_forms import keep_changes_of_others
from apps.core.errors import Forbidden
from apps.core.views.guards import SignedInRequest, posted, require_safe_or_post, signed_in
from apps.core.views.paging import paginate
from apps.core.views.refusals import refusal_as_form_error, refusal_as_message
from apps.core.views.submissions import create_once
from apps.sessions.capacity import Fleet
from apps.sessions.session_templates import drafts, holding
from apps.sessions.session_templates.models import HeldGroup, SessionTemplate, SetupState
from apps.sessions.session_templates.services import templates
from apps.sessions.session_templates.views.forms import TemplateForm
from apps.sessions.views.order_form import suggested_answers


@signed_in
@require_safe
def mine(request: SignedInRequest) -> HttpResponse:
    context = {
        "templates": paginate(request, SessionTemplate.objects.offered_to(request.user).with_related()),
        "may_keep_own": bool(holding.free_groups_of(request.user)),
    }
    return render(request, "session_templates/list.html", context)


@signed_in
@require_safe_or_post
def manage(request: SignedInRequest, pk: str) -> HttpResponse:
    scope = get_administered(request, request.user, pk)
    group = scope if isinstance(scope, Group) else None
    if request.method == "POST" and group:
        templates.hold_to_templates(group, is_held := "held" in request.POST, actor=request.user)
        messages.success(request, f"{group} is {'now' if is_held else 'not'} held to its templates.")
        return redirect("manage_templates", pk)
    rows = SessionTemplate.objects.filter(group__in=scope.all_groups(), owner=None).with_related()
    context = {
        "scope": scope,
        "group": group,
        "templates": paginate(request, rows),
        "is_held": group and HeldGroup.objects.filter(group=group).exists(),
    }
    return render(request, "session_templates/manage.html", context)


@signed_in
@require_safe
def detail(request: SignedInRequest, pk: str) -> HttpResponse:
    template, user = find(request, pk), request.user
    may_change, may_open = template.may_be_changed_by(user), user.may_work_in(template.group)
    files = getattr(template, "starter_files", None)
    listing = files.project.listing if files and files.project else {}
    context = {
        "template": template,
        "draft": template.sized,
        "may_change": may_change,
        "may_open": may_open and template.owner_id in (None, user.pk),
        "files": files,
        "listing": paginate(request, [(path, entry["size"]) for path, entry in listing.items()], "files"),
        "link": template.sessions.filter(user=user).select_related("session").first(),
    }
    if may_change and template.owner is None:
        context["out_of_reach"] = set(template.volumes.all()) - set(drafts.volumes_on_offer(template.group, owner=None))
        context["counts"] = template.sessions.aggregate(
            all=Count("pk"),
            current=Count("pk", filter=Q(edition=files.edition if files else 0)),
            troubled=Count("pk", filter=~Q(delivery_problem="")),
            failed=Count("pk", filter=Q(setup_state=SetupState.FAILED)),
        )
    return render(request, "session_templates/detail.html", context)


@signed_in
@require_safe_or_post
def new_own(request: SignedInRequest) -> HttpResponse:
    if not (groups := holding.free_groups_of(request.user)):
        raise Forbidden("Guests, and the members of a group that is held to its templates, keep none of their own.")
    return _new(request, groups, is_own=True)


@signed_in
@require_safe_or_post
def new_for_group(request: SignedInRequest, pk: str) -> HttpResponse:
    if not isinstance(group := get_administered(request, request.user, pk), Group):
        raise Http404("Only a group has templates.")
    return _new(request, [group], is_own=group.personal_for_id is not None)


def _new(request: SignedInRequest, groups: Sequence[Group], *, is_own: bool) -> HttpResponse:
    def create() -> str:
        return templates.create(form.chosen_group(), actor=user, is_own=is_own, **form.contents()).pk

    user = request.user
    capacity = Fleet.load().availability_for(user)
    with refusal_as_message(request):
        initial = suggested_answers(user, capacity) | {"name": ""}
        form = TemplateForm(posted(request), user=user, groups=groups, is_own=is_own, initial=initial)
        if form.is_valid():
            with refusal_as_form_error(form):
                return redirect("template", create_once(request, create))
        title = "New template of your own" if is_own else f"New template for {workplaces.label_of(groups[0])}"
        return render(request, "session_templates/form.html", {"form": form, "capacity": capacity, "title": title})
    return redirect("templates")


@signed_in
@require_safe_or_post
def edit(request: SignedInRequest, pk: str) -> HttpResponse:
    template = find_to_change(request, pk)
    form = TemplateForm(
        posted(request),
        user=request.user,
        groups=[template.group],
        is_own=template.owner_id is not None,
        kept=list(template.volumes.all()),
        initial=TemplateForm.answers_of(template),
    )
    if keep_changes_of_others(form).is_valid():
        with refusal_as_form_error(form):
            templates.update(template, actor=request.user, **form.contents())
            messages.success(request, "Saved. Sessions that run now go on as they are until they next start.")
            return redirect(template)
    capacity = Fleet.load().availability_for(request.user)
    context = {"form": form, "capacity": capacity, "template": template, "title": f"Edit “{template}”"}
    return render(request, "session_templates/form.html", context)


@signed_in
@require_safe_or_post
def delete(request: SignedInRequest, pk: str) -> HttpResponse:
    template = find_to_change(request, pk)
    if request.method != "POST":
        is_held = template.owner is None and HeldGroup.objects.filter(group=template.group).exists()
        context = {"template": template, "session_count": template.sessions.count(), "is_held": is_held}
        return render(request, "session_templates/delete.html", context)
    with refusal_as_message(request):
        templates.delete(template, actor=request.user)
        messages.success(request, f"Deleted “{template}”.")
        return redirect("templates") if template.owner_id else redirect("manage_templates", template.group_id)
    return redirect("template", pk)


def find(request: SignedInRequest, pk: str) -> SessionTemplate:
    return get_visible_or_404(request, SessionTemplate.objects.visible_to(request.user).with_related(), pk)


def find_to_change(request: SignedInRequest, pk: str) -> SessionTemplate:
    templates.check_changes(request.user, template := find(request, pk))
    return template
