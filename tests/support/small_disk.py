"""A real file system that a test can fill."""

import os
import subprocess
from contextlib import contextmanager, suppress
from itertools import count

from tests.support import needs


class SmallDisk:
    def __init__(self, path):
        self.path = path
        self._filling = path / "filling"
        self._names = count()

    def fill(self, *, inodes=False):
        self._filling.mkdir(exist_ok=True)
        with suppress(OSError), (self._filling / "bytes").open("ab", buffering=0) as file:
            while file.write(bytes(2**16)):
                pass
        with suppress(OSError):
            while inodes:
                (self._filling / str(next(self._names))).touch()
        assert os.statvfs(self.path).f_bavail == 0

    def empty(self):
        for path in self._filling.iterdir():
            path.unlink()


@contextmanager
def small_disk(path, *, mib):
    path.mkdir(exist_ok=True)
    options = f"size={mib}m,nr_inodes=3000"
    if subprocess.run([needs.program("mount"), "-t", "tmpfs", "-o", options, "tmpfs", path]).returncode:
        needs.missing("this user cannot mount a tmpfs")
    try:
        yield SmallDisk(path)
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)
