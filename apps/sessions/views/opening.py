"""Leading a browser into a session."""

from urllib.parse import urlsplit

from django.http import Http404, HttpResponse, HttpResponseBadRequest
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_POST

from apps.audit.access import get_visible_or_404
from apps.catalog.models import App
from apps.core.addresses import origin_of
from apps.core.views.guards import SignedInRequest, signed_in
from apps.core.views.refusals import refusal_as_message
from apps.sessions.models import Session
from apps.sessions.services import access, origins

MAX_ADDRESS_LENGTH = 4000


def visitor_of(request: SignedInRequest) -> access.Visitor:
    return access.Visitor(request.user, sign_in=request.session.session_key or "")


@signed_in
@require_POST
def connect(request: SignedInRequest, pk: str) -> HttpResponse:
    session = get_visible_or_404(request, Session.objects.enterable_by(request.user), pk)
    link = getattr(session, "from_template", None)
    if link and link.user_id == request.user.pk and link.begins_at_the_link:
        return redirect("template_link", link.template_id)
    app = App(name) if (name := request.POST.get("app")) in App.values else None
    with refusal_as_message(request):
        return redirect(access.connect(session, visitor_of(request), app))
    return _way_back(request, session)


@signed_in
@require_GET
def open_address(request: SignedInRequest) -> HttpResponse:
    """A gateway sends here whoever comes without a cookie, so a bookmark or a shared address leads in."""
    if request.headers.get("Sec-Fetch-Dest", "document") != "document":
        return HttpResponseBadRequest("Only a browser's own window can open a session.", content_type="text/plain")
    try:
        address = urlsplit(text := request.GET.get("address", ""))
    except ValueError:
        raise Http404("No such session.") from None
    if len(text) > MAX_ADDRESS_LENGTH or (place := origins.locate(address.netloc, address.path)) is None:
        raise Http404("No such session.")
    session = get_visible_or_404(request, Session.objects.enterable_by(request.user), place.session_id)
    target = address.path + (f"?{address.query}" if address.query else "")
    with refusal_as_message(request):
        link = access.connect_again(session, visitor_of(request), place.port, target)
        if origin_of(request.headers.get("Referer", "")).partition("://")[2] != request.get_host():
            return redirect(link)
        # The form for signing in may lead only to the console, and a browser holds each redirect after it to that.
        response = render(request, "sessions/opening.html", {"link": link})
        response["Refresh"] = f"0; url={link}"
        return response
    return _way_back(request, session)


def _way_back(request: SignedInRequest, session: Session) -> HttpResponse:
    """Someone whom it is only shared with has no page for it."""
    return redirect(session if Session.objects.visible_to(request.user).filter(pk=session.pk).exists() else "home")
