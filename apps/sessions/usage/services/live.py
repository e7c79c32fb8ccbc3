"""Feeding the live panel. No row is written, so there is nothing to audit."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from django.core.cache import cache
from django.utils import timezone
from redis import RedisError

from apps.core.tasks import single_flight
from apps.fleet import runtimes
from apps.fleet.models import Cluster
from apps.runtimes.live import Counters, Sample, sample_between
from apps.runtimes.local.runtime import LocalRuntime
from apps.runtimes.protocol import RuntimeFailure
from apps.sessions.models import Run
from apps.sessions.usage.live import store

_LEAST_LOCAL_SECONDS = 0.5  # Between two readings, however many people are looking.
_FIRST_LOCAL_SECONDS = 0.25  # A first look waits this long, to have two readings.


@dataclass(frozen=True)
class RunOnNode:
    id: str
    pod_uid: str
    card_uuids: list[str] = field(default_factory=list)


def take_from_agent(cluster: Cluster, *, node: str, sent_at: datetime, samples: Sequence[Sample]) -> list[RunOnNode]:
    """Keep the samples of the runs on this node, and return those runs. Any other sample is dropped."""
    runs: dict[str, RunOnNode] = {}
    on_node = Run.objects.unsettled().filter(node__cluster=cluster, node__name=node).exclude(pod_uid="")
    for run_id, pod_uid, card_uuid in on_node.order_by("pk", "devices__index").values_list(
        "pk", "pod_uid", "devices__uuid"
    ):
        run = runs.setdefault(run_id, RunOnNode(run_id, pod_uid))
        if card_uuid:
            run.card_uuids.append(card_uuid)
    with suppress(RedisError):
        store.put((sample for sample in samples if sample.run_id in runs), clock_offset=timezone.now() - sent_at)
    return list(runs.values())


def sample_local_run(run: Run, cluster: Cluster) -> None:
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
    cache.set(key, after, store.STALE_AFTER.total_seconds())
    card_uuids = tuple(run.devices.order_by("index").values_list("uuid", flat=True))
    cards = runtime.card_samples(run.ref, card_uuids)
    store.put([sample_between(before, after, run_id=run.pk, at=at, cards=cards)])
