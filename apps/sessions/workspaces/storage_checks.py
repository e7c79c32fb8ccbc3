"""Admission's counterpart for storage: whether a session may have its workspace and its volumes. Nothing is written."""

from collections.abc import Iterable, Mapping
from copy import copy
from http import HTTPStatus

from django.core.exceptions import ValidationError

from apps.core.errors import Refusal
from apps.core.wording import listed
from apps.sessions.models import Session
from apps.storage import access, quotas
from apps.storage.limits import MAX_VOLUMES_PER_SESSION
from apps.storage.models import Volume


class VolumeOutOfReach(Refusal):
    code = "volume_out_of_reach"
    status = HTTPStatus.UNPROCESSABLE_ENTITY


def ask_for(session: Session, volumes: Iterable[Volume]) -> None:
    """Give a session in memory these volumes and, if it has no cluster yet, theirs."""
    session.chosen_volumes = sorted(set(volumes), key=lambda volume: volume.pk)
    if len(session.chosen_volumes) > MAX_VOLUMES_PER_SESSION:
        raise ValidationError({"volumes": f"A session mounts at most {MAX_VOLUMES_PER_SESSION} volumes."})
    if session.chosen_volumes:
        session.cluster, session.cluster_was_chosen = session.cluster or session.chosen_volumes[0].cluster, True
    for volume in session.chosen_volumes:
        # Made before its cluster was given another prefix for namespaces, so the session has to go to it.
        if not session.namespace and volume.namespace not in ("", volume.cluster.namespace_for(session.group)):
            session.namespace = volume.namespace


def check_new(draft: Session) -> None:
    """One that exists has its room already, and starts without any volume that it has lost."""
    if draft._state.adding:
        check_volumes(draft)
        quotas.check_room(draft.workspace_gib, group=draft.group, person=draft.owner)


def check_volumes(session: Session) -> None:
    if not (volumes := session.chosen_volumes):
        return
    rights = access.rights(session.owner, session.group)
    for volume in volumes:
        if volume.pk not in rights:
            raise VolumeOutOfReach(f"You cannot mount “{volume}” in a session of {session.group}.", volume=volume.pk)
        if volume.cluster_id != session.cluster_id:
            where = f"“{volume}” is on {volume.cluster}, and the session or its other volumes are on {session.cluster}."
            raise VolumeOutOfReach(where, volume=volume.pk)
        if volume.namespace not in ("", session.namespace or volume.cluster.namespace_for(session.group)):
            where = f"“{volume}” is in the namespace {volume.namespace}, and the session is in another."
            raise VolumeOutOfReach(where, volume=volume.pk)
    homes = [("The workspace", session.workspace_nodes), *((f"“{volume}”", volume.nodes) for volume in volumes)]
    tied = [(name, nodes) for name, nodes in homes if nodes is not None]
    if tied and not set.intersection(*(set(nodes) for _, nodes in tied)):
        places = " ".join(f"{name} is on {listed(nodes, most=3)}." for name, nodes in tied)
        raise VolumeOutOfReach(f"No one node has all of its files. {places}")


def without_lost(session: Session, rights: Mapping[str, bool] | None = None) -> Session:
    """A copy without the volumes that its owner has lost, as a resume or a restart will have it."""
    session = copy(session)
    if session.chosen_volumes:
        rights = access.rights(session.owner, session.group) if rights is None else rights
        session.chosen_volumes = [volume for volume in session.chosen_volumes if volume.pk in rights]
    return session


def check_kept(session: Session, needs: Mapping[str, bool]) -> dict[str, bool]:
    """Refuse a session that has lost a volume, or the right to write where `needs` says so. Return its rights."""
    if needs.keys() - {volume.pk for volume in session.chosen_volumes}:
        raise VolumeOutOfReach("It needs a volume that has been erased or unticked since it was submitted.")
    rights = access.rights(session.owner, session.group) if session.chosen_volumes else {}
    for volume in session.chosen_volumes:
        if volume.deleted_at:
            fate = "was deleted"
        elif volume.pk not in rights:
            fate = "is no longer shared with the session's owner"
        elif needs.get(volume.pk) and not rights[volume.pk]:
            fate = "has been made read-only"
        else:
            continue
        raise VolumeOutOfReach(f"It needs the volume “{volume}” of {volume.holder}, which {fate}.", volume=volume.pk)
    return {volume.pk: rights[volume.pk] for volume in session.chosen_volumes}
