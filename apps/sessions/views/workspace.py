from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from apps.audit.access import get_visible_or_404
from apps.catalog.policies import limits_for
from apps.core.limits import MAX_WORKSPACE_GIB
from apps.core.views.guards import SignedInRequest, signed_in
from apps.core.views.refusals import refusal_as_form_error
from apps.sessions.models import Session
from apps.sessions.services import lifecycle
from apps.sessions.workspaces import overview
from apps.sessions.workspaces.services import growth


class GrowForm(forms.Form):
    workspace_gib = forms.IntegerField(
        label="New size (GiB)", min_value=1, max_value=MAX_WORKSPACE_GIB, help_text="It cannot be made smaller again."
    )


@signed_in
@require_http_methods(["GET", "HEAD", "POST"])
def grow(request: SignedInRequest, pk: str) -> HttpResponse:
    session = get_visible_or_404(request, Session.objects.visible_to(request.user).with_runs(), pk)
    lifecycle.require_owner(session, request.user, "grow the workspace of")
    answers = request.POST if request.method == "POST" else None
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
