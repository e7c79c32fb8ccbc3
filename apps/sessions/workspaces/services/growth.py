"""Growing a workspace. `Session.workspace_gib` is the intent, and a task brings the cluster into line with it."""

from datetime import timedelta

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Exists, OuterRef
from django.utils import timezone

from apps.accounts.models import User
from apps.audit import services as audit
from apps.catalog.policies import layers_for, strictest
from apps.core.errors import Refusal
from apps.core.limits import MAX_WORKSPACE_GIB
from apps.core.tasks import MOST_NUDGES_AT_ONCE, nudge
from apps.fleet import runtimes
from apps.fleet.services.inventory import lock_fleet
from apps.notifications.models import Topic
from apps.notifications.services import notify
from apps.runtimes.protocol import Rejected
from apps.sessions import admission
from apps.sessions.models import Run, Session
from apps.sessions.services import lifecycle, timeline
from apps.sessions.states import ENDED_STATES
from apps.sessions.workspaces.models import WorkspaceDisk, WorkspaceDiskQuerySet
from apps.storage import quotas
from apps.storage.services.volumes import NotExpandable

TRY_AGAIN_AFTER = timedelta(minutes=1)


class StorageNotKnown(Refusal):
    code = "storage_not_known"


def obstacle(session: Session) -> Refusal | None:
    """Why a workspace cannot grow, whatever the size."""
    if session.is_ended:
        return lifecycle.WrongState(session, "given a larger workspace")
    disk: WorkspaceDisk | None = getattr(session, "disk", None)
    if disk and disk.can_grow:
        return None
    if disk and disk.expandable is False:
        storage = f"The storage class {disk.storage_class}" if disk.storage_class else "Its storage"
        return NotExpandable(
            f"{storage} does not let a workspace grow. Move files to a volume, or start a session with a larger one."
        )
    if any(run.ready_at for run in session.runs.all()):
        return StorageNotKnown("Its cluster has not yet said whether this workspace can grow. Try again in a minute.")
    return None


@transaction.atomic
def grow(session: Session, size_gib: int, *, actor: User) -> None:
    lifecycle.require_owner(session, actor, "grow the workspace of")
    lock_fleet()  # Sessions and volumes are admitted against the same quotas.
    session = timeline.lock_session(session.pk)
    before_gib = session.workspace_gib
    if size_gib == before_gib and not session.is_ended:
        return
    admission.check_standing(session)
    if refusal := obstacle(session):
        raise refusal
    _check_size(session, size_gib)
    _set_size(session, size_gib, "session.grow_workspace", actor=actor)
    timeline.note(session, f"Its owner asked for a workspace of {size_gib} GiB, up from {before_gib} GiB.")
    if session.may_have_workspace:  # Otherwise it is made this large.
        disk, _ = WorkspaceDisk.objects.get_or_create(session=session)
        disk.growing_from_gib, disk.growth_due_at = disk.growing_from_gib or before_gib, timezone.now()
        disk.save(update_fields=["growing_from_gib", "growth_due_at"])
        nudge("expand_workspace", session.pk)


def nudge_unfinished() -> None:
    # A claim can be grown only once it is bound, which it is when the session has run.
    has_run = Exists(Run.objects.filter(session=OuterRef("session"), ready_at__isnull=False))
    due = _growing().filter(has_run, growth_due_at__lte=timezone.now()).order_by("growth_due_at")
    for session_id in due.values_list("pk", flat=True)[:MOST_NUDGES_AT_ONCE]:
        nudge("expand_workspace", session_id)


def expand(session_id: str) -> None:
    disk = _growing().select_related("session__cluster").filter(pk=session_id).first()
    if disk is None or disk.session.cluster is None:
        return
    # To the back of the line, so that those that keep failing do not hold up the rest.
    unfinished = WorkspaceDisk.objects.filter(pk=session_id, growing_from_gib__isnull=False)
    unfinished.update(growth_due_at=timezone.now() + TRY_AGAIN_AFTER)
    size_gib, runtime = disk.session.workspace_gib, runtimes.runtime_for(disk.session.cluster)
    try:
        is_only_a_number = disk.is_counted and not (disk.expandable or disk.session.cluster.is_local)
        if is_only_a_number or runtime.expand_workspace(disk.session.workspace, size_gib):
            _finish(session_id, size_gib)
    except Rejected as refusal:
        _give_up(session_id, size_gib, str(refusal))


def _check_size(session: Session, size_gib: int) -> None:
    if size_gib < session.workspace_gib:
        raise NotExpandable(f"A workspace never shrinks, and this one has {session.workspace_gib} GiB.")
    if size_gib > MAX_WORKSPACE_GIB:
        raise ValidationError({"workspace_gib": f"A workspace has at most {MAX_WORKSPACE_GIB} GiB."})
    layer = strictest(layers_for(session.owner, session.group), "max_workspace_gib")
    if (cap := layer.limits.max_workspace_gib) is not None and size_gib > cap:
        raise admission.QuotaExceeded(
            f"Your limit for a workspace is {cap} GiB. Ask for less, or {layer.way_to_more}.",
            quota="workspace",
            set_by=layer.set_by,
            limit=f"{cap} GiB",
            requested=f"{size_gib} GiB",
        )
    quotas.check_room(size_gib - session.workspace_gib, group=session.group, person=session.owner)


@transaction.atomic
def _finish(session_id: str, size_gib: int) -> None:
    session, disk = timeline.lock_session(session_id), WorkspaceDisk.objects.locked().get(pk=session_id)
    if size_gib < session.workspace_gib:  # More was asked for meanwhile.
        if disk.growing_from_gib and disk.growing_from_gib < size_gib:
            disk.growing_from_gib = size_gib
            disk.save(update_fields=["growing_from_gib"])
        return
    if size_gib > session.workspace_gib:  # More was asked for and refused meanwhile, which put it back too far.
        _set_size(session, size_gib, "session.grow_workspace", actor=None)
    elif disk.growing_from_gib is None:
        return
    disk.growing_from_gib, disk.growth_due_at, disk.due_at = None, None, timezone.now()
    disk.save(update_fields=["growing_from_gib", "growth_due_at", "due_at"])
    timeline.note(session, f"The cluster has agreed to a workspace of {size_gib} GiB.")


@transaction.atomic
def _give_up(session_id: str, size_gib: int, why: str) -> None:
    """So that nobody's quota is charged for room that they did not get."""
    session, disk = timeline.lock_session(session_id), WorkspaceDisk.objects.locked().get(pk=session_id)
    if disk.growing_from_gib is None or session.workspace_gib != size_gib:
        return
    _set_size(session, disk.growing_from_gib, "session.grow_workspace_refused", actor=None)
    disk.growing_from_gib = disk.growth_due_at = None
    disk.save(update_fields=["growing_from_gib", "growth_due_at"])
    details = f"It stays at {session.workspace_gib} GiB. {why}"
    timeline.note(session, f"Its workspace could not grow to {size_gib} GiB. {details}")
    title = f"The workspace of “{session}” could not grow"
    notify(session.owner, title, details, path=session.get_absolute_url(), topic=Topic.STORAGE)


def _set_size(session: Session, size_gib: int, action: str, *, actor: User | None) -> None:
    before, after = {"workspace_gib": session.workspace_gib}, {"workspace_gib": size_gib}
    audit.record(action, session, actor=actor, before=before, after=after)
    session.workspace_gib = size_gib
    session.save(update_fields=["workspace_gib"])


def _growing() -> WorkspaceDiskQuerySet:
    """Those whose cluster can be asked."""
    growing = WorkspaceDisk.objects.filter(growth_due_at__isnull=False).exclude(session__state__in=ENDED_STATES)
    return growing.filter(session__cluster__retired_at=None, session__cluster__last_error="")
