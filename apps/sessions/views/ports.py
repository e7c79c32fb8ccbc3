"""Opening a port: from the page "SSH and ports" of a session or a job, or from a share."""

import re

from django import forms
from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from apps.audit.access import get_visible_or_404
from apps.core.views.guards import SignedInRequest, posted, require_safe_or_post, signed_in
from apps.core.views.refusals import refusal_as_form_error, refusal_as_message
from apps.runtimes.origins import HIGHEST_PORT
from apps.runtimes.relay import APP
from apps.sessions.models import Job, Session, SessionShare
from apps.sessions.services import access, lifecycle
from apps.sessions.states import ENDED_STATES
from apps.sessions.views.opening import visitor_of

# What gsharectl takes as a host, and does not take for an id.
_HOST_NAME = re.compile(r"(?!(ses|job)_[0-9a-z]{26}$)\w[\w.+-]*", re.ASCII | re.IGNORECASE)


class PortForm(forms.Form):
    port = forms.IntegerField(
        min_value=1, max_value=HIGHEST_PORT, help_text="TensorBoard uses 6006, Gradio 7860 and Streamlit 8501."
    )


@signed_in
@require_safe_or_post
def of_session(request: SignedInRequest, pk: str) -> HttpResponse:
    return _page(request, get_visible_or_404(request, Session.objects.visible_to(request.user).with_related(), pk))


@signed_in
@require_safe_or_post
def of_job(request: SignedInRequest, pk: str) -> HttpResponse:
    job = get_visible_or_404(request, Job.objects.visible_to(request.user), pk)
    return _page(request, job.session, job)


@signed_in
@require_POST
def open_shared(request: SignedInRequest, pk: str) -> HttpResponse:
    """For the button of someone with whom a port is shared."""
    share = get_visible_or_404(request, SessionShare.objects.held_by(request.user).exclude(port=APP), pk)
    with refusal_as_message(request):
        return redirect(access.connect_to_port(share.session, visitor_of(request), share.port))
    return redirect("home")


def _page(request: SignedInRequest, session: Session, job: Job | None = None) -> HttpResponse:
    lifecycle.require_owner(session, request.user, "open")
    form, shown_port = PortForm(posted(request)), None
    if form.is_valid():
        with refusal_as_form_error(form):
            port = form.cleaned_data["port"]
            if job:
                access.session_running(job, request.user)
            if "show" not in request.POST:
                return redirect(access.connect_to_port(session, visitor_of(request), port))
            access.address(session, request.user, port)  # For its reason, if there is none.
            shown_port = port
    context: dict[str, object] = {"session": session, "subject": job or session, "noun": "job" if job else "session"}
    context |= {"form": form, "shown_port": shown_port, "public_url": settings.PUBLIC_URL}
    context["ssh_host"] = job.pk if job else _ssh_host(session)  # Jobs' names repeat.
    return render(request, "sessions/ssh_and_ports.html", context)


def _ssh_host(session: Session) -> str:
    """Its name, if that can mean nothing else to its owner. ssh lower-cases hosts."""
    namesakes = Session.objects.filter(owner=session.owner_id, name__iexact=session.name).exclude(pk=session.pk)
    is_clear = _HOST_NAME.fullmatch(session.name) and not namesakes.exclude(state__in=ENDED_STATES).exists()
    return session.name if is_clear else session.pk
