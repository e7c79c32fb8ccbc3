"""File servers on this machine: each is a process in a sandbox that sees one folder. Its only state is its socket."""

import errno
import fcntl
import os
import select
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import cast

from apps.core.disk_room import Room
from apps.runtimes.files import program
from apps.runtimes.files.protocol import MOST_SERVERS_EACH, Connection, FileServerRef, FileServerSpec, FileServerStatus
from apps.runtimes.local import folders, host_paths, spare_room
from apps.runtimes.local.sandbox import bubblewrap, plan
from apps.runtimes.local.sandbox.plan import SandboxConfig
from apps.runtimes.protocol import REQUEST_TIMEOUT_SECONDS, Claim, FilesMissing, OfferUnusable, Rejected, Unavailable
from apps.runtimes.volumes import HostFolder, NewStorage
from gsharectl.transfer.stream import QUIET_SECONDS

_IS_LINUX = sys.platform == "linux"
_IN_BACKGROUND = ("/bin/sh", "-c", '"$@" &', "sh")  # So that the server has no child to reap later.


class LocalFileServers:
    """Implements `files.protocol.FileServers`. `guard` turns the system's errors into the protocol's."""

    def __init__(
        self,
        root: Path,
        sandbox: Callable[[], SandboxConfig | None],
        private: Sequence[Path],
        guard: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._root, self._sockets = root, root / "files"
        self._sandbox, self._private, self._guard = sandbox, private, guard

    def ensure(self, spec: FileServerSpec) -> FileServerStatus:
        with self._guard():
            folder, found = self._folder(spec)
            # A folder that an admin has put back is another, which an earlier server's sandbox would not see.
            path = self._sockets / f"{spec.ref.id}.{spec.user_id[-8:]}.{found.st_ino:x}"
            if not _is_listening(path):
                sandbox = self._sandbox()
                with self._alone():
                    if not _is_listening(path):
                        self._make_way(spec)
                        self._start(spec, path, folder, found, sandbox)
        return FileServerStatus(spec.ref, str(path))

    def connect(self, status: FileServerStatus) -> Connection:
        with self._guard():
            return cast(Connection, _dial(Path(status.address)))

    def all(self) -> tuple[FileServerStatus, ...]:
        with self._guard():
            return tuple(
                FileServerStatus(FileServerRef("", path.name.partition(".")[0]), is_over=not _is_listening(path))
                for path in self._sockets.glob("files_*")
            )

    def remove(self, ref: FileServerRef) -> None:
        with self._guard():
            for path in self._sockets.glob(f"{ref.id}.*"):
                path.unlink(missing_ok=True)

    def _folder(self, spec: FileServerSpec) -> tuple[Path, os.stat_result]:
        if isinstance(spec.source, HostFolder):
            try:
                return (folder := Path(spec.source.path)), host_paths.check_folder(folder, self._private)
            except Rejected as error:
                raise OfferUnusable(str(error), volume_id=spec.folder_id) from None
        if not (spec.source is None or isinstance(spec.source, NewStorage)) or not spec.folder_id.isidentifier():
            raise Rejected("The local runtime cannot open this volume.")
        folder = self._root / ("volumes" if spec.source else "workspaces") / spec.folder_id
        if not folder.is_dir():
            if spec.must_exist:
                raise FilesMissing(Claim(spec.folder_id, str(folder)))
            folders.make_private(self._root)
            folders.make_private(folder)
        folders.reopen(folder)
        return folder, folder.stat()

    def _make_way(self, spec: FileServerSpec) -> None:
        self.remove(spec.ref)
        theirs = []
        for path in self._sockets.glob(f"*.{spec.user_id[-8:]}.*"):
            with suppress(FileNotFoundError):
                theirs.append((_is_listening(path), path.stat().st_mtime, path))
        for *_, path in sorted(theirs, reverse=True)[MOST_SERVERS_EACH - 1 :]:
            path.unlink(missing_ok=True)

    def _start(
        self, spec: FileServerSpec, path: Path, folder: Path, found: os.stat_result, sandbox: SandboxConfig | None
    ) -> None:
        with ExitStack() as stack:
            listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            with _short(path) as address:
                self._even_if_full(lambda: listener.bind(address))
            listener.listen(1024)
            descriptors, socket_file = [listener.fileno()], str(path)
            if _IS_LINUX:  # The sandbox does not show it.
                descriptors.append(os.open(path, os.O_PATH))
                stack.callback(os.close, descriptors[-1])
                socket_file = f"/proc/self/fd/{descriptors[-1]}"
            env = program.environment(
                spec.lock,
                listener=listener.fileno(),
                socket=socket_file,
                root=str(plan.HOME if sandbox else folder),
                inode=[found.st_dev, found.st_ino],
                known_as=[str(folder), *([] if spec.source else [str(plan.HOME)])],
                read_only=spec.read_only,
                keep_free_bytes=Room.at(folder).least_free_bytes,  # gShare's own data may be on this disk.
            )
            command = [sys.executable, *program.PYTHON_ARGUMENTS]
            if sandbox:
                one_folder = plan.for_files(sandbox, folder, writable=not spec.read_only)
                command, inherited = stack.enter_context(bubblewrap.command(one_folder, command))
                descriptors += inherited
            if (said := _launch(command, env, descriptors)) != b"ready\n":
                path.unlink(missing_ok=True)
                reason = " ".join(said.decode(errors="replace").split())[-300:] or "it did not start in time"
                raise Unavailable(f"The file server failed: {reason.rstrip('.')}.")

    def _even_if_full(self, make: Callable[[], None]) -> None:
        try:
            make()
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            spare_room.give_if_needed(self._root / "spare")
            make()

    @contextmanager
    def _alone(self) -> Iterator[None]:
        self._even_if_full(lambda: folders.make_private(self._sockets))
        descriptor = os.open(self._sockets, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # A child that another thread is just starting shares it.
            os.close(descriptor)


def _launch(command: list[str], env: dict[str, str], descriptors: list[int]) -> bytes:
    """Return the first that it says."""
    with subprocess.Popen(  # noqa: S603 - our own script
        [*_IN_BACKGROUND, *command],
        env=env | {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ},
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        pass_fds=descriptors,
        start_new_session=True,
    ) as starter:
        assert starter.stdout  # noqa: S101 - it is a pipe
        said, waiting = b"", select.poll()
        waiting.register(starter.stdout, select.POLLIN)
        while not said.endswith(b"ready\n") and waiting.poll(REQUEST_TIMEOUT_SECONDS * 1000):
            if not (more := os.read(starter.stdout.fileno(), 4096)):
                break
            said += more
        return b"ready\n" if said.endswith(b"ready\n") else said


@contextmanager
def _short(path: Path) -> Iterator[str]:
    """A socket's path can have only about 100 bytes."""
    descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}/{path.name}" if _IS_LINUX else str(path)
    finally:
        os.close(descriptor)


def _dial(path: Path) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(QUIET_SECONDS)
        with _short(path) as address:
            connection.connect(address)
    except OSError:
        connection.close()
        raise
    return connection


def _is_listening(path: Path) -> bool:
    try:
        _dial(path).close()
    except (FileNotFoundError, ConnectionRefusedError):
        return False
    return True
