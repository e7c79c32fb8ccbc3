"""Giving a relay to each run from before the gateway, so that it can be opened without losing its kernels."""

from django.db.models import QuerySet

from apps.core.tasks import nudge
from apps.fleet import runtimes
from apps.sessions.models import Run
from apps.sessions.states import RunPhase


def lacking() -> QuerySet[Run]:
    return Run.objects.filter(phase=RunPhase.RUNNING, relay_address="")


def nudge_lacking() -> None:
    for run_id in lacking().filter(node__cluster__last_error="").values_list("pk", flat=True):
        nudge("add_relay", run_id)


def add(run_id: str) -> None:
    if run := lacking().filter(pk=run_id).select_related("node__cluster", "session").first():
        address = runtimes.runtime_for(run.node.cluster).add_relay(run.ref, run.relay_lock)
        lacking().filter(pk=run_id).update(relay_address=address)
