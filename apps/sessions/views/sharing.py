"""The page on which an owner shares a session or its ports, and sees who came."""

import re
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from apps.audit.access import get_visible_or_404
from apps.core.views.guards import SignedInRequest, require_safe_or_post, signed_in
from apps.core.views.paging import paginate
from apps.core.views.refusals import refusal_as_form_error
from apps.runtimes.origins import HIGHEST_PORT
from apps.runtimes.relay import APP
from apps.sessions import visitors
from apps.sessions.lessons import desks
from apps.sessions.models import Session, SessionShare
from apps.sessions.services import lifecycle, sharing

_LONGEST_EMAIL = 254
_HOURS = {1: "1 hour", 8: "8 hours", sharing.USUAL_HOURS: "1 day", 7 * 24: "7 days", sharing.MOST_HOURS: "30 days"}


class SessionShareForm(forms.Form):
    prefix = "session"

    emails = forms.CharField(
        label="People",
        required=False,
        max_length=sharing.MAX_PEOPLE_AT_ONCE * _LONGEST_EMAIL,
        widget=forms.Textarea({"rows": 2}),
    )
    whole_group = forms.BooleanField(required=False)
    hours = forms.TypedChoiceField(label="For", choices=_HOURS, coerce=int, initial=sharing.USUAL_HOURS)

    def __init__(self, posted: QueryDict, session: Session) -> None:
        super().__init__(posted if posted.get("share") == self.prefix else None)
        self.fields["emails"].help_text = f"Email addresses of members of {session.group}."
        self.fields["whole_group"].label = f"Or everyone in {session.group}"

    def clean_emails(self) -> list[str]:
        return re.findall(r"[^\s,;]+", self.cleaned_data["emails"])

    def answers(self) -> dict[str, Any]:
        return {"port": APP} | self.cleaned_data


class PortShareForm(SessionShareForm):
    prefix = "port"
    field_order = ["port"]

    port = forms.IntegerField(min_value=1, max_value=HIGHEST_PORT)


@signed_in
@require_safe_or_post
def share(request: SignedInRequest, pk: str) -> HttpResponse:
    session = get_visible_or_404(request, Session.objects.visible_to(request.user).with_related(), pk)
    lifecycle.require_owner(session, request.user, "share")
    port_form, session_form = PortShareForm(request.POST, session), SessionShareForm(request.POST, session)
    for form in (port_form, session_form):
        if form.is_valid():
            with refusal_as_form_error(form):
                shares = sharing.share(session, **form.answers(), actor=request.user)
                messages.success(request, f"Shared {shares[0].what}.")
                return redirect("share_session", session.pk)
    visits = paginate(request, visitors.history(session), "visits")
    context = {
        "session": session,
        "port_form": port_form,
        "session_form": session_form,
        "is_open_to_staff": desks.is_open_by_template(session),
        "has_colleagues": sharing.colleagues(session).exists(),
        "shares": paginate(request, session.shares.active().with_related(), "shares"),
        "present": visitors.present(session),
        "visits": visits,
        "entrances": [visitors.Entrance.recorded_in(entry) for entry in visits.page],
    }
    return render(request, "sessions/sharing/page.html", context)


@signed_in
@require_POST
def unshare(request: SignedInRequest, pk: str) -> HttpResponse:
    row = get_visible_or_404(request, SessionShare.objects.visible_to(request.user).with_related(), pk)
    sharing.unshare(row, actor=request.user)
    messages.success(request, f"Stopped sharing {row.what} with {row.whom}.")
    if row.session.owner_id == request.user.pk:
        return redirect("share_session", row.session_id)
    return redirect(row.session)
