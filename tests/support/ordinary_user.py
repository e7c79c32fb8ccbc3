"""A lab's server as an ordinary user finds it, in a mount namespace of its own. Setting it up takes root.

It has a tun device that anybody may open, systemd-resolved's resolv.conf, and stand-ins for NVIDIA's device files.
"""

import os
import stat
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support import needs
from tests.support.own_network import STUB_RESOLVER

UID = 65534
_NULL = (1, 3)
_DEVICES = {"null": _NULL, "zero": (1, 5), "full": (1, 7), "random": (1, 8), "urandom": (1, 9), "tty": (5, 0)}
_DEVICES |= {"net/tun": (10, 200)} | {f"nvidia{end}": _NULL for end in ("ctl", "-uvm", *range(8))}


@contextmanager
def ordinary_user(folder):
    """Give the words that run a command as that user, whose own `folder` is."""
    checkout = Path(__file__).parents[2]
    subprocess.run(["chown", "-R", f"{UID}:{UID}", folder], check=True)
    command = [needs.program("unshare"), "--mount", "--propagation", "private", sys.executable, "-m", __name__]
    with subprocess.Popen(
        [*command, folder, checkout, sys.prefix, sys.base_prefix],
        cwd=checkout,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as holder:
        assert holder.stdout.readline() == b"ready\n"
        enter = ["nsenter", f"--target={holder.pid}", "--mount", "--wd"]
        yield [*enter, "setpriv", f"--reuid={UID}", f"--regid={UID}", "--clear-groups"]


def _mount(*arguments, descriptors=()):
    subprocess.run(["mount", "--no-canonicalize", *arguments], pass_fds=descriptors, check=True)


def _make_reachable(paths):
    """A folder on the way may be root's alone. It is covered by one that holds only what is needed."""
    descriptors = {path: os.open(path, os.O_PATH) for path in sorted({path.resolve() for path in paths})}
    for path, descriptor in descriptors.items():
        for parent in reversed(path.parents):
            if parent.exists() and not parent.stat().st_mode & stat.S_IXOTH:
                _mount("-t", "tmpfs", "-o", "mode=755", "cover", parent)
        if not path.exists():
            path.mkdir(parents=True)
            _mount("--rbind", f"/proc/self/fd/{descriptor}", path, descriptors=[descriptor])


def _set_up(folder, *others):
    os.umask(0o022)
    _make_reachable([folder, *others])
    _mount("-t", "tmpfs", "-o", "mode=755", "devices", "/dev")
    for name in ("net", "shm"):
        Path("/dev", name).mkdir()
    Path("/dev/shm").chmod(0o1777)
    for name, numbers in _DEVICES.items():
        os.mknod(f"/dev/{name}", stat.S_IFCHR, os.makedev(*numbers))
        Path("/dev", name).chmod(0o666)
    Path("/dev/pts").mkdir()
    _mount("-t", "devpts", "-o", "ptmxmode=666", "terminals", "/dev/pts")
    Path("/dev/ptmx").symlink_to("pts/ptmx")
    Path("/dev/resolv.conf").write_text(f"nameserver {STUB_RESOLVER}\noptions edns0 trust-ad\n")
    _mount("--bind", "/dev/resolv.conf", "/etc/resolv.conf")
    os.chdir(folder)


if __name__ == "__main__":
    _set_up(*map(Path, sys.argv[1:]))
    print("ready", flush=True)
    sys.stdin.read()
