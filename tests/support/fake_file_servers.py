"""A fake cluster's file servers. Each is the real one, in a thread, on a temporary folder."""

import shutil
import socket
import tempfile
import threading
from dataclasses import asdict
from functools import cached_property
from pathlib import Path

from apps.runtimes.files.protocol import FileServerStatus
from apps.runtimes.files.server_script import FileServer
from apps.runtimes.protocol import Claim, FilesMissing, Unavailable
from apps.runtimes.volumes import VolumeRef


class FakeFileServers:
    def __init__(self, cluster):
        self._cluster = cluster
        self.running = {}  # A `FileServerRef`, to its spec and its node.
        self.ended = set()
        self.slow_to_start = False
        self.listens = False  # For a gateway, on a socket file.

    @cached_property
    def _disk(self):
        return tempfile.TemporaryDirectory(prefix="gshare-files-")

    def folder(self, row_or_id):
        """Where a session's or a volume's files are, for a test to read and write as a run would."""
        path = Path(self._disk.name, getattr(row_or_id, "pk", row_or_id))
        path.mkdir(exist_ok=True)
        return path

    def erase(self, folder_id):
        self.running = {ref: each for ref, each in self.running.items() if each[0].folder_id != folder_id}
        if "_disk" in vars(self):
            shutil.rmtree(self.folder(folder_id))

    def ensure(self, spec):
        cluster, volume = self._cluster, VolumeRef(spec.ref.namespace, spec.folder_id)
        cluster._answer_about_volumes()
        if spec.must_exist and spec.folder_id not in cluster.workspaces and volume not in cluster.volumes:
            raise FilesMissing(Claim(spec.folder_id, f"{spec.ref.namespace}/{spec.folder_id}"))
        if spec.ref not in self.running or spec.ref in self.ended or spec.node not in ("", self.running[spec.ref][1]):
            self.ended.discard(spec.ref)
            self.running[spec.ref] = spec, (node := spec.node or next(iter(spec.nodes), ""))
            if spec.source:
                cluster.volumes.setdefault(volume, (spec.source, node))
            elif spec.new_workspace_gib:
                cluster.workspaces.setdefault(spec.folder_id, node)
        return self._status(spec.ref)

    def connect(self, status):
        self._cluster._answer()
        if status.ref not in self.running or status.ref in self.ended:
            raise Unavailable("There is no such pod.")
        server = self._server(status.ref)
        ours, theirs = socket.socketpair()
        server._strangers.acquire()
        threading.Thread(target=server._answer, args=[theirs], daemon=True).start()
        return ours

    def all(self):
        self._cluster._answer()
        return tuple(map(self._status, self.running))

    def remove(self, ref):
        self._cluster._answer()
        self.running.pop(ref, None)

    def _server(self, ref):
        spec = self.running[ref][0]
        return FileServer(**asdict(spec.lock), root=str(self.folder(spec.folder_id)), read_only=spec.read_only)

    def _status(self, ref):
        spec, node = self.running[ref]
        address = "" if self.slow_to_start else f"{self._disk.name}/{ref.id}"
        if address and self.listens and not Path(address).exists():
            listener = socket.create_server(address, family=socket.AF_UNIX)
            threading.Thread(target=self._server(ref).serve, args=[listener], daemon=True).start()
        return FileServerStatus(ref, address, "Downloading the image.", spec.folder_id, node, ref in self.ended)
