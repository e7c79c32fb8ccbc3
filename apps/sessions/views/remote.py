"""The ways into a session besides its apps."""

from django import forms
from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from apps.audit.access import get_visible_or_404
from apps.core.views.guards import SignedInRequest, signed_in
from apps.core.views.refusals import refusal_as_form_error
from apps.sessions.models import Session
from apps.sessions.services import access, lifecycle


class PortForm(forms.Form):
    port = forms.IntegerField(min_value=1, max_value=65535, help_text="TensorBoard uses 6006, and Gradio 7860.")


@signed_in
@require_http_methods(["GET", "HEAD", "POST"])
def ssh_and_ports(request: SignedInRequest, pk: str) -> HttpResponse:
    session = get_visible_or_404(request, Session.objects.visible_to(request.user).with_related(), pk)
    lifecycle.require_owner(session, request.user, "open")
    form = PortForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        with refusal_as_form_error(form):
            port = form.cleaned_data["port"]
            return redirect(access.connect_to_port(session, port, actor=request.user, console=request.get_host()))
    context = {"session": session, "form": form, "public_url": settings.PUBLIC_URL}
    return render(request, "sessions/ssh_and_ports.html", context)
