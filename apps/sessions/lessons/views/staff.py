"""The live page of a class, and its buttons."""

from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import Count, Min
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST

from apps.accounts.models import Group
from apps.audit.access import get_visible_or_404
from apps.core.ids import ID_LENGTH
from apps.core.views.guards import SignedInRequest, posted, require_safe_or_post, signed_in
from apps.core.views.paging import paginate
from apps.core.views.refusals import refusal_as_form_error, refusal_as_message
from apps.core.views.submissions import create_once
from apps.core.views.ticks import ticked
from apps.core.wording import counted, format_duration, listed
from apps.sessions.lessons import audience, roster
from apps.sessions.lessons.limits import MAX_MESSAGE_LENGTH, OVERRUN, STUDENTS_PER_PAGE
from apps.sessions.lessons.models import Hand, Lesson, Result, students_of
from apps.sessions.lessons.orders import bookable_by
from apps.sessions.lessons.services import pauses, starts, talking
from apps.sessions.session_templates.models import SessionTemplate


class ActionForm(forms.Form):
    """Each button says whom it is for, so that nobody ticked never comes to mean everybody."""

    action = forms.ChoiceField(
        choices=[(f"{verb} {whom}",) * 2 for verb in ("start", "pause", "message") for whom in ("all", "ticked")]
    )
    text = forms.CharField(
        label="Message", required=False, widget=forms.Textarea({"rows": 2, "maxlength": MAX_MESSAGE_LENGTH})
    )

    def __init__(self, answers: QueryDict | None, templates: list[SessionTemplate], **options: Any) -> None:
        super().__init__(answers, **options)
        self.templates = {template.pk: template for template in templates}
        self.fields["template"] = forms.ChoiceField(choices=[(t.pk, t.name) for t in templates], required=False)


@signed_in
@require_safe_or_post
def lesson(request: SignedInRequest, pk: str) -> HttpResponse:
    group = _led_group(request, pk)
    coming, latest = Lesson.objects.next_in(group), roster.latest_start(group)
    usual = coming or latest
    templates = list(SessionTemplate.objects.of_group(group))
    form = ActionForm(posted(request), templates, initial={"template": usual and usual.template_id})
    if form.is_valid():
        with refusal_as_form_error(form):
            return _act(request, group, form)
    people = paginate(request, sorted(students_of(group), key=roster.by_name), size=STUDENTS_PER_PAGE)
    students = roster.roster_of(group, list(people.page), viewer=request.user)
    is_recent = latest is not None and timezone.now() - latest.created_at < roster.START_IS_SHOWN_FOR
    report = roster.report_on(latest) if latest and is_recent else None
    ways_in = {student.user.pk: student.way_in for student in students}
    hands = Hand.objects.recent().filter(group=group).select_related("user")
    context = {
        "scope": group,
        "form": form,
        "people": people,
        "students": students,
        "ticked": set(ticked(request, "student")),
        "in_session": sum(student.presence is roster.Presence.IN_SESSION for student in students),
        "running": sum(student.is_running for student in students),
        "hands": [(hand, ways_in.get(hand.user_id)) for hand in hands],
        "lesson": coming,
        "winding_up": pauses.winding_up(group).aggregate(count=Count("pk"), at=Min("class_pause__at")),
        "overrun": format_duration(OVERRUN),
        "report": report,
        "why_not": {user.pk: each.text for each in report.refusals for user in each.students} if report else {},
        "bookable": bookable_by(request.user).filter(group=group),
        "seconds": 2 if report and report.counts[Result.PENDING] else 5,
    }
    return render(request, "lessons/lesson.html", context)


@signed_in
@require_POST
def lower_hand(request: SignedInRequest, pk: str) -> HttpResponse:
    """Under htmx the page stays, and with it a half-typed message."""
    group, student = _led_group(request, pk), request.POST.get("student", "")[:ID_LENGTH].replace("\0", "")
    talking.lower_hand(group, student, actor=request.user)
    return HttpResponse() if request.htmx else redirect("manage_lesson", group.pk)


@signed_in
@require_POST
def put_off_pause(request: SignedInRequest, pk: str) -> HttpResponse:
    group = _led_group(request, pk)
    with refusal_as_message(request):
        done = pauses.put_off(group, actor=request.user)
        if done.sessions:
            messages.success(request, f"Put off the pause of {counted(done.sessions, 'session')}.")
        _say_who_was_left(request, "Not put off", done.left)
    return redirect("manage_lesson", group.pk)


def _led_group(request: SignedInRequest, pk: str) -> Group:
    group = get_visible_or_404(request, Group.objects.visible_to(request.user).select_related("organization"), pk)
    request.user.check_administers(group)
    return group


def _act(request: SignedInRequest, group: Group, form: ActionForm) -> HttpResponse:
    answers, actor = form.cleaned_data, request.user
    verb, whom = answers["action"].split()
    students = ticked(request, "student") if whom == "ticked" else None
    if verb == "start":
        if (template := form.templates.get(answers["template"])) is None:
            raise forms.ValidationError("Choose the template to start their sessions from.")
        create_once(request, lambda: starts.start(group, template, students, actor=actor).pk)
    elif verb == "message":
        count = create_once(request, lambda: str(talking.send(group, answers["text"], students, actor=actor)))
        messages.success(request, f"Sent to {counted(count, 'student')}.")
    elif "confirmed" not in request.POST and (
        count_of := pauses.pausable(group, audience.chosen(group, students)).count()
    ):
        context = {"scope": group, "count": count_of, "action": answers["action"], "students": students or []}
        return render(request, "lessons/pause.html", context)
    else:
        _say_what_paused(request, pauses.pause(group, students, actor=actor))
    return redirect("manage_lesson", group.pk)


def _say_what_paused(request: SignedInRequest, paused: pauses.Paused) -> None:
    if paused.sessions:
        messages.success(request, f"Paused {counted(paused.sessions, 'session')}.")
    _say_who_was_left(request, "Not paused", paused.left)


def _say_who_was_left(request: SignedInRequest, heading: str, reasons: list[audience.Reason]) -> None:
    for reason in reasons:
        names = listed([user.name or user.email for user in reason.students], 5)
        messages.info(request, f"{heading}, {counted(len(reason.students), 'student')} ({names}): {reason.text}")
