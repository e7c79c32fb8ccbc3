"""Whether a session has live figures, and what they are."""

from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum

from redis import RedisError

from apps.runtimes.live import Sample
from apps.sessions.models import Session
from apps.sessions.states import RunPhase
from apps.sessions.usage.live import store
from apps.sessions.usage.services.live import sample_local_run


class FeedState(StrEnum):
    LIVE = "live"
    STALE = "stale"
    NONE = "none"  # It is not running, or nothing samples it.
    UNAVAILABLE = "unavailable"  # The cache is away.


@dataclass(frozen=True)
class Feed:
    state: FeedState
    samples: tuple[Sample, ...] = ()
    age: timedelta | None = None


def can_have_feed(session: Session) -> bool:
    run, cluster = session.live_run, session.cluster
    is_running = run is not None and run.phase in (RunPhase.RUNNING, RunPhase.STOPPING)
    return is_running and cluster is not None and (cluster.is_local or bool(cluster.agent_token_digest))


def feed_of(session: Session, *, measure: bool) -> Feed:
    """With `measure`, a run on the local runtime is sampled first, which can take a moment."""
    run, cluster = session.live_run, session.cluster
    if not (run and cluster and can_have_feed(session)):
        return Feed(FeedState.NONE)
    if measure and cluster.is_local:
        sample_local_run(run, cluster)
    try:
        recent = store.recent(run.pk)
    except RedisError:
        return Feed(FeedState.UNAVAILABLE)
    if not recent.samples:
        return Feed(FeedState.NONE)
    return Feed(FeedState.STALE if recent.is_stale else FeedState.LIVE, recent.samples, recent.age)
