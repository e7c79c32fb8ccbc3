"""Making one booking, its page, and cancelling it."""

from datetime import datetime, timedelta
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_safe

from apps.accounts import workplaces
from apps.accounts.models import Group
from apps.audit.access import get_visible_or_404
from apps.core.errors import Forbidden, Refusal
from apps.core.views.guards import SignedInRequest, require_safe_or_post, signed_in
from apps.core.views.refusals import refusal_as_message
from apps.core.views.submissions import create_once, digest_of
from apps.sessions.bookings import admission, availability, times
from apps.sessions.bookings.models import Booking
from apps.sessions.bookings.services import bookings
from apps.sessions.bookings.terms import Terms
from apps.sessions.bookings.views.forms import CLOCK_FORMAT, BookingForm, ClockField, LessonForm
from apps.sessions.capacity import Fleet
from apps.sessions.lessons import rules
from apps.sessions.lessons.orders import bookable_by, usual_seats
from apps.sessions.pricing import HOUR

SUGGESTED_LENGTH = timedelta(hours=2)


@signed_in
@require_safe_or_post
def new(request: SignedInRequest) -> HttpResponse:
    """A POST only shows what would be booked, unless it has `book` and the answers that were last shown.

    `nearest` and `skip_taken` take a refusal's advice.
    """
    user, fleet = request.user, Fleet.load()
    answers = _answers(request) if request.method == "POST" else None
    offerings, templates = [each.offering for each in fleet.availability_for(user)], bookable_by(user)
    template = get_visible_or_404(request, templates, pk) if (pk := request.GET.get("template")) else None
    form = (
        LessonForm(answers, user=user, offerings=offerings, template=template)
        if template
        else BookingForm(answers, user=user, offerings=offerings)
    )
    if not form.groups:
        raise Forbidden("Guests cannot book cards. Ask an admin to make you a member.")
    asked = form.groups.get((answers or request.GET).get("group", ""))
    group = template.group if template else asked or availability.usual_group(user)
    form.initial = _suggestions(request, group)
    context: dict[str, Any] = {"form": form, "zone": group.zone, "terms": Terms.of(user, group)}
    if template:
        form.initial |= {"name": template.name, "seats": usual_seats(group)}
        context["template"] = template
    else:
        context["templates"] = templates.select_related("group")
    try:
        if form.is_valid() and request.POST.get("book") in ("", digest_of(form)):
            booking_id = create_once(request, lambda: bookings.book(form.drafts())[0].pk)
            messages.success(request, "It is booked.")
            return redirect("booking", booking_id)
        if form.is_valid():
            admission.admit(drafts := form.drafts(), fleet)
            context |= {"drafts": drafts, "hold_micros": sum(draft.full_hold_micros for draft in drafts)}
            context |= {"checked": digest_of(form), "was_changed": "book" in request.POST}
    except forms.ValidationError as error:
        for field, problems in error.update_error_dict({}).items():
            form.add_error(field if field in form.fields else None, forms.ValidationError(problems))
    except Refusal as refusal:
        context |= {"refusal": refusal.message} | _advice(refusal, form, group)
    return render(request, "bookings/new.html", context)


def _answers(request: SignedInRequest) -> Any:
    answers = request.POST.copy()
    if nearest := answers.get("nearest"):
        answers["starts_at"], _, answers["ends_at"] = str(nearest).partition("/")
    if taken := answers.get("skip_taken"):
        answers["skip"] = ", ".join(filter(None, [str(answers.get("skip", "")), str(taken)]))
    return answers


def _suggestions(request: SignedInRequest, group: Group) -> dict[str, Any]:
    try:
        start = times.in_utc(ClockField().clean(request.GET.get("starts_at")), group.zone, "starts_at")
    except forms.ValidationError:
        start = (timezone.now() + timedelta(days=1)).astimezone(group.zone).replace(hour=9, minute=0)
    clock = {"starts_at": start.astimezone(group.zone), "ends_at": (start + SUGGESTED_LENGTH).astimezone(group.zone)}
    chosen = {"group": workplaces.key_of(group), "offering": request.GET.get("offering")}
    return chosen | {name: moment.strftime(CLOCK_FORMAT) for name, moment in clock.items()}


def _advice(refusal: Refusal, form: BookingForm, group: Group) -> dict[str, str]:
    details: dict[str, Any] = refusal.details
    if not isinstance(refusal, admission.SlotTaken):
        return {}
    if (weeks := form.cleaned_data["weeks"] - len(set(form.cleaned_data["skip"]))) > 1:
        return {"taken": ", ".join(details["taken"])} if len(details["taken"]) < weeks else {}
    if not details["nearest"] or form.cleaned_data["weeks"] > 1:
        return {}
    slot = [datetime.fromisoformat(details["nearest"][name]) for name in times.Slot._fields]
    return {"nearest": "/".join(each.astimezone(group.zone).strftime(CLOCK_FORMAT) for each in slot)}


@signed_in
@require_safe
def detail(request: SignedInRequest, pk: str) -> HttpResponse:
    user, booking = request.user, _find(request, pk)
    weeks = Booking.objects.visible_to(user).filter(series=booking.series).with_related().order_by("starts_at")
    is_served = booking.booked.serves(user.pk, booking.group_id) and user.may_work_in(booking.group)
    context = {
        "booking": booking,
        "weeks": weeks if booking.series else [],
        "free_until": times.format_time(booking.free_cancellation_until, booking.group.zone),
        "is_free_to_cancel": timezone.now() <= booking.free_cancellation_until,
        "may_cancel": booking.is_standing and (user == booking.owner or user.administers(booking.group)),
        "may_start": booking.is_standing and is_served and booking.opens_at <= timezone.now(),
        "is_lead": user.administers(booking.group),
        "lesson_rules": rules.of_lesson(booking.lesson) if booking.lesson_if_any else [],
        "used_hours": booking.used_time / HOUR,
        "unused_hours": booking.unused_time / HOUR,
    }
    return render(request, "bookings/detail.html", context)


@signed_in
@require_safe_or_post
def cancel(request: SignedInRequest, pk: str) -> HttpResponse:
    booking = _find(request, pk)
    bookings.check_may_cancel(booking, request.user)
    if request.method == "POST":
        with refusal_as_message(request):
            bookings.cancel(booking, following="following" in request.POST, actor=request.user)
            messages.success(request, f"Cancelled “{booking}”.")
        return redirect(booking)
    later = Booking.objects.upcoming().filter(series=booking.series, starts_at__gt=booking.starts_at)
    late = booking.cancellation_time(timezone.now()) if request.user == booking.owner else timedelta()
    context = {
        "booking": booking,
        "fee_micros": booking.cost_of(late),
        "later_weeks": later.count() if booking.series else 0,
        "way_back": booking.get_absolute_url(),
    }
    return render(request, "bookings/cancel.html", context)


def _find(request: SignedInRequest, pk: str) -> Booking:
    return get_visible_or_404(request, Booking.objects.visible_to(request.user).with_related().with_holds(), pk)
