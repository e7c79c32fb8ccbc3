from datetime import timedelta

from django.db.models import F, Q
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe

from apps.accounts.models import Group, GroupQuerySet, User
from apps.core.views.guards import SignedInRequest, signed_in
from apps.core.views.paging import paginate
from apps.credits.services import wallet_of
from apps.sessions.capacity import Fleet
from apps.sessions.idle.models import Watch
from apps.sessions.idle.outlook import outlook_of
from apps.sessions.lessons.models import Lesson
from apps.sessions.models import Run, Session, SessionQuerySet, SessionShare
from apps.sessions.offers import offers_for
from apps.sessions.session_templates.models import SessionTemplate
from apps.sessions.states import RESTING_STATES, State


@signed_in
@require_safe
def home(request: SignedInRequest) -> HttpResponse:
    user, fleet = request.user, Fleet.load()
    tabs = _tabs(user)
    if (tab := request.GET.get("show", "")) not in tabs:
        tab = "current"
    runs = (
        Run.objects.unsettled()
        .filter(session__owner=user, session__is_throwaway=False)
        .select_related("session", "node")
    )
    warned = Watch.objects.warning(user).select_related("run__session__owner", "run__session__group")
    context = {
        "tab": tab,
        "tabs": list(tabs),
        "sessions": (listing := paginate(request, tabs[tab])),
        "offers": offers_for(user, listing.page, fleet),
        "shared": paginate(request, SessionShare.objects.held_by(user).with_related(), "shared"),
        "stopping_soon": [run for run in runs.defer("log_tail").order_by("planned_stop_at") if run.upcoming_stop],
        "idle_warnings": [outlook_of(watch.run.session) for watch in warned],
        "templates": paginate(request, SessionTemplate.objects.offered_to(user).with_related(), "templates", size=5),
        "ending_terms": _ending_terms(user),
        "lessons": list(Lesson.objects.next_for(user)),
        "wallet": wallet_of(user),
        "capacity": fleet.availability_for(user),
        "device_capacity": fleet.device_availability_for(user),
    }
    return render(request, "sessions/home.html", context)


def _ending_terms(user: User) -> GroupQuerySet:
    """Those in which they have files to take, from a month before the end."""
    now = timezone.now()
    ended_with_it = Q(purge_due_at__gt=now, group__archived_at__lte=F("state_changed_at"))  # Others go sooner.
    kept = user.sessions.filter(~Q(state=State.TERMINATED) | ended_with_it)
    has_files = Q(pk__in=kept.values("group")) | Q(pk__in=user.volumes.live().without_caches().values("group"))
    ending = Group.objects.filter(has_files, term_ends_at__lte=now + timedelta(days=30))
    return ending.select_related("organization")


def _tabs(user: User) -> dict[str, SessionQuerySet]:
    visible = Session.objects.listed_for(user).with_runs()
    # Resting ones go last, so that a session that costs money is not buried on a later page.
    current = visible.exclude(state=State.TERMINATED).alias(rests=Q(state__in=RESTING_STATES)).order_by("rests", "-pk")
    tabs = {"current": current.filter(owner=user), "terminated": visible.filter(owner=user, state=State.TERMINATED)}
    if user.is_admin:
        tabs["administered"] = current.exclude(owner=user)
    return tabs
