"""Where a restored database and the clusters disagree, or may. `services.confirming` settles the differences."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum
from itertools import groupby

from django.db.models import Q

from apps.accounts.models import Group
from apps.core.models import Restore
from apps.fleet import runtimes
from apps.fleet.models import Cluster, Node
from apps.fleet.services.operators import Program
from apps.runtimes.protocol import Claim, Rejected, RuntimeFailure, WorkloadStatus
from apps.sessions import twins
from apps.sessions.models import Job, Run, Session
from apps.sessions.states import ENDED_STATES, RunPhase, State
from apps.storage.models import Volume

REPRIEVE = timedelta(days=30)


@dataclass(frozen=True)
class Sighting:
    cluster: Cluster
    workloads: tuple[WorkloadStatus, ...] = ()
    claims: tuple[Claim, ...] | None = None
    silence: str = ""  # Why it gave no answer.
    claims_problem: str = ""  # Why it answered, but not about its claims.


def survey() -> list[Sighting]:
    """Ask every cluster what it has. No transaction may be open."""
    return [_look_at(cluster) for cluster in Cluster.objects.registered().order_by("name")]


def live_handles(cluster: Cluster) -> list[str]:
    """Its pods on nodes that answer. None if it is silent, since no wait would tell more."""
    try:
        return [status.handle for status in runtimes.runtime_for(cluster).observe().workloads if not status.node_down]
    except RuntimeFailure:
        return []


def _look_at(cluster: Cluster) -> Sighting:
    try:
        runtime = runtimes.runtime_for(cluster)
        workloads = runtime.observe().workloads
        try:
            return Sighting(cluster, workloads, runtime.claims())
        except Rejected as refusal:
            return Sighting(cluster, workloads, claims_problem=str(refusal))
    except RuntimeFailure as error:
        return Sighting(cluster, silence=str(error) or "It gave no answer.")


class Kind(Enum):
    """A heading, and what confirming does."""

    SILENT_CLUSTER = (
        "Clusters that do not answer",
        "Going on without one pauses its sessions. Once it answers, pods that the database does not know are stopped "
        "without being listed.",
    )
    TWIN = (
        "Clusters in which another gShare has started pods since this restore",
        "Stop that one first, or do not confirm. Each of the two would delete files that the other still uses.",
    )
    CLAIMS_NOT_LISTED = ("Clusters whose claims were not compared", "Claims that the database does not know are kept.")
    UNKNOWN_POD = (
        "Pods that the database does not know",
        "They are stopped, and what is in their memory is lost. Their files stay. To let them finish, confirm later.",
    )
    UNKNOWN_CLAIM = (
        "Claims that the database does not know",
        "They are kept, and gShare never deletes them. Copy their files out, or delete them, yourself.",
    )
    NEWER_WORKSPACE = (
        "Workspaces of sessions that had not started by the backup",
        "Each session is tied to its workspace, and resumes with those files.",
    )
    MISSING_CLAIM = (
        "Workspaces and volumes that the cluster lacks",
        "What needs one does not start until it is put back.",
    )
    MISSING_POD = (
        "Sessions whose pod is gone or has been stopped",
        "They are paused, and billed only up to their last sign of life.",
    )
    WAITING = ("Sessions that were waiting to start", "They may have run since, so they are paused.")
    JOB = (
        "Jobs that may have run since",
        "They are cancelled, so that none runs twice. Their workspaces are kept, and their owners are told.",
    )
    TERMINATING = ("Sessions that were being terminated", "They may have been restored since, so they are paused.")
    TERMINATED = (
        "Terminated sessions that may have been restored since",
        f"Their files are kept for at least {REPRIEVE.days} more days, and their owners are told.",
    )
    DELETED_VOLUME = (
        "Deleted volumes that may have been restored since",
        f"Their files are kept for at least {REPRIEVE.days} more days, and their managers are told.",
    )
    DRAIN = ("Drains that may have been called off since", "They are called off. The nodes stay cordoned.")
    TERM_END = (
        "Ends of term that may have been moved or called off since",
        "They are called off, and everyone in the group is told. A lead can set the day again.",
    )
    CLUSTER_TOKEN = (
        "Operators', agents' and gateways' tokens, which are as in the backup",
        "They are kept. Issue one again if it was replaced after the backup.",
    )

    def __init__(self, heading: str, consequence: str) -> None:
        self.heading, self.consequence = heading, consequence


@dataclass(frozen=True)
class Difference:
    kind: Kind
    cluster: str  # Its name. Empty for a session that is in none yet.
    subject: str  # An id, or the cluster's own name for something.
    details: str = ""
    claim: Claim | None = None

    def __str__(self) -> str:
        return " ".join(filter(None, [self.cluster and f"{self.cluster}:", self.subject, self.details]))


@dataclass(frozen=True)
class Comparison:
    restore: Restore
    differences: list[Difference]

    @property
    def code(self) -> str:
        """Stands for this list. Details are left out, since an error's wording can change by the second."""
        lines = [[each.kind.name, each.cluster, each.subject] for each in self.differences]
        return hashlib.sha256(json.dumps([self.restore.pk, lines]).encode()).hexdigest()[:12]

    @property
    def by_kind(self) -> list[tuple[Kind, list[Difference]]]:
        return [(kind, list(group)) for kind, group in groupby(self.differences, key=lambda each: each.kind)]

    @property
    def silent_clusters(self) -> list[str]:
        return [each.cluster for each in self.of(Kind.SILENT_CLUSTER)]

    def of(self, kind: Kind) -> list[Difference]:
        return [each for each in self.differences if each.kind is kind]


def compare(restore: Restore, sightings: list[Sighting]) -> Comparison:
    # A job that ended by itself is judged by its exit code. Whatever else is over was cut short, as by a moved folder.
    workloads = [status for sighting in sightings for status in sighting.workloads]
    seen = {status.run_id for status in workloads if status.exit_code is not None or not status.is_over}
    found = [
        *(difference for sighting in sightings for difference in _in_cluster(sighting)),
        *_unfinished(restore, seen),
        *_awaiting_deletion(restore),
    ]
    order = list(Kind)
    return Comparison(restore, sorted(found, key=lambda each: (order.index(each.kind), each.cluster, each.subject)))


def _in_cluster(sighting: Sighting) -> Iterator[Difference]:
    name = sighting.cluster.name
    digests = {program.value: getattr(sighting.cluster, program.digest_field) for program in Program}
    yield from (Difference(Kind.CLUSTER_TOKEN, name, program) for program, digest in digests.items() if digest)
    if sighting.silence:
        yield Difference(Kind.SILENT_CLUSTER, name, "", sighting.silence)
        return
    live = set(Run.objects.live().filter(node__cluster=sighting.cluster).values_list("pk", flat=True))
    if twins.among(sighting.workloads):
        yield Difference(Kind.TWIN, name, "")
    for status in sighting.workloads:
        if status.run_id not in live:
            yield Difference(Kind.UNKNOWN_POD, name, status.handle, f"({status.phase})")
    if sighting.claims is None:
        yield Difference(Kind.CLAIMS_NOT_LISTED, name, "", sighting.claims_problem)
    else:
        yield from _claims(sighting, sighting.claims)


def _claims(sighting: Sighting, claims: tuple[Claim, ...]) -> Iterator[Difference]:
    cluster, present = sighting.cluster, {claim.owner_id for claim in claims}
    kept = Session.objects.exclude(state=State.TERMINATED, purge_due_at=None)
    has_files = Q(pk__in=Run.objects.filter(ready_at__isnull=False).values("session")) | Q(opened_at__isnull=False)
    tied = kept.filter(cluster=cluster)
    known = {*tied.values_list("pk", flat=True), *cluster.volumes.kept().values_list("pk", flat=True)}
    known |= set(cluster.volumes.exclude(purge_due_at=None).values_list("pk", flat=True))
    # One that failed to start has a run here, and is rightly free to try elsewhere.
    failed_here = Run.objects.filter(node__cluster=cluster, phase=RunPhase.ENDED).values("session")
    known |= set(kept.filter(pk__in=failed_here).values_list("pk", flat=True))
    unstarted = kept.filter(cluster=None) | tied.exclude(has_files).exclude(runs__phase=RunPhase.ENDED)
    newer = {session.pk: session for session in unstarted.exclude(state__in=ENDED_STATES).select_related("owner")}
    for claim in claims:
        if session := newer.get(claim.owner_id):
            yield Difference(Kind.NEWER_WORKSPACE, cluster.name, session.pk, _described(session), claim)
        elif claim.owner_id not in known:
            yield Difference(Kind.UNKNOWN_CLAIM, cluster.name, claim.handle)
    for session in tied.filter(has_files).exclude(state__in=ENDED_STATES).select_related("owner").iterator():
        if session.pk not in present:
            yield Difference(Kind.MISSING_CLAIM, cluster.name, session.pk, _described(session))
    for volume in cluster.volumes.live().without_caches().with_files():
        if volume.pk not in present:
            yield Difference(Kind.MISSING_CLAIM, cluster.name, volume.pk, f"“{volume}”")


def _unfinished(restore: Restore, seen: set[str]) -> Iterator[Difference]:
    """A session whose pod has run throughout has done nothing else since, and its later jobs have had no turn."""
    sessions = Session.objects.filter(pk__in=restore.in_doubt["sessions"]).select_related("owner", "cluster")
    runs = {run.session_id: run for run in Run.objects.live().defer("log_tail")}
    unaccounted = {}
    for session in sessions:
        run = runs.get(session.pk)
        if session.state == State.TERMINATING and session.state_changed_at <= restore.restored_at:
            yield _about(session, Kind.TERMINATING)
        if session.is_ended or (run and run.pk in seen and run.phase != RunPhase.LOST):
            continue
        unaccounted[session.pk] = session
        if run and not run.is_settled:
            yield _about(session, Kind.MISSING_POD)
        elif session.can_pause:
            yield _about(session, Kind.WAITING)
    accounted_for = {session.pk for session in sessions if session.job_id} - unaccounted.keys()
    jobs = Job.objects.unfinished().filter(pk__in=restore.in_doubt["jobs"])
    for job in jobs.select_related("session__owner", "session__cluster"):
        # A held job can have had its turn although its session was at rest, or is the pattern of a sweep.
        if job.session_id in unaccounted or (job.is_held and job.session_id not in accounted_for):
            owning = job.session
            yield Difference(Kind.JOB, _cluster_of(owning), job.pk, f"in {_described(owning)}")


def _awaiting_deletion(restore: Restore) -> Iterator[Difference]:
    """A deregistered cluster's are left out: nothing there could have been restored."""
    still_kept = {"purge_due_at__isnull": False, "cluster__retired_at": None}
    sessions = Session.objects.filter(pk__in=restore.in_doubt["terminated"], **still_kept)
    for session in sessions.select_related("owner", "cluster"):
        yield _about(session, Kind.TERMINATED)
    for volume in Volume.objects.filter(pk__in=restore.in_doubt["deleted_volumes"], **still_kept).with_related():
        if not volume.is_registered:  # The site's own files are never deleted.
            yield Difference(Kind.DELETED_VOLUME, volume.cluster.name, volume.pk, f"“{volume}”")
    for node in Node.objects.filter(pk__in=restore.in_doubt["drains"]).exclude(drain_at=None).select_related("cluster"):
        yield Difference(Kind.DRAIN, node.cluster.name, node.pk, node.name)
    for group in Group.objects.unarchived().exclude(term_ends_at=None):
        yield Difference(Kind.TERM_END, "", group.pk, f"“{group}”")


def _about(session: Session, kind: Kind) -> Difference:
    return Difference(kind, _cluster_of(session), session.pk, _described(session))


def _cluster_of(session: Session) -> str:
    return session.cluster.name if session.cluster else ""


def _described(session: Session) -> str:
    return f"“{session}” of {session.owner}"
