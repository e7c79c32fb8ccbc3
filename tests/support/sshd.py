"""OpenSSH's own server on loopback, for benchmarks to compare with."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support import needs
from tests.support.ports import free_port
from tests.support.waiting import wait_for


@contextmanager
def plain_sshd(person):
    """It yields ssh's options."""
    if not os.geteuid():  # As root it needs this empty folder, which its service would make.
        Path("/run/sshd").mkdir(0o755, exist_ok=True)
    port, host_key = free_port(), person.home / "host_key"
    person.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", host_key)
    settings = {"AuthorizedKeysFile": f"{person.key}.pub", "HostKey": host_key, "ListenAddress": f"127.0.0.1:{port}"}
    settings |= {"StrictModes": "no", "UsePAM": "no", "PidFile": "none", "Subsystem": "sftp internal-sftp"}
    options = [f"-oPort={port}", "-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null"]
    command = [needs.program("sshd"), "-D", "-e", "-f", os.devnull, *(f"-o{k}={v}" for k, v in settings.items())]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as sshd:
        try:
            wait_for(lambda: person.ssh(*options, "127.0.0.1", "true", check=False).returncode == 0, what="sshd")
            yield options
        finally:
            sshd.terminate()
