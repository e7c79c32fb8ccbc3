"""Celery's view of the services. A task carries at most an id, and is safe to run twice."""

import logging
import time
from collections.abc import Callable
from enum import StrEnum
from functools import wraps
from typing import Any

import celery
from celery import states
from django.db import DatabaseError

from apps.audit import sealing
from apps.clusters.services import deregistration, maintenance
from apps.core import idempotency, secret_store
from apps.core.suspension import is_suspended
from apps.core.tasks import Task, note_begun, repeating_flight, single_flight
from apps.fleet.services import clusters, nodes, storage_classes
from apps.health.services import history as health_history
from apps.health.services import sweep as health_sweep
from apps.monitoring.delivery.services import accesses, delivery, resources
from apps.monitoring.services import ledger_checks, task_records
from apps.monitoring.tenants.services import health as backend_health
from apps.monitoring.tenants.services import tokens as metrics_tokens
from apps.notifications import mail, webhook_outbox
from apps.operations.retention import sweep as retention
from apps.people.services import expiry as membership_expiry
from apps.people.services import outbox as invitation_outbox
from apps.reports.services import budgets
from apps.runtimes.protocol import RuntimeFailure
from apps.sessions import redaction
from apps.sessions.idle.services import sweep
from apps.sessions.services import (
    billing,
    cluster_reports,
    gate,
    job_output,
    jobs,
    network_policies,
    queue,
    reconcile,
    time_limits,
)
from apps.sessions.usage.services import history
from apps.sessions.workspaces.services import data_folder, expiry, growth, measuring, workspaces
from apps.storage.services import rent, sharing, upkeep

logger = logging.getLogger(__name__)

# Until a restore is confirmed, only these run. None of them starts, stops, bills or deletes anyone's work.
SAFE_WHILE_SUSPENDED = {
    "poll_clusters",
    Task.POLL_CLUSTER,
    Task.PROBE_CLUSTER,
    "watch_backends",
    Task.CHECK_BACKENDS,
    "nudge_emails",
    Task.SEND_EMAIL,
    "nudge_webhooks",
    Task.SEND_WEBHOOKS,
    "send_invitations",
    Task.SEND_INVITATION,
    "seal_audit_log",
    "watch_ledger",
}


class Outcome(StrEnum):
    """What a task returns if it neither did its work nor raised."""

    SKIPPED = "skipped"
    FAILED = "failed"


class RecordedTask(celery.Task):  # type: ignore[type-arg]  # Generic only in its stub.
    """Keeps each run's duration and outcome for `/metrics`."""

    def before_start(self, task_id: str, args: Any, kwargs: Any) -> None:
        self.request.update(began=time.monotonic())  # Threads share a task, but each has its own request.

    def after_return(self, status: str, retval: Any, *_: Any, **__: Any) -> None:
        if retval is Outcome.SKIPPED:
            return
        has_succeeded = status == states.SUCCESS and retval is not Outcome.FAILED
        try:
            seconds = time.monotonic() - self.request.get("began")
            task_records.record(self.name, seconds=seconds, has_succeeded=has_succeeded)
        except DatabaseError as error:
            logger.warning("Could not record a run of %s: %s", self.name, error)


def _task(name: str) -> Callable[[Callable[..., Outcome | None]], object]:
    def register(function: Callable[..., Outcome | None]) -> object:
        @wraps(function)
        def run(*ids: str) -> Outcome | None:
            if name not in SAFE_WHILE_SUSPENDED and is_suspended():
                return Outcome.SKIPPED
            return function(*ids)

        return celery.shared_task(name=name, base=RecordedTask)(run)

    return register


def _slow_task(task: Task | str, service: Callable[..., object], *, is_urgent: bool = False) -> None:
    """Register a task that can take long: one at a time for each id, and left to a sweep if a machine fails it.

    An urgent one runs again if it was nudged meanwhile. Any other leaves that to its sweep too.
    """

    @_task(str(task))
    def run(*ids: str) -> Outcome | None:
        flight = repeating_flight if is_urgent else single_flight
        with flight(task, *ids) as is_first:
            if not is_first:
                return Outcome.SKIPPED
            try:
                service(*ids)
            except RuntimeFailure as error:
                logger.warning("%s failed for %s: %s", task, " ".join(ids), error)
                return Outcome.FAILED
        return None


def sweep_and_record(cluster_id: str) -> None:
    if usage := sweep.sweep(cluster_id):
        history.record(cluster_id, usage)


_slow_task(Task.POLL_CLUSTER, cluster_reports.poll)
_slow_task(Task.PROBE_CLUSTER, clusters.probe)
_slow_task(Task.CLEAN_UP_CLUSTER, deregistration.clean_up)
_slow_task(Task.KEEP_NETWORK_POLICIES, network_policies.keep)
_slow_task(Task.PUSH_CORDON, nodes.push_cordon)
_slow_task(Task.REMOVE_STRAY, cluster_reports.remove_stray)
_slow_task(Task.CHECK_ROUTE, cluster_reports.check_route)
_slow_task(Task.RECONCILE_RUN, reconcile.reconcile, is_urgent=True)
_slow_task(Task.RENEW_TIME_LIMIT, time_limits.renew)
_slow_task(Task.COLLECT_OUTPUT, job_output.collect)
_slow_task(Task.MEASURE_DISKS, measuring.measure)
_slow_task(Task.EXPAND_WORKSPACE, growth.expand)
_slow_task(Task.LOCATE_WORKSPACE, workspaces.locate)
_slow_task(Task.PURGE_WORKSPACE, workspaces.purge)
_slow_task(Task.DISCOVER_STORAGE, storage_classes.discover)
_slow_task(Task.EXPAND_VOLUME, upkeep.expand)
_slow_task(Task.LOCATE_VOLUME, upkeep.locate)
_slow_task(Task.PURGE_VOLUME, upkeep.purge)
_slow_task(Task.SYNC_METRIC_ACCESS, resources.sync)
_slow_task(Task.SWEEP_CLUSTER, sweep_and_record)
_slow_task(Task.CHECK_BACKENDS, backend_health.check)
_slow_task(Task.CHECK_CLUSTER_HEALTH, health_sweep.sweep)
_slow_task(Task.SEND_EMAIL, mail.send_due)
_slow_task(Task.SEND_WEBHOOKS, webhook_outbox.send_due)
_slow_task(Task.SEND_INVITATION, invitation_outbox.send_invitation)
_slow_task("send_invitations", invitation_outbox.send_due)
_slow_task("end_memberships", membership_expiry.sweep)
_slow_task("seal_audit_log", sealing.seal_new_entries)
_slow_task("apply_retention", retention.sweep)
_slow_task("bill", billing.tick_all)
_slow_task("watch_credits", budgets.watch_credits)


@_task(Task.PLACE_QUEUED.value)
def place_queued() -> None:
    note_begun(Task.PLACE_QUEUED)
    queue.place_queued()


@_task(Task.ADVANCE_JOBS.value)
def advance_jobs(session_id: str) -> None:
    jobs.advance(session_id)


@_task("collect_outputs")
def collect_outputs() -> None:
    job_output.nudge_collections()


@_task("watch_disks")
def watch_disks() -> None:
    measuring.nudge_measurements()
    growth.nudge_unfinished()
    data_folder.watch()


@_task("nudge_emails")
def nudge_emails() -> None:
    mail.nudge_due()


@_task("nudge_webhooks")
def nudge_webhooks() -> None:
    webhook_outbox.nudge_due()


@_task("poll_clusters")
def poll_clusters() -> None:
    cluster_reports.nudge_polls()


@_task("watch_backends")
def watch_backends() -> None:
    backend_health.nudge_checks()


@_task("check_health")
def check_health() -> None:
    health_sweep.nudge_sweeps()


@_task("reap")
def reap() -> None:
    sweep.nudge_sweeps()


@_task("watch_changes")
def watch_changes() -> None:
    cluster_reports.nudge_changing_runs()
    jobs.nudge_stalled()
    billing.tick_overdue()
    maintenance.advance_drains()


@_task("list_metric_access")
def list_metric_access() -> None:
    resources.nudge_syncs()


@_task("deliver_metrics")
def deliver_metrics() -> None:
    delivery.start_due()


@_task("fold_usage")
def fold_usage() -> None:
    history.fold_old_readings()


@_task("watch_ledger")
def watch_ledger() -> None:
    ledger_checks.check_if_due()


@_task("keep_storage")
def keep_storage() -> None:
    storage_classes.nudge_discoveries()
    upkeep.nudge_unfinished()
    rent.charge_due()
    sharing.forget_former_members()
    jobs.fail_those_without_volumes()
    expiry.sweep()


@_task("tidy")
def tidy() -> None:
    webhook_outbox.forget_old()
    workspaces.nudge_purges()
    workspaces.nudge_stranded()
    deregistration.nudge_clean_ups()
    network_policies.nudge_all()
    metrics_tokens.revoke_orphans()
    accesses.forget_retired_clusters()
    sweep.forget_ended_runs()
    health_history.forget_old()
    job_output.forget_old()
    redaction.forget_former_values()
    gate.forget_expired_links()
    idempotency.forget_old_keys()
    secret_store.adopt_files()
