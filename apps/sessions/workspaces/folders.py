"""Who may open the files of a workspace or a volume, and with which rights. Nothing is written."""

from dataclasses import dataclass

from apps.accounts.models import Group, User
from apps.core.errors import Forbidden, Refusal
from apps.fleet.models import Cluster
from apps.sessions import admission
from apps.sessions.models import Session
from apps.sessions.states import State
from apps.sessions.workspaces import first_homes
from apps.sessions.workspaces.models import GIB
from apps.storage import access
from apps.storage.models import Volume


class NoFiles(Refusal):
    code = "no_files"


class NoHome(NoFiles):
    def __init__(self, session: Session) -> None:
        super().__init__(f"“{session}” has no workspace yet, and no node that could run it is open. Try again later.")


@dataclass(frozen=True)
class Folder:
    """A workspace or a volume, as one person reaches it."""

    row: Session | Volume
    user: User
    group: Group
    cluster: Cluster
    writable: bool
    errand: str = ""  # With one, it has a file server of its own, which can be dismissed without cutting off a copy.

    @property
    def id(self) -> str:
        return self.row.pk

    @property
    def namespace(self) -> str:
        return self.row.namespace or self.cluster.namespace_for(self.group)

    @property
    def size_bytes(self) -> int:
        """0 for a registered volume, which has no size."""
        return (self.row.workspace_gib if isinstance(self.row, Session) else self.row.size_gib or 0) * GIB


def of(row: Session | Volume, user: User) -> Folder:
    """Raises a `Refusal` unless the person may read it. Whoever has left its group can still read their own."""
    folder = _workspace(row, user) if isinstance(row, Session) else _volume(row, user)
    if folder.cluster.retired_at:
        raise NoFiles(f"{folder.cluster} has been taken out of service.")
    if not folder.cluster.is_open_to(user):
        raise Forbidden(admission.why_closed(folder.cluster))
    return folder


def _workspace(session: Session, user: User) -> Folder:
    if user.pk != session.owner_id:
        raise Forbidden("Only its owner can open a session's files.")
    if session.state == State.TERMINATED and not session.can_restore:
        raise NoFiles(f"The files of “{session}” are no longer kept.")
    if (cluster := session.cluster) is None:
        if (home := first_homes.of_workspace(session)) is None:
            raise NoHome(session)
        cluster = home.cluster
    return Folder(session, user, session.group, cluster, user.may_work_in(session.group) and not session.is_ended)


def _volume(volume: Volume, user: User) -> Folder:
    if volume.deleted_at:
        raise NoFiles(f"“{volume}” is deleted. Restore it first.")
    groups = [volume.group] if volume.group else user.working_groups().order_by("pk")
    rights = {group: found[volume.pk] for group in groups if volume.pk in (found := access.rights(user, group))}
    if rights:
        group = max(rights, key=lambda each: rights[each])
        return Folder(volume, user, group, volume.cluster, rights[group])
    if volume.group and access.may_only_read(user, volume):
        return Folder(volume, user, volume.group, volume.cluster, writable=False)
    raise Forbidden(f"Only those who can mount “{volume}” can open its files.")
