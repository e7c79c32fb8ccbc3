"""A person at their own computer, with `gsharectl`, OpenSSH and rsync."""

import json
import os
import subprocess
import sys

from tests.support import needs
from tests.support.server import CHECKOUT


class Researcher:
    def __init__(self, home):
        needs.program("rsync")
        self.home, self.key = home, home / ".ssh/id_ed25519"
        self.key.parent.mkdir(mode=0o700, parents=True)
        self.env = {"PATH": os.environ["PATH"], "HOME": str(home), "PYTHONPATH": str(CHECKOUT)}
        self.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.key)

    @classmethod
    def signed_in(cls, home, server, api):
        """With this API client's token, and their SSH set up."""
        person = cls(home)
        person.api = api
        person.ctl("login", server.url, stdin=api.headers["Authorization"].removeprefix("Bearer "))
        person.ctl("ssh-config", "--yes")
        return person

    def run(self, *command, stdin="", check=True):
        command = list(map(str, command))
        done = subprocess.run(
            command, input=stdin, env=self.env, cwd=self.home, capture_output=True, text=True, timeout=180
        )
        assert done.returncode == 0 or not check, f"{command} exited with {done.returncode}: {done.stderr}"
        return done

    def ctl(self, *arguments, **options):
        return self.run(sys.executable, "-m", "gsharectl", *arguments, **options)

    def json(self, *arguments):
        return json.loads(self.ctl("--json", *arguments).stdout.splitlines()[-1])

    def ssh_command(self, key=None):
        """OpenSSH finds ~/.ssh through the account and not through HOME, so this names what it would find there."""
        config = self.home / ".ssh/config"
        return ["ssh", "-F", str(config), "-i", str(key or self.key), "-oIdentitiesOnly=yes", "-oBatchMode=yes"]

    def ssh(self, *arguments, key=None, **options):
        return self.run(*self.ssh_command(key), *arguments, **options)

    def rsync(self, *arguments, **options):
        return self.run("rsync", "-a", "-e", " ".join(self.ssh_command()), *arguments, **options)
