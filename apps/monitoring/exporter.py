"""gShare's own series. They are read from the database at each scrape, so every replica gives the same."""

import os
import socket
from collections import Counter
from collections.abc import Iterator
from copy import copy
from typing import Any

from django.conf import settings
from django.db.models import Count, F, Sum
from django.db.models.functions import Greatest
from django.utils import timezone
from prometheus_client import REGISTRY, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, SummaryMetricFamily
from prometheus_client.registry import Collector

from apps.core.amounts import MICROS_PER_CREDIT
from apps.credits.models import Wallet
from apps.fleet.models import Cluster, Device, Node
from apps.health.exporter import HealthCollector
from apps.metrics.families import CLUSTER_LABEL, gauge
from apps.monitoring.models import LedgerCheck, TaskRecord
from apps.scheduling.snapshot import WHOLE_CARD
from apps.sessions.models import Allocation, Run, Session
from apps.sessions.states import RunPhase, State
from apps.sessions.usage.history import MIB

_RUN_LABELS = [CLUSTER_LABEL, "node", "namespace", "pod", "session"]

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class GshareCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        for families in (_sessions, _queue, _running, _clusters, _cards, _credits, _ledger, _tasks):
            yield from families()


def _sessions() -> Iterator[Metric]:
    counts = dict(Session.objects.order_by().values_list("state").annotate(Count("pk")))
    yield gauge(
        "sessions",
        "Sessions in each state.",
        (({"state": s}, counts.get(s, 0)) for s in State.values),
        labels=["state"],
    )


def _queue() -> Iterator[Metric]:
    queued = Session.objects.filter(state=State.QUEUED).order_by()
    rows = queued.annotate(milli=F("gpu_count") * Greatest("gpu_memory_milli", "gpu_cores_milli")).values_list(
        "state_changed_at", "namespace", "group__namespace", "milli"
    )
    now, waits, wanted = timezone.now(), [], Counter[str]()
    for queued_at, namespace, group_namespace, milli in rows:
        waits.append((now - queued_at).total_seconds())
        wanted[namespace or group_namespace] += milli  # Until its first run it has no namespace of its own.
    yield _figure("queue_depth", "Sessions in the queue.", len(waits))
    yield _figure("queue_longest_wait_seconds", "The longest wait so far in the queue.", max(waits, default=0))
    yield _figure("queue_mean_wait_seconds", "The mean wait so far in the queue.", sum(waits) / max(len(waits), 1))
    yield gauge(
        "queue_gpus",
        "Cards that queued sessions ask for. A quarter card is 0.25.",
        (({"namespace": namespace}, milli / WHOLE_CARD) for namespace, milli in wanted.items()),
        labels=["namespace"],
    )


def _running() -> Iterator[Metric]:
    runs = Run.objects.filter(phase=RunPhase.RUNNING).order_by().defer("log_tail").in_bulk()
    nodes = Node.objects.order_by().values_list("pk", "cluster__name", "name")
    places = {pk: {CLUSTER_LABEL: cluster, "node": name} for pk, cluster, name in nodes}
    labels = {
        pk: {**places[run.node_id], "namespace": run.namespace, "pod": run.ref.pod.name, "session": run.session_id}
        for pk, run in runs.items()
    }
    held = Allocation.objects.filter(run__phase=RunPhase.RUNNING)
    cards = [
        ({**labels[run_id], "UUID": uuid}, runs[run_id], memory_mib * MIB)
        for run_id, uuid, memory_mib in held.values_list("run", "device__uuid", "device__memory_mib")
        if run_id in runs  # It may have become ready between these queries.
    ]
    shares = [(card, run, card_bytes) for card, run, card_bytes in cards if run.has_cards]
    yield gauge(
        "session_gpu_parked",
        "1 for each card that a parked session has given up. HAMi and Kubernetes go on counting it as the pod's.",
        ((card, 1) for card, run, _ in cards if not run.has_cards),
        labels=[*_RUN_LABELS, "UUID"],
    )
    yield gauge(
        "session_gpu_share",
        "The part of a card that a running session pays for: the larger of its shares of memory and of cores.",
        ((card, max(run.gpu_memory_milli, run.gpu_cores_milli) / WHOLE_CARD) for card, run, _ in shares),
        labels=[*_RUN_LABELS, "UUID"],
    )
    yield gauge(
        "session_gpu_cores_share",
        "The part of a card's cores that a running session has reserved.",
        ((card, run.gpu_cores_milli / WHOLE_CARD) for card, run, _ in shares),
        labels=[*_RUN_LABELS, "UUID"],
    )
    yield gauge(
        "session_gpu_reserved_bytes",
        "The memory of a card that a running session has reserved.",
        ((card, card_bytes * run.gpu_memory_milli // WHOLE_CARD) for card, run, card_bytes in shares),
        labels=[*_RUN_LABELS, "UUID"],
    )
    yield gauge(
        "session_hourly_credits",
        "What a running or parked session costs for each hour.",
        ((labels[pk], run.current_price.hourly_micros / MICROS_PER_CREDIT) for pk, run in runs.items()),
        labels=_RUN_LABELS,
    )


def _clusters() -> Iterator[Metric]:
    clusters = [({CLUSTER_LABEL: cluster.name}, cluster) for cluster in Cluster.objects.registered()]
    yield gauge(
        "cluster_connected",
        "1 if the cluster answers and has reported lately.",
        ((labels, cluster.is_connected) for labels, cluster in clusters),
        labels=[CLUSTER_LABEL],
    )
    yield gauge(
        "cluster_last_report_timestamp_seconds",
        "When the cluster last reported.",
        ((labels, cluster.reported_at.timestamp()) for labels, cluster in clusters if cluster.reported_at),
        labels=[CLUSTER_LABEL],
    )


def _cards() -> Iterator[Metric]:
    cards = Device.objects.filter(present=True, node__present=True, node__cluster__retired_at=None).order_by()
    rows = cards.values_list("node__cluster__name", "offering__gpu_model").annotate(
        count=Count("pk"), reserved=Sum(Greatest("reserved_memory_milli", "reserved_cores_milli"))
    )
    kinds = [({CLUSTER_LABEL: cluster, "gpu_model": model}, count, milli) for cluster, model, count, milli in rows]
    yield gauge(
        "gpus",
        "Cards in the fleet.",
        ((labels, count) for labels, count, _ in kinds),
        labels=[CLUSTER_LABEL, "gpu_model"],
    )
    yield gauge(
        "gpus_reserved",
        "Cards that sessions hold, also while they start and stop. A quarter card is 0.25.",
        ((labels, milli / WHOLE_CARD) for labels, _, milli in kinds),
        labels=[CLUSTER_LABEL, "gpu_model"],
    )


def _credits() -> Iterator[Metric]:
    wallets = Wallet.objects.aggregate(balance=Sum("balance_micros", default=0), held=Sum("held_micros", default=0))
    yield _figure("credits_balance", "Credits in people's wallets.", wallets["balance"] / MICROS_PER_CREDIT)
    yield _figure("credits_held", "Credits set aside for runs.", wallets["held"] / MICROS_PER_CREDIT)
    charged = CounterMetricFamily("gshare_credits_charged", "Credits charged for runs.", labels=["namespace"])
    for namespace, micros in Run.objects.order_by().values_list("namespace").annotate(Sum("charged_micros")):
        charged.add_metric([namespace], micros / MICROS_PER_CREDIT)
    yield charged


def _ledger() -> Iterator[Metric]:
    latest = LedgerCheck.objects.exclude(checked_at=None).first()
    yield gauge(
        "ledger_breaches",
        "The breaches that the latest hourly check of the books found. It is absent before the first check.",
        [({}, latest.breaches)] if latest else [],
    )
    yield _figure(
        "ledger_check_timestamp_seconds",
        "When the books were last checked, or 0 if never.",
        latest.checked_at.timestamp() if latest and latest.checked_at else 0,
    )


def _tasks() -> Iterator[Metric]:
    records = list(TaskRecord.objects.all())
    durations = SummaryMetricFamily("gshare_task_duration_seconds", "Runs of a task, and their time.", labels=["task"])
    failures = CounterMetricFamily("gshare_task_failures", "Runs of a task that failed.", labels=["task"])
    for record in records:
        durations.add_metric([record.name], record.runs, record.total_seconds)
        failures.add_metric([record.name], record.failures)
    yield from (durations, failures)
    yield gauge(
        "task_last_duration_seconds",
        "How long a task's latest run took.",
        (({"task": record.name}, record.last_seconds) for record in records),
        labels=["task"],
    )
    yield gauge(
        "task_last_success_timestamp_seconds",
        "When a task last succeeded, or 0 if it has only ever failed.",
        (({"task": record.name}, record.succeeded_at.timestamp() if record.succeeded_at else 0) for record in records),
        labels=["task"],
    )
    sweeps: dict[str, Any] = settings.CELERY_BEAT_SCHEDULE
    yield gauge(
        "task_period_seconds",
        "How often a sweep is meant to run.",
        (({"task": sweep["task"]}, sweep["schedule"]) for sweep in sweeps.values()),
        labels=["task"],
    )


def _figure(name: str, description: str, value: float) -> Metric:
    return gauge(name, description, [({}, value)])


class ProcessCollector(Collector):
    """What django-prometheus and the client count in this process's memory, under a label that names the process.

    Without it, processes behind one address would take turns in one series, and each turn would look like a reset.
    """

    def collect(self) -> Iterator[Metric]:
        process = {"process": f"{socket.gethostname()}:{os.getpid()}"}
        for family in map(copy, REGISTRY.collect()):  # Some collectors hand out the same family each time.
            family.samples = [sample._replace(labels=sample.labels | process) for sample in family.samples]
            yield family


INSTALLATION_COLLECTORS = (GshareCollector(), HealthCollector())


def page() -> bytes:
    """What `/metrics` answers: the installation's series, and those of this process."""
    return b"".join(generate_latest(each) for each in (*INSTALLATION_COLLECTORS, ProcessCollector()))
