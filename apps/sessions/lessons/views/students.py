"""A student's page of their class, and the buttons that it shares with their session's page."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_POST, require_safe

from apps.accounts.models import Group
from apps.audit.access import get_visible_or_404
from apps.core.views.guards import SignedInRequest, require_safe_or_post, signed_in
from apps.core.views.refusals import refusal_as_message
from apps.sessions.lessons import desks, rules
from apps.sessions.lessons.limits import INVITATION_HOURS
from apps.sessions.lessons.models import Lesson, OptOut
from apps.sessions.lessons.services import arrivals, invitations, starts, talking
from apps.sessions.models import Session
from apps.sessions.services import lifecycle
from apps.sessions.session_templates.models import SessionTemplate


@signed_in
@require_safe
def page(request: SignedInRequest, pk: str) -> HttpResponse:
    group, user = _joined_group(request, pk), request.user
    lesson = Lesson.objects.next_in(group)
    context = {
        "group": group,
        "desk": desks.desk_at(group.pk, user.pk),
        "templates": SessionTemplate.objects.of_group(group),
        "lesson": lesson,
        "lesson_rules": rules.of_lesson(lesson) if lesson else [],
        "has_opted_out": OptOut.objects.filter(group=group, user=user).exists(),
    }
    return render(request, "lessons/class.html", context)


@signed_in
@require_POST
def hand(request: SignedInRequest, pk: str) -> HttpResponse:
    group, user = _joined_group(request, pk), request.user
    with refusal_as_message(request):
        if "lower" in request.POST:
            talking.lower_hand(group, user.pk, actor=user)
        else:
            talking.raise_hand(group, user, request.POST.get("question", ""))
    return _back(request, group)


@signed_in
@require_POST
def keep_running(request: SignedInRequest, pk: str) -> HttpResponse:
    arrivals.keep_running(group := _joined_group(request, pk), request.user)
    return _back(request, group)


@signed_in
@require_POST
def choose_start(request: SignedInRequest, pk: str) -> HttpResponse:
    group = _joined_group(request, pk)
    starts.choose_to_be_started(group, request.user, is_wanted="wanted" in request.POST)
    return _back(request, group)


@signed_in
@require_safe_or_post
def invite(request: SignedInRequest, pk: str) -> HttpResponse:
    session = _own_session(request, pk)
    if request.method != "POST":
        context = {"session": session, "door": desks.door_of(session), "hours": INVITATION_HOURS}
        return render(request, "lessons/invite.html", context | {"way_back": session.get_absolute_url()})
    with refusal_as_message(request):
        invitations.invite(session, actor=request.user)
        messages.success(request, "The staff are invited. Raise your hand too, so that they see you are waiting.")
    return redirect(session)


@signed_in
@require_POST
def take_back(request: SignedInRequest, pk: str) -> HttpResponse:
    invitations.take_back(session := _own_session(request, pk), actor=request.user)
    messages.success(request, "The invitation has ended.")
    return redirect(session)


def _joined_group(request: SignedInRequest, pk: str) -> Group:
    group = get_visible_or_404(request, Group.objects.visible_to(request.user), pk)
    desks.check_is_in(group, request.user)
    return group


def _own_session(request: SignedInRequest, pk: str) -> Session:
    session = get_visible_or_404(request, Session.objects.visible_to(request.user).with_related(), pk)
    lifecycle.require_owner(session, request.user, "invite the staff into")
    return session


def _back(request: SignedInRequest, group: Group) -> HttpResponse:
    path = request.POST.get("next", "")
    is_ours = path.startswith("/") and url_has_allowed_host_and_scheme(path, allowed_hosts=None)
    return redirect(path if is_ours else reverse("class", args=[group.pk]))
