"""Which volumes a session asks for, and which each of its runs is given."""

from collections.abc import Iterable, Sequence

from django.db import transaction

from apps.accounts.models import User
from apps.audit import services as audit
from apps.core.wording import listed
from apps.fleet.services import inventory
from apps.runtimes.job_folders import OWN_FOLDERS
from apps.runtimes.protocol import Rejected
from apps.runtimes.volumes import VolumeMount
from apps.sessions.models import Mount, Run, Session, VolumePath
from apps.sessions.services import timeline
from apps.sessions.states import MOVING_CAUSES, RunPhase, StopCause
from apps.sessions.workspaces import storage_checks, volume_paths
from apps.storage import access
from apps.storage.models import Volume


class HeldElsewhere(Exception):
    """A volume that is for one node at a time is on another than the run's."""


def choose(session: Session, volumes: Sequence[Volume], *, actor: User | None) -> None:
    """The caller holds the fleet's lock and the session's."""
    before = list(session.volumes.all())
    if set(before) == set(volumes):
        return
    storage_checks.ask_for(session, volumes)
    storage_checks.check_volumes(session)
    session.save(update_fields=["cluster", "cluster_was_chosen", "namespace"])
    session.volumes.set(volumes)
    give_paths(session)
    audit.record("session.choose_volumes", session, actor=actor, before=_described(before), after=_described(volumes))
    timeline.note(session, f"Its volumes are now: {_names(volumes) or 'none'}.")


def give_paths(session: Session) -> dict[str, str]:
    """Fix the folder of each chosen volume that has none, and return all by id. The caller holds the fleet lock."""
    if not session.chosen_volumes:
        return {}
    given = dict(session.paths.exclude(volume=None).values_list("volume", "folder"))
    if new := [volume.pk for volume in session.chosen_volumes if volume.pk not in given]:
        folders = volume_paths.in_session(session)
        VolumePath.objects.bulk_create(VolumePath(session=session, volume_id=pk, folder=folders[pk]) for pk in new)
        given |= {pk: folders[pk] for pk in new}
    return given


def drop_forbidden(session: Session) -> dict[str, bool]:
    """Take from a locked session the volumes that its owner has lost, and return their rights to the rest.

    Only for a start that its owner asked for, and never a job's: nobody is there to notice what is missing.
    """
    if not session.chosen_volumes:
        return {}
    rights = access.rights(session.owner, session.group)
    if lost := [volume for volume in session.chosen_volumes if volume.pk not in rights]:
        session.volumes.remove(*lost)
        session.chosen_volumes = [volume for volume in session.chosen_volumes if volume.pk in rights]
        news = f"It starts without what is deleted or no longer shared with the session's owner: {_names(lost)}."
        audit.record("session.lose_volumes", session, actor=None, before=_described(lost))
        timeline.note(session, news)
        timeline.tell_owner(session, "has lost a volume", news)
    return rights


def grant(run: Run) -> tuple[VolumeMount, ...]:
    """Decide what a run mounts, just before its pod is created. A second try gets the same answer, or a refusal."""
    if run.session.chosen_volumes or (run.job and run.job.volumes):
        with transaction.atomic():
            inventory.lock_fleet()  # Which deleting a volume and unsharing one take too.
            with timeline.locked_run(run) as run:
                if run.phase == RunPhase.STARTING:
                    _check_unattended(run)
                    if not run.mounts.exclude(folder__in=OWN_FOLDERS).exists():
                        _mount(run, drop_forbidden(run.session))
    elif not run.job:  # A job may have been given those for its project and its outputs.
        return ()
    mounts = run.mounts.select_related("volume__storage_class")
    return tuple(VolumeMount(mount.volume_id, mount.folder, mount.volume.source, mount.read_only) for mount in mounts)


def closed_folders(session: Session, mounted: Iterable[VolumeMount]) -> tuple[str, ...]:
    """Those that the session was once given, and that lead to no volume in this run."""
    if not session.cluster_was_chosen:
        return ()
    others = session.paths.exclude(folder__in=[mount.folder for mount in mounted])
    return tuple(others.values_list("folder", flat=True))


def pass_on(run: Run, notice: str) -> None:
    """Tell the owner, once, what a runtime moved out of the volumes' way."""
    with timeline.locked_run(run) as run:
        if not run.session.timeline.filter(reason=notice, created_at__gte=run.created_at).exists():
            timeline.note(run.session, notice)
            timeline.tell_owner(run.session, "had something in its volumes' place", notice)


def _check_unattended(run: Run) -> None:
    """A job, and a session that was moved off its node, start with all of their volumes or not at all."""
    earlier = run.session.runs.exclude(pk=run.pk).exclude(stop_cause=StopCause.UNSCHEDULABLE)
    if run.job or earlier.order_by("-created_at", "-pk").values_list("stop_cause", flat=True).first() in MOVING_CAUSES:
        try:
            storage_checks.check_kept(run.session, run.job.volumes if run.job else {})
        except storage_checks.VolumeOutOfReach as refusal:
            raise Rejected(refusal.message if run.job else f"{refusal.message} Resume starts it without.") from None


def _mount(run: Run, rights: dict[str, bool]) -> None:
    volumes = run.session.chosen_volumes
    elsewhere = Mount.objects.live().filter(volume__in=volumes, volume__any_node=False).exclude(run__node=run.node_id)
    if held := elsewhere.first():
        raise HeldElsewhere(f"The volume “{held.volume}” is in use on another node.")
    for volume in volumes:
        if volume.namespace not in ("", run.namespace):  # A claim of that name here would be a new, empty one.
            raise Rejected(f"The volume “{volume}” is in the namespace {volume.namespace}. Start without it.")
        if volume.size_gib and not volume.namespace:
            Volume.objects.filter(pk=volume.pk).update(namespace=run.namespace, claimed_gib=volume.size_gib)
    folders = give_paths(run.session)
    Mount.objects.bulk_create(
        Mount(run=run, volume=volume, folder=folders[volume.pk], read_only=not rights[volume.pk]) for volume in volumes
    )


def _described(volumes: Iterable[Volume]) -> dict[str, list[str]]:
    return {"volumes": sorted(volume.pk for volume in volumes)}


def _names(volumes: Iterable[Volume]) -> str:
    return listed([f"“{volume}” of {volume.holder}" for volume in volumes])
