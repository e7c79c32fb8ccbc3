from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from apps.audit.access import get_visible_or_404
from apps.core.views.guards import SignedInRequest, signed_in
from apps.reports.templatetags.live_usage import live_panel
from apps.sessions.models import Session


@signed_in
@require_safe
def session_live(request: SignedInRequest, pk: str) -> HttpResponse:
    """The live panel and nothing around it, since a session's page fetches it every second."""
    session = get_visible_or_404(request, Session.objects.visible_to(request.user).with_runs(), pk)
    return render(request, "reports/parts/live.html", live_panel(session, measure=True))
