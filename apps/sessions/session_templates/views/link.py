"""The link on a course page. Any site can make a browser GET it, so only its button starts or agrees to anything."""

from http import HTTPStatus

from django.http import Http404, HttpResponse
from django.shortcuts import redirect, render
from django_htmx.http import HttpResponseClientRedirect

from apps.audit.access import get_visible_or_404
from apps.core.views.guards import SignedInRequest, require_safe_or_post, signed_in
from apps.core.views.refusals import refusal_as_message
from apps.sessions import admission
from apps.sessions.models import Session
from apps.sessions.services import access
from apps.sessions.session_templates import drafts
from apps.sessions.session_templates.models import SessionTemplate, SetupState, TemplateSession
from apps.sessions.session_templates.services import handouts, opening
from apps.sessions.states import ACTIVE_STATES, STILL_STATES, State
from apps.sessions.views.opening import visitor_of

LOOKS_PER_SECOND = 2  # By all of a template's waiting pages together.
SHORTEST_PACE_SECONDS, LONGEST_PACE_SECONDS = 2, 15


@signed_in
@require_safe_or_post
def open_link(request: SignedInRequest, pk: str) -> HttpResponse:
    user = request.user
    try:
        template = get_visible_or_404(request, SessionTemplate.objects.known_to(user).with_related(), pk)
    except Http404:
        return render(request, "session_templates/not_for_you.html", status=HTTPStatus.NOT_FOUND)
    if template.owner_id not in (None, user.pk) or not user.may_work_in(template.group):
        context = {"template": template, "may_change": template.may_be_changed_by(user)}
        return render(request, "session_templates/not_for_you.html", context, status=HTTPStatus.FORBIDDEN)
    if not request.htmx:
        handouts.look_for_news(template)
    if request.method == "POST":
        _go_on(request, template)
        return redirect("template_link", pk)
    if link := TemplateSession.objects.filter(template=template, user=user).select_related("session__cluster").first():
        link.template = template
    if link and _goes_straight_in(link, is_impatient="now" in request.GET) and (entry := _enter(request, link.session)):
        return entry
    return render(request, "session_templates/link.html", _context(request, template, link))


def _go_on(request: SignedInRequest, template: SessionTemplate) -> None:
    sent = request.POST
    terms = opening.Terms("staff_may_enter" in sent, "staff_may_collect" in sent)
    own_variables = "own_variables" in sent if "asked_about_variables" in sent else None
    with refusal_as_message(request):
        opening.open_under(template, request.user, terms, own_variables=own_variables, afresh="afresh" in sent)


def _goes_straight_in(link: TemplateSession, *, is_impatient: bool) -> bool:
    has_news = bool(link.waits_for or link.delivery_problem) or link.setup_state == SetupState.FAILED
    return link.session.is_open and not link.session.job_id and link.has_seen_terms and (is_impatient or not has_news)


def _enter(request: SignedInRequest, session: Session) -> HttpResponse | None:
    if request.htmx:
        return HttpResponseClientRedirect(request.path)
    if request.method == "GET" and request.headers.get("Sec-Fetch-Dest", "document") == "document":
        with refusal_as_message(request):
            # No redirect, since a browser holds each one after the form for signing in to the console.
            address = access.connect(session, visitor_of(request))
            response = render(request, "sessions/opening.html", {"link": address})
            response["Refresh"] = f"0; url={address}"
            return response
    return None


def _context(request: SignedInRequest, template: SessionTemplate, link: TemplateSession | None) -> dict[str, object]:
    session = link.session if link and (link.session.state != State.TERMINATED or link.session.can_restore) else None
    context: dict[str, object] = {"template": template, "link": link if session else None, "session": session}
    if session is None or session.state in STILL_STATES:
        draft = drafts.next_start(link) if link and session else drafts.draft_for(template, request.user)
        quote = admission.quote(draft)
        has_variables = template.owner_id is None and request.user.variables.exists()
        pace = 10 if quote.outlook == "refused" else 0  # Credit may be on its way.
        return context | {"draft": draft, "quote": quote, "has_variables": has_variables, "seconds": pace}
    must_agree = link and not link.has_seen_terms and session.state in ACTIVE_STATES
    return context | {"must_agree": must_agree, "seconds": 0 if must_agree else _seconds_between_looks(template)}


def _seconds_between_looks(template: SessionTemplate) -> int:
    """Longer as more of a class wait, or their pages would take the time that the starts of the rest need."""
    waiting = TemplateSession.objects.filter(template=template, session__state__in=[State.QUEUED, State.STARTING])
    return min(max(waiting.count() // LOOKS_PER_SECOND, SHORTEST_PACE_SECONDS), LONGEST_PACE_SECONDS)
