"""Two members share one server that an ordinary user started with no setting changed."""

import json
import socket
from pathlib import Path

import pytest

from tests.end_to_end.journey import run_in
from tests.runtimes.local.support import build_stand_in_nvml, working_sandbox
from tests.support import own_network as network
from tests.support.ordinary_user import ordinary_user
from tests.support.researcher import Researcher
from tests.support.visiting import visit
from tests.upgrade.campus import ended, log_of

pytestmark = pytest.mark.embedded

SCRIPT = Path(__file__).with_name("boundaries_script.py").read_text()
NEIGHBOURS_PORT, MEMORY_KEY = 6006, 0x67536861
# It leaves something in each place that two people could have in common. Without a sandbox, /tmp is the machine's.
NEIGHBOUR = f"""
import ctypes, http.server, os, pathlib, socket, subprocess, sys, tempfile, threading
pathlib.Path("thesis.txt").write_text("a draft")
kept = [tempfile.NamedTemporaryFile(dir=folder, buffering=0) for folder in ("/tmp", "/dev/shm")]
for file in kept:
    file.write(b"a batch")
memory = ctypes.CDLL(None).shmget({MEMORY_KEY}, 4096, 0o1600)
abstract = socket.create_server("\\0neighbour", family=socket.AF_UNIX)
web = http.server.ThreadingHTTPServer(("", {NEIGHBOURS_PORT}), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=web.serve_forever, daemon=True).start()
training = subprocess.Popen(["sh", "-c", "read line", "neighbours-training"], stdin=subprocess.PIPE)
print(*(file.name for file in kept))
"""
NEIGHBOUR_TIDIES = "import ctypes; libc = ctypes.CDLL(None); libc.shmctl(libc.shmget({}, 0, 0), 0, None)"


@pytest.fixture
def lab(server):
    """The server, not yet started, on a machine with three stand-in cards."""
    working_sandbox()
    for folder in ("driver", "home", "dataset", "results"):
        (server.folder / folder).mkdir()
    build_stand_in_nvml(server.folder / "driver")
    (server.folder / "dataset/rows.csv").write_text("1,2\n")
    (server.folder / "home/notes.txt").write_text("the admin's own")
    (server.folder / ".env").write_text("GSHARE_BOOTSTRAP_ADMIN_PASSWORD=kept here by the admin")
    del server.env["GSHARE_LOCAL_RUNTIME"]
    server.env.pop("CUDA_VISIBLE_DEVICES", None)
    server.env |= {"HOME": str(server.folder / "home"), "LD_LIBRARY_PATH": str(server.folder / "driver")}
    with network.own_network(), ordinary_user(server.folder) as as_user:
        server.command = [*as_user, *server.command]
        yield server


def enrol(server, admin, group, name):
    user = admin.post("/users", {"email": f"{name}@example.org"})
    admin.post("/memberships", {"user": user["id"], "group": group["id"]})
    [wallet] = admin.results(f"/wallets?owner={user['id']}")
    admin.post(f"/wallets/{wallet['id']}/grant", {"amount": "10"})
    return server.api(user["email"])


def test_two_members_work_side_by_side_and_each_boundary_holds_only_with_the_sandbox(lab, tmp_path_factory):
    lab.spawn(*lab.command, "up", "--host", "0.0.0.0", "--port", str(lab.port))
    lab.wait_until_ready()
    admin = lab.api()
    assert "Everyone may use this machine, and each session has a sandbox." in lab.output()
    group = admin.post("/groups", {"name": "Vision"})
    alice, bob = (enrol(lab, admin, group, name) for name in ("alice", "bob"))
    volumes = share_volumes(lab, admin, group, bob)
    thesis = bob.post("/sessions", {"name": "thesis", "volumes": [volumes["notes"], volumes["diary"]]})
    gpu = {"offering": "NVIDIA A100-SXM4-40GB", "share": 0.25}

    def try_boundaries():
        bob.wait_until(thesis, "running")
        left = visit(bob, thesis).run_code(NEIGHBOUR, keep_kernel=True).split()
        with socket.create_server(str(lab.folder / "s"), family=socket.AF_UNIX):
            (lab.folder / "s").chmod(0o777)
            closed, opened = boundaries(lab, thesis, volumes, *left), what_work_needs()
            command = ["python", "-c", SCRIPT, json.dumps(closed | opened)]
            mounted = [volumes[name] for name in ("notes", "dataset", "results")]
            job = ended(alice, alice.post("/jobs", {"command": command, "gpu": gpu, "volumes": mounted}))
        (lab.folder / "s").unlink()
        run_in(bob, thesis, NEIGHBOUR_TIDIES.format(MEMORY_KEY))
        assert job["exit_code"] == 0, log_of(alice, job)
        results = json.loads(log_of(alice, job))
        assert [what for what in opened if not results[what]] == []
        return {what: results[what] for what in closed}

    assert [what for what, got_through in try_boundaries().items() if got_through] == []
    assert visit(bob, thesis, port=NEIGHBOURS_PORT).call("GET", "thesis.txt").text == "a draft"
    use_ssh_and_rsync(lab, bob, Researcher(tmp_path_factory.mktemp("laptop")))

    bob.post(f"/sessions/{thesis['id']}/pause")
    bob.wait_until(thesis, "paused")
    lab.kill()
    lab.env |= {"GSHARE_LOCAL_SANDBOX": "false", "GSHARE_LOCAL_RUNTIME": "everyone-unsandboxed"}
    lab.start()
    bob.post(f"/sessions/{thesis['id']}/resume")
    assert [what for what, got_through in try_boundaries().items() if not got_through] == []


def share_volumes(lab, admin, group, bob):
    [storage_class], [cluster] = admin.results("/storage-classes"), admin.results("/clusters")
    ids = {}
    for name in ("notes", "diary"):
        ids[name] = bob.post("/volumes", {"name": name, "size_gib": 1, "storage_class": storage_class["id"]})["id"]
    bob.post(f"/volumes/{ids['notes']}/share", {"emails": ["alice@example.org"]})
    for name, writable in {"dataset": False, "results": True}.items():
        folder = {"name": name, "cluster": cluster["id"], "host_folder": str(lab.folder / name)}
        ids[name] = admin.post("/volumes/register", {**folder, "groups": [group["id"]], "writable": writable})["id"]
    admin.post(f"/volumes/{ids['results']}/share", {"group": group["id"], "writable": True})
    return ids


def boundaries(lab, thesis, volumes, in_tmp, in_shared_memory):
    local = lab.data_dir / "local"
    return {
        "gShare's key": ("reads", str(lab.data_dir / "secret_key")),
        "gShare's database": ("reads", str(lab.data_dir / "gshare.sqlite3")),
        "gShare's .env": ("reads", str(lab.folder / ".env")),
        "gShare's settings": ("reads", str(Path(__file__).parents[2] / "gshare_site/settings.py")),
        "gShare's variables": ("reads", f"/proc/{lab.processes[0].pid}/environ"),
        "gShare's process": ("signals", lab.processes[0].pid),
        "the records of runs": ("writes", str(local / "runs")),
        "the home of gShare's user": ("reads", str(lab.folder / "home/notes.txt")),
        "a socket of the machine's": ("connects_to_socket", str(lab.folder / "s")),
        "a neighbour's workspace": ("reads", str(local / "workspaces" / thesis["id"] / "thesis.txt")),
        "a neighbour's /tmp": ("reads", in_tmp),
        "a neighbour's /dev/shm": ("reads", in_shared_memory),
        "a neighbour's shared memory": ("finds_shared_memory", MEMORY_KEY),
        "a neighbour's process": ("sees_process", "neighbours-training"),
        "a neighbour's abstract socket": ("connects_to_socket", "\0neighbour"),
        "a neighbour's port": ("connects", "127.0.0.1", NEIGHBOURS_PORT),
        "a neighbour's port, by the machine's address": ("connects", network.MACHINE, NEIGHBOURS_PORT),
        "a volume that is not shared": ("exists", str(local / "volumes" / volumes["diary"])),
        "a volume that is shared read-only": ("writes", "volumes/notes"),
        "a read-only folder of the machine's": ("writes", "volumes/dataset"),
        "another card": ("exists", "/dev/nvidia5"),
        "the card whose minor number is its index": ("exists", "/dev/nvidia0"),
        "the console, on loopback": ("connects", "127.0.0.1", lab.port),
        "the machine's loopback": ("connects", "127.0.0.1", network.PORT),
        "the machine's own address": ("connects", network.MACHINE, network.PORT),
        "a private address": ("connects", network.PRIVATE, network.PORT),
        "a user namespace, in which to mount": ("makes_user_namespace",),
    }


def what_work_needs():
    return {
        "its home": ("writes", "."),
        "a dataset": ("reads", "volumes/dataset/rows.csv"),
        "a writable folder": ("writes", "volumes/results"),
        "/dev/shm": ("writes", "/dev/shm"),
        "its card": ("exists", "/dev/nvidia7"),
        "the driver": ("exists", "/dev/nvidiactl"),
        "the internet, by name": ("connects", "packages.test", network.PORT),
    }


def use_ssh_and_rsync(lab, api, person):
    person.ctl("login", lab.url, stdin=api.headers["Authorization"].removeprefix("Bearer "))
    person.ctl("ssh-config", "--yes")
    (person.home / "data.bin").write_bytes(content := bytes(range(256)) * 20_000)

    person.rsync("data.bin", "thesis.gshare:")
    person.rsync("thesis.gshare:data.bin", "copy.bin")
    said = person.ssh("-tt", "thesis.gshare", "id -un && pwd && tty && command -v pip").stdout.split()

    assert (person.home / "copy.bin").read_bytes() == content
    assert said[:2] == ["jovyan", "/home/jovyan"]
    assert (said[2].startswith("/dev/pts/"), said[3].startswith("/home/jovyan/.gshare/")) == (True, True)
