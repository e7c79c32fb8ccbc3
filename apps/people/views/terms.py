"""Ending a group's term, the archived group's page, and the page from which people take their files."""

from datetime import date
from functools import partial
from itertools import groupby

from django import forms
from django.contrib import messages
from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from apps.accounts.models import Group, Role
from apps.audit.access import get_visible_or_404
from apps.core.amounts import format_rough_credits
from apps.core.plans import obstacle
from apps.core.views.guards import SignedInRequest, posted, require_safe_or_post, signed_in
from apps.core.views.refusals import refusal_as_form_error, refusal_as_message
from apps.people import term_end
from apps.people.services import next_term, terms
from apps.people.views.forms import GroupForm
from apps.sessions.models import Session
from apps.sessions.states import State
from apps.storage.models import Volume

_RECOUNTS = {"hx-select": "#outlook", "hx-target": "#outlook", "hx-swap": "outerHTML", "hx-sync": "this:replace"}


class TermEndForm(forms.Form):
    last_day = forms.DateField(widget=forms.DateInput({"type": "date"}, "%Y-%m-%d"))


@signed_in
@require_safe_or_post
def term(request: SignedInRequest, pk: str) -> HttpResponse:
    group = _group(request, pk)
    if group.archived_at:
        if request.method == "POST":
            messages.error(request, f"The term of {group} has ended already.")
        return _archive_page(request, group, GroupForm())
    day = _chosen_day(request, group)
    form = TermEndForm(posted(request), initial={"last_day": day})
    form.fields["last_day"].widget.attrs |= {"hx-get": request.path, **_RECOUNTS}
    form.fields["last_day"].help_text = f"The term ends with this day, in {group.zone}. It can be tomorrow or later."
    if form.is_valid():
        with refusal_as_form_error(form):
            terms.end_on(group, form.cleaned_data["last_day"], actor=request.user)
            messages.success(request, "The end of the term is set, and everyone has been told.")
            return redirect("manage_term", pk)
    plan = term_end.TermEndPlan(group, term_end.end_of(day, group))
    return render(request, "people/term/end.html", {"scope": group, "form": form, "plan": plan})


@signed_in
@require_POST
def call_off(request: SignedInRequest, pk: str) -> HttpResponse:
    with refusal_as_message(request):
        terms.call_off(_group(request, pk), actor=request.user)
        messages.success(request, "The term goes on.")
    return redirect("manage_term", pk)


@signed_in
@require_POST
def start_next(request: SignedInRequest, pk: str) -> HttpResponse:
    group, form = _group(request, pk), GroupForm(request.POST)
    if reason := obstacle(partial(next_term.check_may_start, group, actor=request.user)):
        messages.error(request, reason)
        return redirect("manage_term", pk)
    if form.is_valid():
        with refusal_as_form_error(form):
            started = next_term.start(group, form.cleaned_data["name"], actor=request.user)
            advice = "Get it credit under Credits, and import its students."
            if started.credit_micros:
                amount = format_rough_credits(started.credit_micros)
                advice = f"It has {amount} credits from last term. Import its students."
            messages.success(request, f"Started “{started.group}”. {advice}")
            for note in started.notes:
                messages.warning(request, note)
            return redirect("manage_people", started.group.pk)
    return _archive_page(request, group, form)


@signed_in
@require_safe
def files(request: SignedInRequest) -> HttpResponse:
    """It needs no membership, since that ends before the files do."""
    user, ending = request.user, Group.objects.exclude(term_ends_at=None)
    is_kept = ~Q(state=State.TERMINATED) | Q(purge_due_at__gt=timezone.now())
    sessions = user.sessions.filter(is_kept, group__in=ending, is_throwaway=False).select_related("group__organization")
    led = user.memberships.filter(role=Role.GROUP_ADMIN).values("group")
    volumes = (
        Volume.objects.live().without_caches().filter(Q(owner=user) | Q(owner=None, group__in=led), group__in=ending)
    )
    rows: list[Session | Volume] = [*sessions, *volumes.select_related("group__organization")]
    rows.sort(key=lambda row: row.group_id or "")
    groups = [(group, list(theirs)) for group, theirs in groupby(rows, key=lambda row: row.group)]
    return render(request, "people/term/files.html", {"groups": groups})


def _group(request: SignedInRequest, pk: str) -> Group:
    group = get_visible_or_404(request, Group.objects.visible_to(request.user).filter(personal_for=None), pk)
    request.user.check_administers(group)
    return group


def _chosen_day(request: SignedInRequest, group: Group) -> date:
    """A day that is half typed or out of range counts as the usual one, which the page then names."""
    form = TermEndForm(request.POST or request.GET)
    day: date | None = form.cleaned_data["last_day"] if form.is_valid() else None
    return day if day and terms.may_be_last_day(day, group) else terms.usual_last_day(group)


def _archive_page(request: SignedInRequest, group: Group, form: GroupForm) -> HttpResponse:
    context = {
        "scope": group,
        "form": form,
        "spent_micros": term_end.spent_micros(group),
        "bill_periods": term_end.bill_periods(group),
        "has_files": bool(group.files_kept_until and group.files_kept_until > timezone.now()),
        "successor": Group.objects.visible_to(request.user).filter(follows__group=group).first(),
        "obstacle": obstacle(partial(next_term.check_may_start, group, actor=request.user)),
    }
    return render(request, "people/term/archive.html", context)
