from urllib.parse import urlencode

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_safe

from apps.audit.access import get_visible_or_404
from apps.core.amounts import format_milli
from apps.core.views.guards import SignedInRequest, signed_in
from apps.scheduling.snapshot import WHOLE_CARD
from apps.sessions.models import Session
from apps.sessions.usage.advice import Advice, advice_for
from apps.sessions.usage.charts import charts_of
from apps.sessions.usage.history import usage_of
from apps.sessions.usage.live.feed import Feed, FeedState, can_have_feed, feed_of
from apps.sessions.usage.live.tiles import tiles_of


@signed_in
@require_safe
def session_usage(request: SignedInRequest, pk: str) -> HttpResponse:
    """The charts of a session's page, which fetches them less often than the rest of itself."""
    session = get_visible_or_404(request, Session.objects.visible_to(request.user).with_runs(), pk)
    return render(request, "sessions/usage/page.html", {"session": session, **charts_context(session)})


@signed_in
@require_safe
def session_live(request: SignedInRequest, pk: str) -> HttpResponse:
    """The live panel and nothing around it, since a session's page fetches it every second."""
    session = get_visible_or_404(request, Session.objects.visible_to(request.user).with_runs(), pk)
    return render(request, "sessions/usage/live.html", {"session": session, **live_context(session, measure=True)})


def charts_context(session: Session) -> dict[str, object]:
    usage = usage_of(session)
    charts, advice = charts_of(usage), advice_for(session, usage)
    return {
        "charts": charts if any(each.summary for each in charts) else [],
        "advice": advice,
        "advice_url": advice and _resize_url(advice),
    }


def live_context(session: Session, *, measure: bool = False) -> dict[str, object]:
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
