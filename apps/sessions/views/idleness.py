from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from apps.audit.access import get_visible_or_404
from apps.core.views.guards import SignedInRequest, signed_in
from apps.core.views.refusals import refusal_as_message
from apps.sessions.idle.services import pauses
from apps.sessions.models import Session


@signed_in
@require_POST
def keep_running(request: SignedInRequest, pk: str) -> HttpResponse:
    session = get_visible_or_404(request, Session.objects.visible_to(request.user), pk)
    with refusal_as_message(request):
        pauses.keep_running(session, actor=request.user)
    return redirect(session)
