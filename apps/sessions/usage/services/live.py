"""The live panel's samples: taking them in, and reading them. No row is written, so there is nothing to audit.

Each run has a ring of cache keys, one for each second of the window, so that a write never has to read.
"""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import StrEnum

from django.core.cache import cache
from django.utils import timezone
from redis import RedisError

from apps.core.tasks import single_flight
from apps.fleet import runtimes
from apps.fleet.models import Cluster
from apps.runtimes.live import WINDOW_SECONDS, Counters, Sample, sample_between
from apps.runtimes.local.runtime import LocalRuntime
from apps.runtimes.protocol import RuntimeFailure
from apps.sessions.models import Run, Session
from apps.sessions.states import ParkingStep, RunPhase

_LEAST_LOCAL_SECONDS = 0.5  # Between two readings, however many people are looking.
_FIRST_LOCAL_SECONDS = 0.25  # A first look waits this long, to have two readings.

WINDOW = timedelta(seconds=WINDOW_SECONDS)
STALE_AFTER = timedelta(seconds=5)
_KEPT_SECONDS = 3600  # How long the panel says that it is stale, before it goes.


@dataclass(frozen=True)
class RunOnNode:
    id: str
    pod_uid: str
    card_uuids: list[str] = field(default_factory=list)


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


def take_from_agent(cluster: Cluster, *, node: str, sent_at: datetime, samples: Sequence[Sample]) -> list[RunOnNode]:
    """Keep the samples of the runs on this node, and return those runs. Any other sample is dropped."""
    runs: dict[str, RunOnNode] = {}
    on_node = Run.objects.unsettled().filter(node__cluster=cluster, node__name=node).exclude(pod_uid="")
    rows = on_node.order_by("pk", "devices__index").values_list("pk", "pod_uid", "parking", "devices__uuid")
    for run_id, pod_uid, parking, card_uuid in rows:
        run = runs.setdefault(run_id, RunOnNode(run_id, pod_uid))
        if card_uuid and parking != ParkingStep.PARKED:  # Or it would be shown what others do on them.
            run.card_uuids.append(card_uuid)
    with suppress(RedisError):
        _put((sample for sample in samples if sample.run_id in runs), clock_offset=timezone.now() - sent_at)
    return list(runs.values())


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
        _sample_local_run(run, cluster)
    try:
        samples = _recent(run.pk)
    except RedisError:
        return Feed(FeedState.UNAVAILABLE)
    if not samples:
        return Feed(FeedState.NONE)
    age = timezone.now() - samples[-1].at
    return Feed(FeedState.STALE if age > STALE_AFTER else FeedState.LIVE, samples, age)


def peak_gpu_percent(run_id: str, *, since: datetime) -> float:
    """The most that the agent has seen it use of any card, within the window. Without samples it is 0."""
    with suppress(RedisError):
        samples = (sample for sample in _recent(run_id) if sample.at >= since)
        return max((card.percent or 0 for sample in samples for card in sample.cards), default=0)
    return 0


def _sample_local_run(run: Run, cluster: Cluster) -> None:
    """This machine has no agent. A run here is measured when someone looks, and costs nothing otherwise."""
    runtime = runtimes.runtime_for(cluster)
    if isinstance(runtime, LocalRuntime):
        with single_flight("live", run.pk) as is_first, suppress(RedisError, RuntimeFailure):
            if is_first:
                _sample(run, runtime)


def _sample(run: Run, runtime: LocalRuntime) -> None:
    key = f"live:{run.pk}:counters"
    before: Counters | None = cache.get(key)
    if before is None:
        before = runtime.counters(run.ref)
        time.sleep(_FIRST_LOCAL_SECONDS)
    elif time.monotonic() - before.clock_seconds < _LEAST_LOCAL_SECONDS:
        return
    after, at = runtime.counters(run.ref), timezone.now()
    cache.set(key, after, STALE_AFTER.total_seconds())
    card_uuids = tuple(run.devices.order_by("index").values_list("uuid", flat=True)) if run.has_cards else ()
    cards = runtime.card_samples(run.ref, card_uuids)
    _put([sample_between(before, after, run_id=run.pk, at=at, cards=cards)])


def _put(samples: Iterable[Sample], *, clock_offset: timedelta = timedelta()) -> None:
    """`clock_offset` turns the sender's times into ours. Raises `RedisError`."""
    now, entries = timezone.now(), {}
    for sample in samples:
        if timedelta() <= now - sample.at - clock_offset < WINDOW:
            # By the sender's clock, on which samples are evenly spaced however long each request took.
            key = _key(sample.run_id, int(sample.at.timestamp()) % WINDOW_SECONDS)
            entries[key] = replace(sample, at=sample.at + clock_offset)
    if entries:
        cache.set_many(entries, _KEPT_SECONDS)


def _recent(run_id: str) -> tuple[Sample, ...]:
    """Oldest first, over the window that ends with the newest. Raises `RedisError`."""
    found = cache.get_many([_key(run_id, slot) for slot in range(WINDOW_SECONDS)])
    samples = sorted(found.values(), key=lambda sample: sample.at)
    return tuple(sample for sample in samples if samples[-1].at - sample.at < WINDOW)


def _key(run_id: str, slot: int) -> str:
    return f"live:{run_id}:{slot}"
