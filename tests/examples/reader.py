"""Someone who follows a page of the manual, with a computer that has only what the page may count on."""

import re
import shlex
import subprocess
import sys

from tests.support import needs
from tests.support.researcher import Researcher
from tests.support.server import CHECKOUT

TOOLS = (
    "bash cat cp cut date env grep head jq ls mkdir mv rm rsync sed seq sh sha256sum sleep tail tar tee touch tr true "
    "wc xargs"
)
PROJECT = {
    "train.py": """\
import json, os
if folder := os.environ.get("GSHARE_OUTPUT"):
    with open(os.path.join(folder, "result.json"), "w") as file:
        json.dump({"loss": 0.5}, file)
print("Trained.")
""",
    "report.py": 'import os\nos.makedirs("results", exist_ok=True)\nopen("results/report.txt", "w").write("Done.")\n',
    "requirements.txt": "",
}


class Reader:
    def __init__(self, home, server, token, *, is_operator):
        self.server, self.person, self.project = server, Researcher(home), home / "project"
        self.project.mkdir()
        for name, text in PROJECT.items():
            (self.project / name).write_text(text)
        (home / ".ssh/config").touch()
        if is_operator:
            (self.project / ".data-demo").symlink_to(server.data_dir)  # As after `make demo`.
        programs = (
            {name: [needs.program(name)] for name in TOOLS.split()}
            | {
                "python": [sys.executable],
                "gsharectl": [sys.executable, "-m", "gsharectl"],
                "curl": [needs.program("curl"), "-sS", "--fail"],  # Or a refusal would pass for a success.
                "ssh": [needs.program("ssh"), *self.person.ssh_command()[1:]],
                **({"gshare": server.command} if is_operator else {}),
            }
        )
        (folder := home / "bin").mkdir()
        for name, command in programs.items():
            (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
            (folder / name).chmod(0o755)
        self.env = (server.env if is_operator else {}) | self.person.env
        self.env |= {"PATH": str(folder), "PYTHONPATH": str(CHECKOUT), "BROWSER": "true", "LANG": "C.UTF-8"}
        self.env |= {"GSHARE_URL": server.url, "GSHARE_TOKEN": token, "TOKEN": token}

    def follow(self, script, *, group_id):
        script = re.sub(r"https://gshare\.example\.org|http://127\.0\.0\.1:8000", self.server.url, script)
        script = script.replace("grp_01J…", group_id)
        code = re.sub(r"\s# .*", "", script)
        others = [url for url in re.findall(r"\w+://[^\s/'\"]+", code) if url != self.server.url]
        assert not others, "An example that is run may reach only the demo."
        command = [needs.program("bash"), "-e", "-o", "pipefail", "-c", script]
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(command, env=self.env, cwd=self.project, text=True, timeout=600, **options)
        assert done.returncode == 0, f"Exit code {done.returncode}, after:\n{done.stdout[-4000:]}"
