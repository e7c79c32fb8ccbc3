"""Making the runtime match one run's row, and the row match what the runtime finds.

No transaction is open while the runtime is asked. What was read before a lookup decides what that
lookup may conclude, so any number of these can run side by side.
"""

import logging
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from apps.catalog.models import App
from apps.catalog.services import registry_credentials
from apps.core.errors import Refusal
from apps.core.secret_store import SecretUnreadable
from apps.core.tasks import nudge
from apps.core.wording import format_duration
from apps.fleet import runtimes
from apps.fleet.models import stale_after
from apps.fleet.services import inventory, liveness
from apps.runtimes.job_folders import JobFolders
from apps.runtimes.protocol import (
    REQUEST_TIMEOUT_SECONDS,
    FilesMissing,
    GpuGrant,
    NoAnswer,
    OfferUnusable,
    Phase,
    Rejected,
    Runtime,
    RuntimeFailure,
    WorkloadSpec,
    WorkloadStatus,
)
from apps.scheduling.snapshot import WHOLE_CARD
from apps.sessions import admission
from apps.sessions.models import Run
from apps.sessions.projects.services import staging
from apps.sessions.services import (
    breaches,
    failed_pulls,
    job_output,
    logs,
    planned_stops,
    refused_pods,
    runs,
    time_limits,
    timeline,
    turns,
)
from apps.sessions.session_templates.services import setups
from apps.sessions.states import RunPhase, StopCause
from apps.sessions.workspaces.services import measuring, missing_files, mounts, workspaces
from apps.storage.models import PosixIdentity

logger = logging.getLogger(__name__)

CREATION_WINDOW = timedelta(seconds=15)
# A creation that begins at the window's very end still finishes inside the lease.
CREATION_LEASE = CREATION_WINDOW + timedelta(seconds=REQUEST_TIMEOUT_SECONDS + 5)
LOG_PATIENCE = timedelta(minutes=1)  # How long a finished job's pod is kept for the sake of its log.
BINDING_PATIENCE = timedelta(minutes=10)  # Twice the time after which HAMi breaks a node's lock.
PULL_PATIENCE = timedelta(minutes=3)  # The kubelet tries five times in it.
BRIEF_WAIT = timedelta(seconds=5)  # Not worth a row in the timeline.
APP_PROGRAMS = {App.JUPYTERLAB: "jupyter-lab", App.TERMINAL: "jupyter-notebook", App.VSCODE: "code-server"}


def reconcile(run_id: str) -> None:
    run = Run.objects.live().select_related("node__cluster", "session__image", "job").filter(pk=run_id).first()
    if run is None:
        return
    # A cluster that does not answer is left to its next report, so that it keeps no worker waiting.
    has_answered = not run.node.cluster.last_error and _take_next_step(run)
    if not has_answered and run.node_is_off and not _may_yet_be_created(run):
        _release(run)  # An admin's word stands in for the lookup, or a dead cluster could never be cleared.


def _take_next_step(run: Run) -> bool:
    """Return False if the runtime failed."""
    cluster, asked_at = run.node.cluster, timezone.now()
    try:
        runtime = runtimes.runtime_for(cluster)
        if turns.must_wait(run):
            _explain_turn(run)
        elif run.phase in (RunPhase.STARTING, RunPhase.RUNNING):
            _keep_up(run, runtime)
        else:
            _wind_down(run, runtime)
    except RuntimeFailure as error:
        logger.warning("Could not reconcile %s: %s", run.pk, error)
        if isinstance(error, NoAnswer):
            liveness.note_silence(cluster, str(error), asked_at=asked_at)
            nudge("poll_cluster", cluster.pk)  # Which takes that back at once, if it was only one connection.
        return False
    return True


def _keep_up(run: Run, runtime: Runtime) -> None:
    if status := _look_up(run, runtime):
        turns.follow(run, status)
    if status is None and run.seen_at:
        _fail(run, "It was deleted or evicted by something other than gShare.")
    elif status and status.node_down:
        _lose_if_overdue(run)
    elif status and status.exit_code is not None:
        with timeline.locked_run(run) as locked:
            runs.interrupt(locked, StopCause.FINISHED, status.reason)
    elif status and status.timed_out:
        with timeline.locked_run(run) as locked:
            planned_stops.carry_out(locked, StopCause.MAX_RUNTIME)
    elif status and status.is_over and status.unschedulable and run.phase == RunPhase.STARTING:
        _move_on_refused(run, status.reason)
    elif status and status.is_over:
        _fail(run, _why_over(run, status))
    elif status and status.phase is Phase.READY:
        _become_ready(run, status.relay_address)
    elif run.phase == RunPhase.STARTING:
        _help_start(run, runtime, status)


def _why_over(run: Run, status: WorkloadStatus) -> str:
    if status.pull_failure and status.pull_failure == status.reason:  # It may have been evicted while it waited.
        return failed_pulls.report(run, status.pull_failure)
    return status.reason or "It ended by itself."


def _become_ready(run: Run, relay_address: str) -> None:
    if run.phase == RunPhase.STARTING:
        with timeline.locked_run(run) as locked:
            runs.mark_ready(locked, relay_address)
        if not (run.node.cluster.route_verified or run.job):
            nudge("check_route", run.pk)
        nudge("locate_workspace", run.session_id)


def _help_start(run: Run, runtime: Runtime, status: WorkloadStatus | None) -> None:
    timeout = timedelta(seconds=settings.START_TIMEOUT_SECONDS)
    waited = timezone.now() - (run.seen_at or run.created_at)
    if status is None and run.lease_until is None:
        _create(run, runtime)  # However late: the delay was ours, not the workload's.
    elif waited > timeout:
        why = failed_pulls.report(run, status.pull_failure) if status and status.pull_failure else run.session.reason
        _fail(run, f"It did not start within {format_duration(timeout)}. {why}")
    elif status is None:
        _create(run, runtime)
    elif status.unschedulable and waited > timedelta(seconds=settings.UNSCHEDULABLE_SECONDS):
        _move_on_refused(run, status.reason)
    elif status.unbound and waited > BINDING_PATIENCE:
        _move_on_refused(run, f"The pod was not scheduled in {format_duration(BINDING_PATIENCE)}. {status.reason}")
    elif status.pull_failing_since and timezone.now() - status.pull_failing_since > PULL_PATIENCE:
        why = failed_pulls.report(run, status.pull_failure)
        _fail(run, f"gShare stopped waiting after {format_duration(PULL_PATIENCE)}. {why}")
    else:
        _explain_start(run, status.reason)


def _create(run: Run, runtime: Runtime) -> None:
    try:
        folders = staging.folders_for(run)
    except staging.NotYet as wait:
        turns.step_aside(run)
        _explain_start(run, str(wait))
    except Refusal as refusal:
        _fail(run, refusal.message)
    else:
        _create_workload(run, runtime, folders)


def _create_workload(run: Run, runtime: Runtime, folders: JobFolders | None) -> None:
    now = timezone.now()
    row = Run.objects.filter(pk=run.pk)
    unleased = row.filter(Q(lease_until=None) | Q(lease_until__lte=now), phase=RunPhase.STARTING, seen_at=None)
    time_limit = time_limits.at_start(run) if run.time_limit is None else run.time_limit
    if not unleased.update(lease_until=now + CREATION_LEASE, time_limit=time_limit, turn_ends_at=now + turns.TURN):
        return
    our_lease = row.filter(lease_until=now + CREATION_LEASE)
    try:
        if not run.node.cluster.is_open_to(run.session.owner):  # It was placed before a restart that lost the sandbox.
            raise Rejected(admission.why_closed(run.node.cluster))
        runtime.apply(_spec(run, folders, create_before=now + CREATION_WINDOW, time_limit=time_limit))
    except mounts.HeldElsewhere as error:
        _move_on(run, str(error))
        our_lease.update(lease_until=None)
    except FilesMissing as error:
        _fail(run, missing_files.report(run, error.claim))
        our_lease.update(lease_until=None)
    except OfferUnusable as error:
        _fail(run, missing_files.report_offer(run, error))
        our_lease.update(lease_until=None)
    except (Rejected, SecretUnreadable) as error:
        _fail(run, str(error))
        our_lease.update(lease_until=None)
    except RuntimeFailure as error:
        _explain_start(run, f"Trying again shortly. {error}")  # The lease stays: the pod may yet appear.
    else:
        our_lease.update(lease_until=None, seen_at=timezone.now())


def _wind_down(run: Run, runtime: Runtime) -> None:
    may_yet_be_created = _may_yet_be_created(run)
    status = _look_up(run, runtime)
    if status and not status.node_down:
        measuring.take_last_reading(run, runtime, status)
        _keep_log(run, runtime, status)  # Last, since a job can print until it is removed.
    runtime.remove(run.ref, force=run.node_is_off)
    if status and status.node_down:
        _lose_if_overdue(run)
    elif status is None and not may_yet_be_created:
        with suppress(RuntimeFailure):  # At worst, its next pod is unschedulable and placed again.
            workspaces.locate(run.session_id)
        _release(run)


def _keep_log(run: Run, runtime: Runtime, status: WorkloadStatus) -> None:
    try:
        if run.job:
            job_output.collect_from(runtime, run)
        elif not run.log_tail:
            Run.objects.filter(pk=run.pk).update(log_tail=logs.live_log(run, runtime))
    except RuntimeFailure:
        # A missing log must not keep a card busy for long, or a process from being stopped.
        if status.exit_code is not None and run.stopped_at and timezone.now() - run.stopped_at < LOG_PATIENCE:
            raise


def _may_yet_be_created(run: Run) -> bool:
    return run.lease_until is not None and run.lease_until > timezone.now()


@transaction.atomic
def _release(run: Run) -> None:
    inventory.lock_fleet()
    with timeline.locked_run(run) as run:
        runs.release(run)


def _look_up(run: Run, runtime: Runtime) -> WorkloadStatus | None:
    """Ask the runtime, and record what bears on the bill. `run` stays as it was before the question."""
    status = runtime.inspect(run.ref)
    if status is None:
        return None
    if run.seen_at is None:
        Run.objects.filter(pk=run.pk, seen_at=None).update(seen_at=timezone.now())
    if status.notice and not run.ready_at:
        mounts.pass_on(run, status.notice)
    breaches.pass_on(run, status)
    if status.pod_uid and not run.pod_uid:
        Run.objects.filter(pk=run.pk).update(pod_uid=status.pod_uid)
    if status.started_at and not run.ready_at:
        runs.note_job_began(run, status.started_at)
    if status.exit_code is not None and run.exit_code is None:
        Run.objects.filter(pk=run.pk).update(exit_code=status.exit_code)
    if status.alive_at:
        runs.note_signs_of_life(Run.objects.filter(pk=run.pk), status.alive_at)
    if status.ended_at:
        Run.objects.unsettled().filter(pk=run.pk, died_at=None).update(died_at=min(status.ended_at, timezone.now()))
    return status


def _lose_if_overdue(run: Run) -> None:
    with timeline.locked_run(run) as run:
        cluster = run.node.cluster
        is_overdue = timezone.now() - (run.alive_at or run.created_at) > stale_after()
        if is_overdue and cluster.is_connected and cluster.is_settled:
            runs.mark_lost(run)


def _move_on(run: Run, reason: str) -> None:
    with timeline.locked_run(run) as run:
        if run.phase == RunPhase.STARTING:
            runs.interrupt(run, StopCause.UNSCHEDULABLE, f"Looking for another place. {reason}")


@transaction.atomic
def _move_on_refused(run: Run, reason: str) -> None:
    inventory.lock_fleet()
    with timeline.locked_run(run) as run:
        if run.phase == RunPhase.STARTING:
            refused_pods.record(run, reason)
            _move_on(run, reason)


def _fail(run: Run, reason: str) -> None:
    with timeline.locked_run(run) as run:
        runs.interrupt(run, StopCause.FAULT, reason)


def _explain_turn(run: Run) -> None:
    if timezone.now() - run.created_at > BRIEF_WAIT:
        _explain_start(run, f"Waiting for its turn: {run.node} takes a few GPU sessions at a time.")


def _explain_start(run: Run, reason: str) -> None:
    if reason != run.session.reason:
        with timeline.locked_run(run) as run:
            if run.phase == RunPhase.STARTING:
                timeline.explain(run.session, reason)


def _spec(run: Run, folders: JobFolders | None, *, create_before: datetime, time_limit: timedelta) -> WorkloadSpec:
    session, identity = run.session, PosixIdentity.of(run.session.owner_id)
    is_own_image = session.image.owner_id is not None
    return WorkloadSpec(
        ref=run.ref,
        group_id=session.group_id,
        node=run.node.name,
        image=run.image_reference,
        cpu_millis=run.cpu_millis,
        memory_mib=run.memory_mib,
        workspace_gib=session.workspace_gib,
        grace_seconds=settings.STOP_GRACE_SECONDS,
        create_before=create_before,
        secret=run.secret,
        relay_lock=run.relay_lock,
        base_path=run.base_path,
        gpu=_gpu_grant(run),
        resources=run.resources,
        registry_credentials=registry_credentials(session.image),
        volumes=(volumes := mounts.grant(run)),
        must_exist=missing_files.expected_by(run),
        closed_folders=mounts.closed_folders(session, volumes),
        identity=identity,
        former_uid=workspaces.hand_over(run, identity.uid),
        job=replace(run.job.spec, folders=folders) if run.job else None,
        environment=setups.prepare(run) | (run.job.variables if run.job else {}),
        # An admin has tried the catalogue's images. Nobody has tried a person's own.
        required_programs={APP_PROGRAMS[app]: app.label for app in session.apps} if is_own_image else {},
        safe_mode=session.is_in_safe_mode,
        always_pull=is_own_image,
        time_limit_seconds=time_limits.in_seconds(time_limit),
    )


def _gpu_grant(run: Run) -> GpuGrant | None:
    if not (devices := list(run.devices.all())):
        return None
    takes_all_memory = run.gpu_memory_milli == WHOLE_CARD
    return GpuGrant(
        uuids=tuple(device.uuid for device in devices),
        memory_mib=None if takes_all_memory else devices[0].memory_mib * run.gpu_memory_milli // WHOLE_CARD,
        cores_percent=100 * run.gpu_cores_milli // WHOLE_CARD,
        card_memory_mib=min(device.memory_mib for device in devices),  # HAMi takes one size for all of them.
    )
