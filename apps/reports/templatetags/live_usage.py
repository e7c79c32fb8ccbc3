from django import template

from apps.sessions.models import Session
from apps.sessions.usage.live.feed import Feed, FeedState, can_have_feed, feed_of
from apps.sessions.usage.live.tiles import tiles_of

register = template.Library()


@register.inclusion_tag("reports/parts/live.html")
def live_panel(session: Session, *, measure: bool = False) -> dict[str, object]:
    feed, run = feed_of(session, measure=measure), session.live_run
    is_local = can_have_feed(session) and session.cluster is not None and session.cluster.is_local
    if is_local and not measure and feed.state is FeedState.STALE:
        feed = Feed(FeedState.NONE)  # Only because nobody has been looking.
    return {
        "session": session,
        "feed": feed,
        "is_shown": is_local or feed.state is not FeedState.NONE,
        "is_local": is_local,
        "tiles": tiles_of(run, feed.samples) if run and feed.samples else [],
    }
