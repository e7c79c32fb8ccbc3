import json
import re
import secrets
import subprocess
import zipfile
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
import pytest
from ulid import ULID

from apps.runtimes.egress import SessionNetwork
from apps.runtimes.local import processes
from apps.runtimes.local.run_folder import RunFolder
from apps.runtimes.local.sandbox import support
from apps.runtimes.local.sandbox.plan import SandboxConfig
from apps.runtimes.protocol import Phase, WorkloadRef, WorkloadSpec, WorkspaceRef
from tests.runtimes.contract import stop
from tests.support import needs
from tests.support.jupyter import call, connect
from tests.support.relays import RELAY_LOCK
from tests.support.waiting import wait_for

both_ways = pytest.mark.parametrize("is_sandboxed", [True, False], ids=["sandboxed", "unsandboxed"])


@contextmanager
def spec_factory(runtime):
    specs = []

    def make_spec(**overrides):
        defaults = {
            "ref": WorkloadRef(WorkspaceRef("group", f"ses_{ULID()}"), f"run_{ULID()}"),
            "group_id": f"grp_{ULID()}",
            "node": "localhost",
            "image": "ignored",
            "cpu_millis": 1000,
            "memory_mib": 1024,
            "workspace_gib": 1,
            "grace_seconds": 60,
            "create_before": datetime.now(UTC) + timedelta(minutes=5),
            "secret": secrets.token_hex(16),
            "relay_lock": RELAY_LOCK,
        }
        specs.append(WorkloadSpec(**defaults | overrides))
        return specs[-1]

    try:
        yield make_spec
    finally:
        for spec in specs:
            stop(runtime, spec.ref, force=True)


def working_sandbox():
    config = SandboxConfig(SessionNetwork(only_internet=True))
    found = support.of_this_machine(config)
    if problem := found.no_sandbox or found.no_way_out:
        needs.missing(str(problem))
    return config


def build_stand_in_nvml(folder, **macros):
    library, source = folder / "libnvidia-ml.so.1", Path(__file__).with_name("stand_in_nvml.c")
    defines = [f"-D{name}={value}" for name, value in macros.items()]
    subprocess.run([needs.program("cc"), source, "-shared", "-fPIC", "-pthread", *defines, "-o", library], check=True)
    return library


def wheel_with_a_script(folder):
    files = {
        "greet.py": "def main():\n    print('hello')\n",
        "greet-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1\n",
        "greet-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "greet-1.dist-info/entry_points.txt": "[console_scripts]\ngreet = greet:main\n",
        "greet-1.dist-info/RECORD": "",
    }
    folder.mkdir(parents=True)
    with zipfile.ZipFile(path := folder / "greet-1-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    return path


def home_of(root, spec):
    return root / "workspaces" / spec.ref.workspace.session_id


def running(module, spec):
    """The live processes of one of the runtime's modules, found by their command lines."""

    def matches(process):
        command = process.cmdline()
        is_helper = module == "lab" and (process.name() == "bwrap" or process.cwd() == "/")  # The latter is its relay.
        return f"apps.runtimes.local.{module}" in command and command[-1].endswith(spec.ref.run_id) and not is_helper

    found = processes.alive(processes.select(psutil.process_iter(), matches))
    # A child that has been forked, but is not yet its own program, has its parent's command line.
    return list(processes.select(found, lambda process: process.parent() not in found))


def process_known_inside_as(pid, root, spec):
    def has_that_id(process):
        return re.search(rf"NSpid:.*\s{pid}$", Path(f"/proc/{process.pid}/status").read_text(), re.MULTILINE)

    state = RunFolder(root / "runs" / spec.ref.run_id).read_state()
    if not state.init_pid:
        return psutil.Process(pid)
    for process in processes.survivors(spec.ref.run_id, state):
        with suppress(OSError):
            if has_that_id(process):
                return process
    raise AssertionError(f"The run has no process {pid}.")


def wait_until_ended(runtime, ref):
    wait_for(lambda: runtime.inspect(ref).phase is Phase.ENDED, what="the workload to end")
    return runtime.inspect(ref)


@contextmanager
def terminal(url, token):
    """Open a JupyterLab terminal, and give a function that types a line into it."""
    name = call("POST", url, token, "api/terminals").json()["name"]
    with connect(url, token, f"terminals/websocket/{name}") as socket:
        yield lambda line: socket.send(json.dumps(["stdin", line + "\r"]))
