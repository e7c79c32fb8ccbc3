"""Changing a paused session's volumes, and restoring a terminated one."""

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from apps.audit.access import get_visible_or_404
from apps.core.edit_forms import keep_changes_of_others
from apps.core.views.guards import SignedInRequest, signed_in
from apps.core.views.refusals import refusal_as_form_error, refusal_as_message
from apps.sessions.models import Session
from apps.sessions.services import lifecycle
from apps.sessions.views.volume_field import VolumesField


@signed_in
@require_http_methods(["GET", "HEAD", "POST"])
def choose_volumes(request: SignedInRequest, pk: str) -> HttpResponse:
    session = get_visible_or_404(request, Session.objects.visible_to(request.user).with_related(), pk)
    lifecycle.require_owner(session, request.user, "choose the volumes of")
    chosen = [volume.pk for volume in session.chosen_volumes]
    form = forms.Form(request.POST if request.method == "POST" else None, initial={"volumes": chosen})
    form.fields["volumes"] = VolumesField(request.user, [session.group], session)
    if keep_changes_of_others(form).is_valid():
        with refusal_as_form_error(form):
            lifecycle.choose_volumes(session, form.cleaned_data["volumes"], actor=request.user)
            return redirect(session)
    return render(request, "sessions/volumes.html", {"session": session, "form": form})


@signed_in
@require_POST
def restore(request: SignedInRequest, pk: str) -> HttpResponse:
    session = get_visible_or_404(request, Session.objects.visible_to(request.user), pk)
    with refusal_as_message(request):
        lifecycle.restore(session, actor=request.user)
    return redirect(session)
