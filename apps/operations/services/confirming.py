"""Settling each listed difference in the way that loses least, and lifting the suspension."""

import time
from collections.abc import Collection

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from apps.accounts.models import Group, User
from apps.audit import services as audit
from apps.clusters.services import cluster_reports
from apps.core.errors import Refusal
from apps.core.models import Restore
from apps.core.tasks import nudge
from apps.core.wording import format_moment, listed
from apps.fleet.models import NO_DRAIN, Cluster, Node
from apps.fleet.services.inventory import lock_fleet
from apps.operations.recovery import (
    REPRIEVE,
    Comparison,
    Difference,
    Kind,
    Sighting,
    compare,
    live_handles,
    survey,
)
from apps.operations.services import suspension
from apps.people.services import terms
from apps.runtimes.protocol import RuntimeFailure
from apps.sessions.idle.models import Watch
from apps.sessions.models import Job, Run, Session
from apps.sessions.services import lifecycle, timeline
from apps.sessions.states import RunPhase, State, StopCause
from apps.storage.models import Volume
from apps.storage.services import notices

_EXIT_SECONDS = 10
_RESTORED = "gShare was restored from a backup"
_PAUSED = f"{_RESTORED}, and cannot tell what it has done since."
_CANCELLED = f"{_RESTORED}, and the job may have run since. Look at its files before you submit it again."


class NothingToConfirm(Refusal):
    code = "nothing_to_confirm"

    def __init__(self) -> None:
        super().__init__("No restore is waiting to be confirmed.")


class ListChanged(Refusal):
    code = "list_changed"


class ClusterSilent(Refusal):
    code = "cluster_silent"


def review() -> Comparison:
    return compare(_pending(), survey())


def confirm(code: str, *, without: Collection[str] = (), actor: User | None) -> Comparison:
    """`code` is that of the list that the admin has read. `without` names silent clusters to go on without."""
    _pending()
    sightings = survey()
    _stop_unknown_pods(_as_agreed(sightings, code, without))
    with transaction.atomic():
        lock_fleet()
        comparison = _as_agreed(sightings, code, without)
        _settle(comparison)
        _restart_timers()
        _lift(comparison, actor)
    return comparison


def _pending() -> Restore:
    if (restore := Restore.objects.filter(confirmed_at=None).first()) is None:
        raise NothingToConfirm
    return restore


def _as_agreed(sightings: list[Sighting], code: str, without: Collection[str]) -> Comparison:
    comparison = compare(_pending(), sightings)
    if code != comparison.code:
        raise ListChanged("The list has changed, or this is not its code. Read it again before you confirm.")
    if silent := [name for name in comparison.silent_clusters if name not in without]:
        raise ClusterSilent(f"No answer from {listed(silent)}. Mend that, or choose to go on without.")
    return comparison


def _stop_unknown_pods(comparison: Comparison) -> None:
    """Before anything may start, since they hold cards and workspaces that the database takes for free."""
    unknown = {(each.cluster, each.subject) for each in comparison.of(Kind.UNKNOWN_POD)}
    clusters = {cluster.name: cluster for cluster in Cluster.objects.registered()}
    for name, handle in unknown:
        try:
            cluster_reports.remove_stray(clusters[name].pk, handle)
        except RuntimeFailure as error:
            raise ClusterSilent(f"{handle} could not be stopped in {name}. {error}") from None
    deadline = time.monotonic() + settings.STOP_GRACE_SECONDS + _EXIT_SECONDS
    while unknown and time.monotonic() < deadline:
        waited_for = {name for name, _ in unknown}
        if unknown := unknown & {(name, handle) for name in waited_for for handle in live_handles(clusters[name])}:
            time.sleep(1)


def _settle(comparison: Comparison) -> None:
    steps = {
        Kind.NEWER_WORKSPACE: _tie_to_workspace,
        Kind.JOB: _cancel_job,  # Before its session is paused, which would give it another reason.
        Kind.MISSING_POD: _pause,
        Kind.WAITING: _pause,
        Kind.TERMINATING: _keep_from_terminating,
        Kind.TERMINATED: _reprieve_workspace,
        Kind.DELETED_VOLUME: _reprieve_volume,
        Kind.DRAIN: _call_off_drain,
        Kind.TERM_END: _call_off_term_end,
    }
    for kind, step in steps.items():
        for difference in comparison.of(kind):
            step(difference)


def _tie_to_workspace(difference: Difference) -> None:
    session, cluster = (
        timeline.lock_session(difference.subject),
        Cluster.objects.registered().get(name=difference.cluster),
    )
    namespace = (difference.claim and difference.claim.namespace) or cluster.namespace_for(session.group)
    Session.objects.filter(pk=session.pk).update(cluster=cluster, namespace=namespace, cluster_was_chosen=True)
    nudge("locate_workspace", session.pk)


def _cancel_job(difference: Difference) -> None:
    job = Job.objects.get(pk=difference.subject)
    session = timeline.lock_session(job.session_id)
    lifecycle.keep_workspace(session)
    lifecycle.call_off(session, Job.objects.filter(pk=job.pk), _CANCELLED)
    if session.job_id == job.pk and not session.can_pause:
        timeline.explain(session, _CANCELLED)


def _pause(difference: Difference) -> None:
    session = timeline.lock_session(difference.subject)
    lifecycle.pause(session, actor=None, reason=_CANCELLED if session.job_id else _PAUSED)


def _keep_from_terminating(difference: Difference) -> None:
    """Its run is stopping already, and brings it to rest. No request may take this step, so `move` refuses it."""
    session = timeline.lock_session(difference.subject)
    audit.update(session, {"state": State.PAUSING}, actor=None)
    session.refresh_from_db()
    lifecycle.keep_workspace(session)
    session.runs.unsettled().update(stop_cause=StopCause.REQUESTED)  # Or one that was moving would start again.
    timeline.explain(session, _PAUSED)
    timeline.tell_owner(session, "was paused, not terminated", f"{_PAUSED} Terminate it again if you do not need it.")


def _reprieve_workspace(difference: Difference) -> None:
    session, until = timeline.lock_session(difference.subject), timezone.now() + REPRIEVE
    if session.purge_due_at:
        until = max(until, session.purge_due_at)
        Session.objects.filter(pk=session.pk).update(purge_due_at=until)
        deadline = format_moment(until, session.owner.zone)
        advice = f"{_RESTORED} in which it was terminated. If you need it, restore it before {deadline}."
        timeline.note(session, advice)
        timeline.tell_owner(session, "is terminated, and its files will be deleted", advice)


def _reprieve_volume(difference: Difference) -> None:
    volume, until = Volume.objects.with_related().locked().get(pk=difference.subject), timezone.now() + REPRIEVE
    if volume.purge_due_at:
        until = max(until, volume.purge_due_at)
        Volume.objects.filter(pk=volume.pk).update(purge_due_at=until)
        deadline = format_moment(until, notices.zone_of(volume))
        advice = f"{_RESTORED} in which it was deleted. If you need it, restore it before {deadline}."
        notices.tell_managers(volume, "is deleted, and its files will be erased", advice)


def _call_off_drain(difference: Difference) -> None:
    audit.update(Node.objects.get(pk=difference.subject), NO_DRAIN, actor=None)


def _call_off_term_end(difference: Difference) -> None:
    reason = f"{_RESTORED}, and cannot tell whether that day still stands. A lead can set it again."
    terms.keep_going(Group.objects.get(pk=difference.subject), reason, actor=None)


def _restart_timers() -> None:
    """Whatever was announced before the backup may have been averted since, so it is announced anew."""
    Session.objects.exclude(expires_at=None).update(expires_at=None, expiry_warnings=0)
    Run.objects.filter(phase=RunPhase.RUNNING).update(planned_stop_at=None, stop_cause="", admin_deadline=None)
    Session.objects.filter(state=State.PARKED).update(state_changed_at=timezone.now())  # For the notice of a pause.
    Watch.objects.all().delete()
    suspension.waive_rent()


def _lift(comparison: Comparison, actor: User | None) -> None:
    lines = [f"{each.kind.heading}: {each}" for each in comparison.differences]
    Restore.objects.filter(pk=comparison.restore.pk).update(differences=lines)
    Restore.objects.filter(confirmed_at=None).update(confirmed_at=timezone.now())  # A backup can hold an earlier one.
    counts = {kind.name.lower(): len(group) for kind, group in comparison.by_kind}
    after = {"code": comparison.code, "without": comparison.silent_clusters, **counts}
    audit.record("restore.confirm", comparison.restore, actor=actor, after=after)
    for cluster_id in Cluster.objects.registered().values_list("pk", flat=True):
        nudge("poll_cluster", cluster_id)
    may_be_parked = Run.objects.filter(phase=RunPhase.RUNNING, gpu_count__gt=0).exclude(node__driver="")
    for run_id in may_be_parked.values_list("pk", flat=True):  # Since the backup, or no longer.
        nudge("follow_parking", run_id)
    nudge("place_queued")
