"""Sending a project of 2,000 files again after one edit, beside rsync to a plain sshd on the same loopback."""

import os
import random
import sys
import time
from pathlib import Path
from statistics import median

from tests.support.researcher import Researcher
from tests.support.sshd import plain_sshd
from tests.support.waiting import wait_for

FILES, ROUNDS = 2000, int(os.environ.get("ROUNDS", "11"))
MOST_RATIO = 1.5
IGNORED = ["__pycache__/", "*.py[cod]", ".venv/", "/runs/", "docs/_build/", *(f"*.kind{n}" for n in range(150))]
SEND = "from gsharectl import Client; Client().projects.send('project')"


def make_project(folder):
    draw, words = random.Random(1), Path(random.__file__).read_text().split()
    for number in range(FILES - 1):
        (path := folder / f"part{number % 10}/package{number % 100}/module{number}.py").parent.mkdir(
            parents=True, exist_ok=True
        )
        path.write_text(" ".join(draw.choices(words, k=draw.randint(50, 2000))))
    (folder / ".gitignore").write_text("\n".join(IGNORED))
    return path


def test_resending_after_one_edit(server, tmp_path):
    api = server.start(demo=True).api("user1@example.org")
    person = Researcher.signed_in(tmp_path / "laptop", server, api)
    edited = make_project(person.home / "project")
    # The jobs wait for this one, so that none starts while another is timed.
    first = person.json("run", "--", "sleep", "3600")["id"]
    wait_for(lambda: api.get(f"/jobs/{first}")["state"] == "running", interval=0.2)

    with plain_sshd(person) as options:
        shell = " ".join([*person.ssh_command(), *options])
        rsync = ["rsync", "-az", "--delete", "--filter=:- .gitignore", "-e", shell, "project/"]
        ways = {
            "rsync": lambda: person.run(*rsync, f"127.0.0.1:{tmp_path}/copy"),
            "sending": lambda: person.run(sys.executable, "-c", SEND),
            "run --workdir": lambda: person.ctl("run", "--workdir", "project", "--after", first, "--", "true"),
            "run without it": lambda: person.ctl("run", "--after", first, "--", "true"),
        }
        seconds = {name: [] for name in ways}
        for _ in range(1 + ROUNDS):
            for name, way in ways.items():
                with edited.open("a") as file:
                    file.write("edit\n")
                began = time.perf_counter()
                way()
                seconds[name].append(time.perf_counter() - began)

    again = {name: median(each[1:]) for name, each in seconds.items()}
    print(f"\n{FILES:,} files, {api.results('/projects')[0]['size_bytes'] / 2**20:.0f} MiB, whole process")
    for name, each in seconds.items():
        ratio = again[name] / again["rsync"]
        print(f"{name:15} first {each[0]:5.2f} s   after one edit {again[name]:5.3f} s   {ratio:.2f} x rsync")
    assert again["sending"] < MOST_RATIO * again["rsync"]
