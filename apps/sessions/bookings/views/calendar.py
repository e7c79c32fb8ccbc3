"""A week of one GPU model, hour by hour, and the page for the feed."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from urllib.parse import urlencode

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_safe

from apps.accounts import workplaces
from apps.core.views.guards import SignedInRequest, require_safe_or_post, signed_in
from apps.core.views.paging import paginate
from apps.core.views.refusals import refusal_as_message
from apps.core.views.submissions import issue_once
from apps.scheduling.slots import Stretch
from apps.scheduling.snapshot import WHOLE_CARD
from apps.sessions.bookings import availability, times
from apps.sessions.bookings.models import Booking, CalendarFeed
from apps.sessions.bookings.orders import books_as_lead
from apps.sessions.bookings.services import feeds
from apps.sessions.bookings.terms import Terms
from apps.sessions.capacity import Fleet

BOOKINGS_IN_A_CELL = 3
_FURTHEST = timedelta(days=3660)


@dataclass(frozen=True)
class Cell:
    """One hour on the clock. It is two hours long when clocks go back, and missing when they go forward."""

    label: str
    tone: str  # past, none, some or all.
    free_milli: int
    url: str
    bookings: list[tuple[Booking, bool, str]]  # With whether it begins here, and at what time if not on the hour.
    more: int


@signed_in
@require_safe
def calendar(request: SignedInRequest) -> HttpResponse:
    user, fleet, now = request.user, Fleet.load(), timezone.now()
    groups = {workplaces.key_of(group): group for group in workplaces.choices_of(user)}
    group = groups.get(request.GET.get("group", "")) or availability.usual_group(user)
    models = {each.offering.pk: each for each in fleet.availability_for(user)}
    model = models.get(request.GET.get("offering", "")) or next(iter(models.values()), None)
    zone, terms, visible = group.zone, Terms.of(user, group), Booking.objects.visible_to(user).with_related()
    today = now.astimezone(zone).date()
    day = _asked_day(request, today)
    days = [day + timedelta(days=offset - day.weekday()) for offset in range(7)]
    chosen = {"group": workplaces.key_of(group), "offering": model.offering.pk if model else ""}

    def url(**changes: object) -> str:
        return f"{reverse('bookings')}?{urlencode(chosen | {'week': days[0]} | changes)}"

    context = {
        "group": group,
        "groups": [(workplaces.label_of(each), url(group=key), key == chosen["group"]) for key, each in groups.items()],
        "models": [(each.offering, url(offering=pk), each is model) for pk, each in models.items()],
        "model": model,
        "chosen": chosen,
        "may_book": bool(groups),
        "terms": terms,
        "has_shorter_notice": terms.parking_notice < terms.notice and books_as_lead(user, group),
        "zone": zone,
        "days": days,
        "today": today,
        "days_gone": today.weekday() if today in days else 0,
        "urls": {
            "previous": url(week=days[0] - timedelta(weeks=1)),
            "next": url(week=days[0] + timedelta(weeks=1)),
            "today": url(week=today),
        },
        "new_url": f"{reverse('new_booking')}?{urlencode(chosen)}",
        "upcoming": paginate(request, visible.upcoming().order_by("starts_at", "pk")),
        "past": paginate(request, visible.exclude(ended_at=None).order_by("-ended_at", "pk"), "past"),
    }
    if model:
        week, free = times.week_of(times.midnight(day, zone), zone), []
        with refusal_as_message(request):
            free = availability.stretches(user, group, model.offering, *week, fleet)
        shown = list(visible.filter(offering=model.offering).during(*week).order_by("starts_at", "pk"))
        grid = _Grid(zone, free, shown, model.cards, now + terms.ahead if groups else now, chosen)
        context["hours"] = [(time(hour), [grid.cell(each, hour) for each in days]) for hour in range(24)]
    return render(request, "bookings/calendar.html", context)


def _asked_day(request: SignedInRequest, today: date) -> date:
    try:
        day = forms.DateField().clean(request.GET.get("week"))
    except forms.ValidationError:
        return today
    return day if isinstance(day, date) and abs(day - today) <= _FURTHEST else today


@dataclass(frozen=True)
class _Grid:
    zone: tzinfo
    free: list[Stretch]
    bookings: list[Booking]
    cards: int
    latest_start: datetime
    chosen: dict[str, str]

    def cell(self, day: date, hour: int) -> Cell | None:
        clock = datetime.combine(day, time(hour), self.zone)
        start, end = clock.astimezone(UTC), (clock + timedelta(hours=1)).astimezone(UTC)
        if start >= end:
            return None
        free = min(
            (each.free_milli for each in self.free if each.starts_at < end and start < each.ends_at), default=None
        )
        during = [each for each in self.bookings if max(each.starts_at, start) < min(each.kept_until, end)]
        shown = [
            (each, each.starts_at >= start or hour == 0, self._late_start(each, start))
            for each in during[:BOOKINGS_IN_A_CELL]
        ]
        label, more = f"{clock:%A} {clock.day} {clock:%B, %H:%M}", len(during) - len(shown)
        if free is None or start > self.latest_start:
            return Cell(label, "past", 0, "", shown, more)
        tone = "none" if not free else "all" if free >= self.cards * WHOLE_CARD else "some"
        begins = max(start, timezone.now()).astimezone(self.zone)
        url = f"{reverse('new_booking')}?{urlencode(self.chosen | {'starts_at': f'{begins:%Y-%m-%dT%H:%M}'})}"
        return Cell(label, tone, free, url if free else "", shown, more)

    def _late_start(self, booking: Booking, start: datetime) -> str:
        return f"{booking.starts_at.astimezone(self.zone):%H:%M}" if booking.starts_at > start else ""


@signed_in
@require_safe_or_post
def feed(request: SignedInRequest) -> HttpResponse:
    url = None
    if request.method == "POST" and "off" in request.POST:
        feeds.withdraw(request.user, actor=request.user)
        messages.success(request, "Your feed is off.")
        return redirect("booking_feed_settings")
    if request.method == "POST":
        with refusal_as_message(request):
            url = issue_once(request, lambda: feeds.renew(request.user))
    current = CalendarFeed.objects.filter(user=request.user).first()
    return render(request, "bookings/feed.html", {"url": url, "feed": current if current and current.works else None})
