"""Reaching the files of a workspace or a volume, whether or not anything runs.

A file server is started on demand and ends by itself, so it has no row. It runs as the person, with their rights.
"""

import hashlib
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from http import HTTPStatus

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from apps.catalog.models import Image
from apps.catalog.services import registry_credentials
from apps.core import secret_store
from apps.core.errors import Refusal
from apps.core.suspension import refuse_if_suspended
from apps.core.tasks import nudge
from apps.core.wording import listed
from apps.fleet import runtimes
from apps.fleet.models import Cluster, Node
from apps.fleet.services import inventory
from apps.runtimes.files import greeting, program
from apps.runtimes.files.protocol import FileServerRef, FileServerSpec, FileServerStatus
from apps.runtimes.files.routes_script import SIZE_HEADER
from apps.runtimes.protocol import FilesMissing, OfferUnusable, Rejected, RuntimeFailure
from apps.runtimes.relay import RelayLock
from apps.runtimes.volumes import Identity
from apps.sessions.models import Run, RunQuerySet, Session
from apps.sessions.services import timeline
from apps.sessions.workspaces import first_homes
from apps.sessions.workspaces.folders import Folder, NoFiles, NoHome
from apps.storage.models import PosixIdentity, Volume
from gsharectl.transfer.entries import FileError, Interrupted
from gsharectl.transfer.remote import NO_FILES_YET, RemoteFolder, Way

WAIT_SECONDS = 20
_POLL_SECONDS = 0.3


class NotYet(Refusal):
    code = "not_yet"
    status = HTTPStatus.SERVICE_UNAVAILABLE


class NoFilesYet(Refusal):
    """Only to look must not tie a new workspace or volume to a node."""

    code = NO_FILES_YET
    status = HTTPStatus.NOT_FOUND


class CannotServe(Refusal):
    code = "cannot_serve_files"


@dataclass(frozen=True)
class Server:
    status: FileServerStatus

    @property
    def credential(self) -> str:
        return _secrets(self.status.ref)[0]

    @property
    def countersign(self) -> str:
        return _secrets(self.status.ref)[1]


def files_of(folder: Folder, *, wait_seconds: float = WAIT_SECONDS) -> RemoteFolder:
    """For a task or a view, outside any transaction. Its calls raise `Interrupted` for "not now", or `FileError`.

    A call waits up to `wait_seconds` for the server to start. The start goes on after that, so a later call finds it.
    """
    known: list[Server] = []

    def connect(adds: bool) -> Way:
        deadline = time.monotonic() + wait_seconds
        while True:
            was_known = bool(known)
            try:
                server = known.pop() if known else start(folder, adds=adds)
                connection = runtimes.runtime_for(folder.cluster).file_servers.connect(server.status)
                greeted = greeting.greet(connection, server.credential, server.countersign)
            except (Refusal, RuntimeFailure) as error:
                if isinstance(error, Refusal | Rejected) and not isinstance(error, NotYet):
                    raise FileError(getattr(error, "code", CannotServe.code), str(error)) from None
                if not was_known:  # That one may only have ended for want of use.
                    if time.monotonic() >= deadline:
                        raise Interrupted(str(error)) from None
                    time.sleep(_POLL_SECONDS)
            else:
                known.append(server)
                return Way(greeted, "/", {SIZE_HEADER: str(folder.size_bytes)})

    return RemoteFolder(connect)


def start(folder: Folder, *, adds: bool) -> Server:
    """Return a server that runs, or raise `NotYet` and leave it starting. `adds` is whether files may be added."""
    refuse_if_suspended()
    if folder.cluster.last_error:
        raise NotYet(f"{folder.cluster} does not answer just now.")
    row = _claim_volume(folder, adds=adds) if isinstance(folder.row, Volume) else _claim_workspace(folder, adds=adds)
    check_node(replace(folder, row=row))
    spec = _spec(replace(folder, row=row))
    try:
        status = runtimes.runtime_for(folder.cluster).file_servers.ensure(spec)
    except (FilesMissing, OfferUnusable):
        raise NoFiles(f"The files of “{folder.row}” are missing from their storage. Ask an admin.") from None
    except Rejected as refusal:
        raise CannotServe(str(refusal)) from None
    except RuntimeFailure as failure:
        raise NotYet(str(failure)) from None
    if not status.address or status.is_over:
        raise NotYet(f"The file server is starting. {status.reason}".strip())
    if isinstance(row, Volume) and row.group_id and not row.opened_at:
        Volume.objects.filter(pk=row.pk).update(opened_at=timezone.now())
        nudge("locate_volume", row.pk)
    elif isinstance(row, Session) and not spec.must_exist:
        Session.objects.filter(pk=row.pk).update(opened_at=timezone.now())
        nudge("locate_workspace", row.pk)
    return Server(status)


def check_node(folder: Folder) -> None:
    """A server runs only on nodes that its group may use, or beside a run that is still there."""
    row, group = folder.row, folder.group
    if not (tied := row.workspace_nodes if isinstance(row, Session) else row.nodes) or folder.cluster.is_local:
        return
    nodes = Node.objects.filter(cluster=folder.cluster, name__in=tied, deleted=False).select_related("pool")
    tenants = {node.pool.tenant_id if node.pool else None for node in nodes}
    if tenants and tenants.isdisjoint([None, group.pk, group.organization_id]) and not _node_of_run(folder.id):
        raise CannotServe(
            f"The files of “{row}” are on {listed(tied, 3)}, which is dedicated to another group. They are kept there. "
            "Ask an admin to open it to your group."
        )


def dismiss(folder: Folder) -> None:
    """End the server of an errand that is done. If this fails, it ends by itself a little later."""
    with suppress(RuntimeFailure):
        runtimes.runtime_for(folder.cluster).file_servers.remove(_ref(folder, _identity(folder)))


def nudge_tidying() -> None:
    for cluster_id in Cluster.objects.registered().filter(last_error="").values_list("pk", flat=True):
        nudge("tidy_file_servers", cluster_id)


def tidy(cluster_id: str) -> None:
    """Remove those that have ended, and any that began just as a run took their folder to another node."""
    if cluster := Cluster.objects.registered().filter(pk=cluster_id).first():
        servers = runtimes.runtime_for(cluster).file_servers
        for status in servers.all():
            if status.is_over or (status.node and _node_of_run(status.folder_id) not in ("", status.node)):
                servers.remove(status.ref)


def _claim_workspace(folder: Folder, *, adds: bool) -> Session:
    """A session that has never run is tied to where its workspace is about to be made, as a first run would tie it."""
    session = Session.objects.get(pk=folder.id)
    if (has_files := session.has_files) and session.cluster_id == folder.cluster.pk:
        return session
    if not (has_files or (adds and folder.writable)):
        raise NoFilesYet(f"“{session}” has no files yet.")
    with transaction.atomic():
        inventory.lock_fleet()
        session = timeline.lock_session(folder.id)
        if session.is_ended:
            raise NoFiles(f"“{session}” has been terminated.")
        if session.runs.live().exists():  # That start makes the workspace, or may yet need another node.
            raise NotYet(f"“{session}” is starting for the first time.")
        if not (session.has_files or session.workspace_nodes):
            if (home := first_homes.of_workspace(session)) is None:
                raise NoHome(session)
            session.cluster, session.workspace_nodes = home.cluster, [home.node]
        if session.cluster != folder.cluster:
            raise NotYet(f"“{session}” has just gone to another cluster.")
        session.cluster_was_chosen, session.namespace = True, replace(folder, row=session).namespace
        session.save(update_fields=["cluster", "cluster_was_chosen", "namespace", "workspace_nodes"])
    return session


def _claim_volume(folder: Folder, *, adds: bool) -> Volume:
    """Record where a claim is about to be made, so that erasing the volume finds it, and no session goes elsewhere."""
    volume = Volume.objects.with_related().filter(pk=folder.id).live().first()
    if volume and volume.group_id and not _has_files(volume) and not (adds and folder.writable):
        raise NoFilesYet(f"“{volume}” has no files yet.")
    if volume and replace(folder, row=volume).namespace in (volume.opened_in or {}):
        return volume
    with transaction.atomic():
        inventory.lock_fleet()
        if (volume := Volume.objects.with_related().locked().filter(pk=folder.id).live().first()) is None:
            raise NoFiles(f"“{folder.row}” is deleted. Restore it first.")
        namespace = replace(folder, row=volume).namespace
        volume.opened_in = (volume.opened_in or {}) | {namespace: folder.group.pk}
        if volume.size_gib:
            volume.namespace, volume.claimed_gib = namespace, volume.claimed_gib or volume.size_gib
        is_free = not (volume.any_node or volume.nodes or _has_files(volume) or folder.cluster.is_local)
        if is_free:
            node = _node_of_run(volume.pk) or first_homes.of_volume(volume, folder.user, folder.group)
            volume.nodes = [node] if node else None
        volume.save(update_fields=["opened_in", "namespace", "claimed_gib", "nodes"])
    return volume


def _has_files(volume: Volume) -> bool:
    return Volume.objects.filter(pk=volume.pk).with_files().exists()


def _spec(folder: Folder) -> FileServerSpec:
    row, identity = folder.row, _identity(folder)
    ref = _ref(folder, identity)
    has_files = row.has_files if isinstance(row, Session) else _has_files(row)
    spec = FileServerSpec(
        ref,
        RelayLock.for_credential(*_secrets(ref)),
        folder.id,
        source=row.source if isinstance(row, Volume) else None,
        must_exist=has_files,
        read_only=not folder.writable,
        group_id=folder.group.pk,
        user_id=folder.user.pk,
        identity=identity,
        new_workspace_gib=row.workspace_gib if isinstance(row, Session) and not has_files else 0,
    )
    if folder.cluster.is_local:
        return spec
    image, nodes = _image(), first_homes.usable_nodes(folder.id, folder.cluster, folder.group)
    tied = row.workspace_nodes if isinstance(row, Session) else row.nodes
    return replace(
        spec,
        image=image.reference if image else "",
        registry_credentials=registry_credentials(image) if image else "",
        one_node_at_a_time=isinstance(row, Session) or not row.any_node,
        node=_node_of_run(folder.id),
        nodes=tuple([node for node in tied or () if node in nodes] or nodes),
    )


def _ref(folder: Folder, identity: Identity) -> FileServerRef:
    facts = f"{folder.id} {folder.namespace} {folder.user.pk} {identity} {folder.writable} {program.VERSION}"
    digest = hashlib.sha256(f"{facts}{folder.errand}".encode()).hexdigest()
    return FileServerRef(folder.namespace, f"files_{digest[:24]}")


def _secrets(ref: FileServerRef) -> tuple[str, str]:
    return secret_store.derive("files-credential", ref.id), secret_store.derive("files-countersign", ref.id)


def _identity(folder: Folder) -> Identity:
    """After a change of UID, a workspace's files are the former one's until its next run hands them over."""
    identity = PosixIdentity.of(folder.user.pk)
    if isinstance(folder.row, Session):
        ran = folder.row.runs.filter(ready_at__isnull=False).order_by("-ready_at", "-pk")
        return replace(identity, uid=ran.values_list("uid", flat=True).first() or identity.uid)
    return identity


def _image() -> Image | None:
    """One with an app has Python, and nodes pull the default ahead of need."""
    images = Image.objects.in_catalog().filter(enabled=True, deleted_at=None).exclude(reference__startswith="/")
    return next((image for image in images.order_by("-is_default", "pk") if image.apps), None)


def _runs_with(folder_id: str) -> RunQuerySet:
    """Those that keep it from other nodes. One that is starting may have yet to be given its mounts."""
    single = Volume.objects.filter(pk=folder_id, any_node=False)
    has_it = Q(session=folder_id) | Q(mounts__volume__in=single) | Q(session__volumes__in=single)
    return Run.objects.live().filter(has_it)


def _node_of_run(folder_id: str) -> str:
    return _runs_with(folder_id).order_by("pk").values_list("node__name", flat=True).first() or ""
