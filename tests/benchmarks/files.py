"""One large file by `gsharectl cp`, beside scp to the same session, and scp to a plain sshd on the same loopback."""

import os
import sys
import time
from pathlib import Path
from statistics import median

import psutil

from tests.files.processes import file_server_at
from tests.support.researcher import Researcher
from tests.support.sshd import plain_sshd

MIB = int(os.environ.get("MIB", "512"))
ROUNDS = 3
GOAL, MOST_MB = 0.8, 100


def peak_mb(process):
    with Path(f"/proc/{process.pid}/status").open() as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1000


def test_large_file(server, tmp_path):
    api = server.start(demo=True).api("user1@example.org")
    person = Researcher.signed_in(tmp_path / "laptop", server, api)
    session = api.wait_until(api.post("/sessions", {"name": "work"}), "running")
    home, plain = server.data_dir / "local/workspaces" / session["id"], tmp_path / "plain"
    plain.mkdir()
    with (person.home / "large").open("wb") as file:
        file.writelines([os.urandom(2**20)] * MIB)
    person.ctl("ls", "work")
    gateway, client_mb, server_mb = psutil.Process(server.processes[0].pid), [], []
    before_mb = gateway.memory_info().rss / 1e6

    def cp(*paths):
        measured = "import sys; from gsharectl.cli import main; assert not main(sys.argv[1:])"
        measured += "; print(next(l for l in open('/proc/self/status') if l.startswith('VmHWM')).split()[1])"
        client_mb.append(int(person.run(sys.executable, "-c", measured, "cp", *paths).stdout.split()[-1]) / 1000)

    def rate(copy, source, target, result):
        result.unlink(missing_ok=True)
        began = time.perf_counter()
        copy(source, target)
        seconds = time.perf_counter() - began
        assert result.stat().st_size == MIB * 2**20
        if copy is cp:
            server_mb.append(peak_mb(file_server_at(next((server.data_dir / "local/files").iterdir()))))
        return MIB / seconds

    with plain_sshd(person) as options:
        ways = {
            "gsharectl cp": (cp, "work:large", home),
            "scp through the gateway": (
                lambda *paths: person.run("scp", *person.ssh_command()[1:], *paths),
                "work.gshare:large",
                home,
            ),
            "scp to a plain sshd": (
                lambda *paths: person.run("scp", *person.ssh_command()[1:], *options, *paths),
                f"127.0.0.1:{plain}/large",
                plain,
            ),
        }
        rates = {(name, direction): [] for name in ways for direction in ("up", "down")}
        for _ in range(ROUNDS):
            for name, (copy, remote, folder) in ways.items():
                rates[name, "up"].append(rate(copy, "large", remote, folder / "large"))
                rates[name, "down"].append(rate(copy, remote, "back", person.home / "back"))

    print(f"\n{MIB:,} MiB, median of {ROUNDS}, whole command")
    for name in ways:
        print(f"{name:24} up {median(rates[name, 'up']):5.0f} MiB/s   down {median(rates[name, 'down']):5.0f} MiB/s")
    memory = {
        "gsharectl": max(client_mb),
        "file server": max(server_mb),
        "growth of gshare up": gateway.memory_info().rss / 1e6 - before_mb,
    }
    print("Memory:", ", ".join(f"{name} {mb:.0f} MB" for name, mb in memory.items()))
    assert max(memory.values()) < MOST_MB
    for direction in ("up", "down"):
        best_scp = max(median(rates[name, direction]) for name in ways if name.startswith("scp"))
        assert median(rates["gsharectl cp", direction]) >= GOAL * best_scp
