from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from apps.audit.access import get_visible_or_404
from apps.core.views.guards import SignedInRequest, signed_in
from apps.sessions.models import Session


@signed_in
@require_safe
def session_usage(request: SignedInRequest, pk: str) -> HttpResponse:
    """The charts of a session's page, which fetches them less often than the rest of itself."""
    session = get_visible_or_404(request, Session.objects.visible_to(request.user).with_runs(), pk)
    return render(request, "reports/usage.html", {"session": session})
