from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from apps.audit.access import get_visible_or_404
from apps.core.views.guards import SignedInRequest, signed_in
from apps.core.views.refusals import refusal_as_form_error
from apps.sessions.capacity import Fleet
from apps.sessions.models import Session
from apps.sessions.orders import Size
from apps.sessions.services import lifecycle
from apps.sessions.views.new import preview
from apps.sessions.views.order_form import ResizeForm, size_answers, suggested_offering


@signed_in
@require_http_methods(["GET", "HEAD", "POST"])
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
        context |= preview(form.size_for(session).given_to(session), fleet)
    return render(request, "sessions/resize.html", context)
