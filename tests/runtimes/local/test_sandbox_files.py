"""What a sandboxed job sees, and what it cannot make the server do for it."""

import os
import subprocess
import sys
import sysconfig
from dataclasses import replace
from pathlib import Path

import pytest

from apps.runtimes.local import host_paths, processes
from apps.runtimes.local.runtime import LocalRuntime
from apps.runtimes.local.sandbox import plan, system
from apps.runtimes.volumes import HostFolder, VolumeMount, VolumeRef
from tests.runtimes.contract import WHEEL_NAME, new_job, run_job, sample_wheel, start
from tests.runtimes.local.support import home_of, working_sandbox
from tests.support import needs
from tests.support.jupyter import call, run_code
from tests.support.waiting import wait_for

pytestmark = pytest.mark.embedded


def make_environment(folder):
    """As an admin would, but with the tests' own ipykernel."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    [packages] = folder.glob("lib/python*/site-packages")
    (packages / "lab_tools.py").write_text("NAME = 'from the environment'\n")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    (packages / "ipykernel_launcher.py").symlink_to(Path(sysconfig.get_path("purelib"), "ipykernel_launcher.py"))
    (folder / "bin/lab-tool").write_text("#!/bin/sh\necho a tool\n")
    (folder / "bin/lab-tool").chmod(0o755)
    return folder


def test_an_offered_environment_is_the_kernels_and_pip_installs_beside_it(root, runtime, make_spec, tmp_path):
    environment = make_environment(tmp_path / "envs/torch")
    (tmp_path / "envs/other").touch()
    spec = make_spec(image=str(environment))
    home_of(root, spec).mkdir(parents=True)
    (home_of(root, spec) / WHEEL_NAME).write_bytes(sample_wheel())
    code = f"""
import lab_tools, os, subprocess
subprocess.run("pip install -q --no-index {WHEEL_NAME}", shell=True, check=True, capture_output=True)
import contract_sample
print(lab_tools.NAME, subprocess.getoutput("lab-tool"), contract_sample.__file__.split("/lib/")[0], sep=", ")
print(os.access("{environment}", os.W_OK), os.listdir("{environment.parent}"))
"""

    printed = run_code(start(runtime, spec), spec.secret, code)

    own = f"/home/jovyan/.gshare/python{sysconfig.get_python_version()}-torch"
    assert printed == f"from the environment, a tool, {own}\nFalse ['torch']\n"


def test_an_environments_links_show_nothing_but_a_python(tmp_path):
    (tmp_path / "private/bin").mkdir(parents=True)
    (tmp_path / "private/bin/python").write_text("a secret")
    (tmp_path / "env/bin").mkdir(parents=True)
    (tmp_path / "env/bin/python").symlink_to(tmp_path / "private/bin/python")
    (tmp_path / "env/pyvenv.cfg").write_text(f"home = {tmp_path}/private/bin\n")

    arguments = plan.bare(working_sandbox(), environment=tmp_path / "env").arguments

    assert [each for each in arguments if str(tmp_path) in each] == [str(tmp_path / "env")] * 2


def test_gshares_data_stays_out_of_sight_in_a_folder_that_is_shown(make_spec, tmp_path, monkeypatch):
    """As when it is kept under /usr."""
    shown = tmp_path / "shown"
    (shown / "data").mkdir(parents=True)
    for name in ("nvcc", "data/secret_key", "tls.key", ".env"):
        (shown / name).write_text(f"{name}\n")
    monkeypatch.setenv("CUDA_HOME", str(shown))
    monkeypatch.chdir(shown)
    config = replace(working_sandbox(), private=(shown / "data", shown / "tls.key"))
    script = f"cd {shown}; cat nvcc data/secret_key tls.key .env 2>/dev/null\n"
    script += f"ls data/local {system.PROJECT}/apps -I __pycache__"

    _, printed = run_job(LocalRuntime(shown / "data/local", sandbox=config), make_spec(job=new_job(script)))

    assert printed.split() == [
        "nvcc",
        f"{system.PROJECT}/apps:",
        "__init__.py",
        "core",
        "runtimes",
        "data/local:",
        "workspaces",
    ]


def test_links_in_a_workspace_lead_nobody_outside(root, runtime, make_spec, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    dataset = VolumeMount("vol_1", "data", HostFolder(str(tmp_path / "dataset")), read_only=True)
    (tmp_path / "dataset").mkdir()
    spec = make_spec(job=new_job(f"ln -s {outside} /tmp/link; ln -sfn {outside} ~/link"), volumes=(dataset,))
    home_of(root, spec).mkdir(parents=True)
    for name in (".gshare", "volumes"):
        (home_of(root, spec) / name).symlink_to(outside)
    (outside / "kept").touch()

    assert run_job(runtime, spec)[0].exit_code == 0
    runtime.delete_workspace(spec.ref.workspace)
    runtime.delete_volume(VolumeRef("group", "vol_1"), dataset.source)

    assert ([path.name for path in outside.iterdir()], (tmp_path / "dataset").is_dir()) == (["kept"], True)


def test_a_folder_that_is_swapped_for_a_link_as_the_run_starts_is_not_mounted(
    runtime, make_spec, tmp_path, monkeypatch
):
    for name in ("dataset", "outside"):
        (tmp_path / name).mkdir()
    check = host_paths.check_folder

    def check_and_swap(path, private):
        found = check(path, private)
        path.rename(tmp_path / "former")
        path.symlink_to(tmp_path / "outside")
        return found

    monkeypatch.setattr(host_paths, "check_folder", check_and_swap)
    volume = VolumeMount("vol_1", "data", HostFolder(str(tmp_path / "dataset")), read_only=False)

    status, _ = run_job(runtime, make_spec(job=new_job("touch volumes/data/written"), volumes=(volume,)))

    assert (status.started_at, list((tmp_path / "outside").iterdir())) == (None, [])


def test_a_job_cannot_pass_its_processes_off_as_another_runs(root, runtime, make_spec):
    victim = make_spec().ref.run_id
    spec = make_spec(job=new_job(f"{processes.RUN_VARIABLE}={victim} exec sh -c 'touch begun; sleep 600'"))
    runtime.apply(spec)
    wait_for((home_of(root, spec) / "begun").exists)

    assert processes.marked(victim) == set()


def test_the_kernels_keyrings_and_a_virtual_machines_sockets_are_closed(runtime, make_spec):
    code = """
import ctypes, errno, platform, socket
libc = ctypes.CDLL(None, use_errno=True)
libc.syscall({"x86_64": 250, "aarch64": 219}[platform.machine()], 0, -3, 0)
print(errno.errorcode[ctypes.get_errno()])
libc.socket(40, socket.SOCK_STREAM, 0)
print(errno.errorcode[ctypes.get_errno()], open("/proc/self/status").read().split("CapPrm:")[1].split()[0])
"""

    assert run_job(runtime, make_spec(job=new_job('python -c "$1"', code)))[1] == f"ENOSYS\nEPERM {16 * '0'}\n"


def test_vs_code_opens_where_the_machine_has_code_server(runtime, make_spec, tmp_path, monkeypatch):
    """With a stand-in, laid out as code-server's own installer leaves it."""
    installed = tmp_path / "lib/code-server-4.100.0"
    (installed / "bin").mkdir(parents=True)
    (installed / "editor.py").write_text("""
import http.server, socketserver, sys
class Page(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_): pass
socketserver.UnixStreamServer(sys.argv[1].removeprefix("--socket="), Page).serve_forever()
""")
    (installed / "bin/code-server").write_text(
        f'#!/bin/sh\necho opened >by-vs-code\nexec python {installed}/editor.py "$@"\n'
    )
    (installed / "bin/code-server").chmod(0o755)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/code-server").symlink_to(installed / "bin/code-server")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    spec = make_spec()

    assert call("GET", start(runtime, spec), spec.secret, "vscode/by-vs-code").text == "opened\n"


def test_all_the_variables_that_a_person_may_have_arrive(runtime, make_spec):
    variables = {f"PART{number}": '"é' * 15_000 for number in range(3)}

    _, printed = run_job(runtime, make_spec(job=new_job('printf %s "$PART0$PART1$PART2"'), environment=variables))

    assert printed == "".join(variables.values())


def test_under_a_server_that_is_root_the_kernels_settings_and_records_stay_closed(runtime, make_spec):
    """It only asks. Such a run is root to the kernel, which for these files asks for no capability."""
    if os.geteuid():
        needs.missing("it takes root")
    script = """
    find /proc -path '/proc/[0-9]*' -prune -o -type f ! -samefile /dev/null -writable -print 2>/dev/null | head -3
    find /proc -maxdepth 1 -type f ! -perm -o+r -readable
    cat /proc/sys/kernel/hostname; head -c 8 /proc/meminfo; printf cuda >/proc/self/comm && echo
    """

    assert run_job(runtime, make_spec(job=new_job(script)))[1] == f"{system.HOSTNAME}\nMemTotal\n"


def test_a_home_folder_that_its_owner_closed_by_mistake_opens_again(runtime, make_spec):
    first = make_spec(job=new_job("echo kept >thesis.txt; chmod -R 600 ~"))
    run_job(runtime, first)

    second = make_spec(ref=replace(first.ref, run_id=make_spec().ref.run_id), job=new_job("cat thesis.txt"))

    assert run_job(runtime, second)[1] == "kept\n"
