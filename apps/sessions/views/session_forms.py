"""The forms that only a session's owner fills in: its size, its workspace and its volumes."""

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect, render

from apps.audit.access import get_visible_or_404
from apps.catalog.policies import limits_for
from apps.core.edit_forms import keep_changes_of_others
from apps.core.limits import MAX_WORKSPACE_GIB
from apps.core.views.guards import SignedInRequest, posted, require_safe_or_post, signed_in
from apps.core.views.refusals import refusal_as_form_error
from apps.sessions.capacity import Fleet
from apps.sessions.models import Session
from apps.sessions.orders import Size
from apps.sessions.services import lifecycle
from apps.sessions.views.new import preview
from apps.sessions.views.order_form import ResizeForm, VolumesField, size_answers, suggested_offering
from apps.sessions.workspaces import overview, storage_checks
from apps.sessions.workspaces.services import growth


@signed_in
@require_safe_or_post
def resize(request: SignedInRequest, pk: str) -> HttpResponse:
    """A POST with `preview` only asks for the price. A link can suggest answers in its query string."""
    session = get_visible_or_404(request, Session.objects.visible_to(request.user).with_runs(), pk)
    lifecycle.require_owner(session, request.user, "resume")
    form = ResizeForm(request.POST, session=session)
    if request.method == "POST" and "preview" not in request.POST and form.is_valid():
        with refusal_as_form_error(form):
            lifecycle.resume(session, actor=request.user, size=form.size_for(session))
            return redirect(session)
    fleet = Fleet.load()
    fleet.book.drop(session.pk)  # Changing its size would give its reservation up.
    capacity = fleet.availability_for(request.user)
    if request.method != "POST":
        suggested = {name: values if name == "offering" else values[-1] for name, values in request.GET.lists()}
        form = ResizeForm(
            {"offering": suggested_offering(capacity)} | size_answers(Size.usable_by(session)) | suggested,
            session=session,
        )
    context = {"session": session, "form": form, "capacity": capacity}
    if session.can_resize and form.can_be_priced():
        context |= preview(storage_checks.without_lost(form.size_for(session).given_to(session)), fleet)
    return render(request, "sessions/resize.html", context)


class GrowForm(forms.Form):
    workspace_gib = forms.IntegerField(
        label="New size (GiB)", min_value=1, max_value=MAX_WORKSPACE_GIB, help_text="It cannot be made smaller again."
    )


@signed_in
@require_safe_or_post
def grow(request: SignedInRequest, pk: str) -> HttpResponse:
    session = get_visible_or_404(request, Session.objects.visible_to(request.user).with_runs(), pk)
    lifecycle.require_owner(session, request.user, "grow the workspace of")
    answers = posted(request)
    form = GrowForm(answers, initial={"workspace_gib": session.workspace_gib})
    if form.is_valid():
        with refusal_as_form_error(form):
            growth.grow(session, form.cleaned_data["workspace_gib"], actor=request.user)
            return redirect(session)
    context = {
        "session": session,
        "form": form,
        "disk": overview.workspace_of(session),
        "obstacle": growth.obstacle(session),
        "limit_gib": limits_for(session.owner, session.group).max_workspace_gib,
    }
    return render(request, "sessions/workspaces/grow.html", context)


@signed_in
@require_safe_or_post
def choose_volumes(request: SignedInRequest, pk: str) -> HttpResponse:
    session = get_visible_or_404(request, Session.objects.visible_to(request.user).with_related(), pk)
    lifecycle.require_owner(session, request.user, "choose the volumes of")
    chosen = [volume.pk for volume in session.chosen_volumes]
    form = forms.Form(posted(request), initial={"volumes": chosen})
    form.fields["volumes"] = VolumesField(request.user, [session.group], session)
    if keep_changes_of_others(form).is_valid():
        with refusal_as_form_error(form):
            lifecycle.choose_volumes(session, form.cleaned_data["volumes"], actor=request.user)
            return redirect(session)
    return render(request, "sessions/volumes.html", {"session": session, "form": form})
