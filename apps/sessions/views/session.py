"""One session's page, its panels and its buttons."""

from collections.abc import Callable
from functools import partial
from urllib.parse import urlencode

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_POST, require_safe
from django_htmx.http import HttpResponseClientRedirect

from apps.audit.access import get_visible_or_404
from apps.core import terminal
from apps.core.amounts import format_milli
from apps.core.errors import Refusal
from apps.core.plans import Plan
from apps.core.views.guards import SignedInRequest, require_safe_or_post, signed_in
from apps.core.views.paging import paginate
from apps.core.views.refusals import refusal_as_message
from apps.scheduling.snapshot import WHOLE_CARD
from apps.sessions import stop_plans, visitors
from apps.sessions.capacity import Fleet
from apps.sessions.idle.outlook import outlook_of
from apps.sessions.idle.services import pauses
from apps.sessions.lessons import desks
from apps.sessions.models import Mount, Session, VolumePath
from apps.sessions.offers import offers_for
from apps.sessions.orders import Size
from apps.sessions.parking.outlook import parking_of
from apps.sessions.parking.services import requests
from apps.sessions.prospects import prospects_of
from apps.sessions.services import breaches, lifecycle, logs
from apps.sessions.states import State
from apps.sessions.usage.advice import Advice, advice_for
from apps.sessions.usage.charts import charts_of
from apps.sessions.usage.history import usage_of
from apps.sessions.usage.services.live import Feed, FeedState, can_have_feed, feed_of
from apps.sessions.usage.tiles import tiles_of
from apps.sessions.views.order_form import hidden_form
from apps.sessions.workspaces import overview
from apps.storage.access import rights


@signed_in
@require_safe
def detail(request: SignedInRequest, pk: str) -> HttpResponse:
    session = _find(request, pk)
    context: dict[str, object] = {
        "session": session,
        "offer": offers_for(request.user, [session])[0],
        "runs": paginate(request, session.runs.select_related("node", "offering"), "runs"),
        "timeline": paginate(request, session.timeline.all(), "timeline"),
        "volumes": _volumes_of(session),
        "outlook": outlook_of(session) if session.state == State.RUNNING else None,
        "breach": breaches.recent(session),
        "full_volumes": [] if session.is_ended else overview.full_volumes_of(session, viewer=request.user),
        **_live_context(session),
    }
    if not request.htmx:  # The charts change only with each sweep, and have a slower timer of their own.
        context |= _charts_context(session)
    if session.state != State.TERMINATED:
        context["disk"] = overview.workspace_of(session)
    if session.owner_id == request.user.pk and (shares := list(session.shares.active().with_related())):
        context |= {"shares": shares, "present": sorted({each.email for each in visitors.present(session)})}
    if session.owner_id == request.user.pk and not (session.job_id or session.is_ended):
        context["held_job"] = session.jobs.held().select_related("sweep").order_by("turn").first()
    if session.owner_id == request.user.pk and not session.is_ended and desks.is_a_class(session.group):
        context |= {"desk": desks.desk_at(session.group_id, session.owner_id), "door": desks.door_of(session)}
    if session.state == State.QUEUED:
        prospects = prospects_of(session, viewer=request.user)
        alternatives = [(other, hidden_form(Size.of(other))) for other in prospects.alternatives]
        context |= {"prospects": prospects, "alternatives": alternatives}
    if session.is_open and session.gpu_count:
        context |= {"parking": (parking := parking_of(session)), "comeback": parking.comeback}
    return render(request, "sessions/detail.html", context)


@signed_in
@require_safe
def log(request: SignedInRequest, pk: str) -> HttpResponse:
    session = _find(request, pk)
    try:
        outcome: dict[str, object] = {"spans": terminal.render(logs.read_log(session, actor=request.user))}
    except logs.ClusterUnavailable as refusal:
        outcome = {"problem": refusal.message}
    return render(request, "sessions/log.html", {"session": session, **outcome})


@signed_in
@require_POST
def resume(request: SignedInRequest, pk: str) -> HttpResponse:
    return _ask(request, _find(request, pk), partial(lifecycle.resume, safe_mode="safe_mode" in request.POST))


@signed_in
@require_POST
def park(request: SignedInRequest, pk: str) -> HttpResponse:
    """It asks for no confirmation, since nothing is lost."""
    return _ask(request, _find(request, pk), requests.park)


@signed_in
@require_safe_or_post
def pause(request: SignedInRequest, pk: str) -> HttpResponse:
    session = _find(request, pk)
    if request.method == "POST":
        return _ask(request, session, lifecycle.pause)
    if not session.can_pause:
        return _turn_back(request, session)
    return _confirm(request, session, "sessions/pause.html", stop_plans.plan_pause(session, request.user))


@signed_in
@require_safe_or_post
def restart(request: SignedInRequest, pk: str) -> HttpResponse:
    session = _find(request, pk)
    lifecycle.require_owner(session, request.user, "restart")  # Before asking, not only after.
    if request.method == "POST":
        return _ask(request, session, partial(lifecycle.restart, safe_mode="safe_mode" in request.POST))
    if session.state != State.RUNNING:
        return _turn_back(request, session)
    try:
        plan = lifecycle.plan_restart(session, Fleet.load())
    except Refusal as refusal:
        return _turn_back(request, session, refusal.message)
    return _confirm(request, session, "sessions/restart.html", plan)


@signed_in
@require_safe_or_post
def terminate(request: SignedInRequest, pk: str) -> HttpResponse:
    session = _find(request, pk)
    if request.method == "POST":
        return _ask(request, session, lifecycle.terminate)
    if session.is_ended:
        return _turn_back(request, session)
    return _confirm(request, session, "sessions/terminate.html", stop_plans.plan_termination(session, request.user))


@signed_in
@require_POST
def keep_running(request: SignedInRequest, pk: str) -> HttpResponse:
    session = get_visible_or_404(request, Session.objects.visible_to(request.user), pk)
    with refusal_as_message(request):
        pauses.keep_running(session, actor=request.user)
    return redirect(session)


@signed_in
@require_POST
def restore(request: SignedInRequest, pk: str) -> HttpResponse:
    session = get_visible_or_404(request, Session.objects.visible_to(request.user), pk)
    with refusal_as_message(request):
        lifecycle.restore(session, actor=request.user)
    return redirect(session)


@signed_in
@require_safe
def charts(request: SignedInRequest, pk: str) -> HttpResponse:
    """The charts of a session's page, which fetches them less often than the rest of itself."""
    session = _find(request, pk)
    return render(request, "sessions/usage/page.html", {"session": session, **_charts_context(session)})


@signed_in
@require_safe
def live(request: SignedInRequest, pk: str) -> HttpResponse:
    """The live panel and nothing around it, since a session's page fetches it every second."""
    session = _find(request, pk)
    return render(request, "sessions/usage/live.html", {"session": session, **_live_context(session, measure=True)})


def _volumes_of(session: Session) -> list[tuple[VolumePath, str]]:
    """The path of each, and what is there."""
    if not session.chosen_volumes:
        return []
    read_only = dict(Mount.objects.live().filter(run__session=session).values_list("volume", "read_only"))
    statuses = {
        pk: "At its next start" if may_write else "Read-only, at its next start"
        for pk, may_write in rights(session.owner, session.group).items()
    }
    statuses |= {
        volume.pk: "Deleted, so it starts without it" for volume in session.chosen_volumes if volume.deleted_at
    }
    statuses |= {pk: "Read-only" if is_read_only else "Read-write" for pk, is_read_only in read_only.items()}
    lost = "No longer shared, so it starts without it"
    return [(path, statuses.get(str(path.volume_id), lost)) for path in session.listed_paths]


def _find(request: SignedInRequest, pk: str) -> Session:
    return get_visible_or_404(request, Session.objects.visible_to(request.user).with_runs(), pk)


def _confirm(request: SignedInRequest, session: Session, template: str, plan: Plan) -> HttpResponse:
    return render(request, template, {"session": session, "plan": plan, "way_back": _way_back(request, session)})


def _turn_back(request: SignedInRequest, session: Session, why: str = "") -> HttpResponse:
    """The link was on a page that has gone stale."""
    messages.info(request, why or f"“{session}” is {session.state} now.")
    url = session.get_absolute_url()
    return HttpResponseClientRedirect(url) if request.htmx else redirect(url)


def _ask(request: SignedInRequest, session: Session, service: Callable[..., None]) -> HttpResponse:
    with refusal_as_message(request):
        service(session, actor=request.user)
    return redirect(_way_back(request, session))


def _way_back(request: SignedInRequest, session: Session) -> str:
    path = request.GET.get("next", "")
    is_ours = path.startswith("/") and url_has_allowed_host_and_scheme(path, allowed_hosts=None)
    return path if is_ours else session.get_absolute_url()


def _charts_context(session: Session) -> dict[str, object]:
    usage = usage_of(session)
    drawn, advice = charts_of(usage), advice_for(session, usage)
    return {
        "charts": drawn if any(each.summary for each in drawn) else [],
        "advice": advice,
        "advice_url": advice and _resize_url(advice),
    }


def _live_context(session: Session, *, measure: bool = False) -> dict[str, object]:
    feed, run = feed_of(session, measure=measure), session.live_run
    is_local = can_have_feed(session) and session.cluster is not None and session.cluster.is_local
    if is_local and not measure and feed.state is FeedState.STALE:
        feed = Feed(FeedState.NONE)  # Only because nobody has been looking.
    return {
        "feed": feed,
        "shows_feed": is_local or feed.state is not FeedState.NONE,
        "tiles": tiles_of(run, feed.samples) if run and feed.samples else [],
    }


def _resize_url(advice: Advice) -> str:
    """Leads to "Change size", with the answers that differ filled in."""
    answers: dict[str, object] = {"preset": advice.size.preset.pk}
    if (gpu := advice.size.gpu) is None:
        answers |= {"gpu": "none"}
    elif gpu.memory_milli == WHOLE_CARD and advice.changes_gpu:
        answers |= {"gpu": "cards", "count": gpu.count}
    elif advice.changes_gpu:
        answers |= {"gpu": "share", "share": format_milli(gpu.memory_milli)}
    return f"{reverse('resize_session', args=[advice.resized.pk])}?{urlencode(answers)}"
