"""Finding out whether the machine can sandbox a run, and saying why not."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from apps.runtimes.local.sandbox import bytecode, support
from apps.runtimes.local.sandbox.plan import SandboxConfig
from apps.runtimes.local.sandbox.support import Problem, Support
from tests.runtimes.local.support import working_sandbox
from tests.support import needs

pytestmark = pytest.mark.embedded

EXAMINE = "from apps.runtimes.local.sandbox import plan, support; print(support.examine(plan.SandboxConfig()))"


def test_a_server_that_is_root_leaves_the_machines_shared_mounts_alone(tmp_path):
    working_sandbox()
    if os.geteuid():
        needs.missing("it takes root")
    script = """
    mount -t tmpfs outer "$0" && mount --make-shared "$0" && mkdir "$0/inner" && mount -t tmpfs inner "$0/inner"
    "$@" && mountpoint "$0/inner"
    """
    in_own_mounts = ["unshare", "--mount", "--propagation", "private", "sh", "-c", script, tmp_path]

    printed = subprocess.check_output([*in_own_mounts, sys.executable, "-c", EXAMINE], text=True)

    assert printed == f"Support(no_sandbox=None, no_way_out=None)\n{tmp_path}/inner is a mountpoint\n"


@pytest.mark.parametrize(
    ("complaint", "setting", "value", "reason", "fix"),
    [
        (
            "setting up uid map: Permission denied",
            "kernel/apparmor_restrict_unprivileged_userns",
            1,
            "AppArmor",
            "bwrap-userns-restrict",
        ),
        (
            "No permissions to create new namespace",
            "kernel/unprivileged_userns_clone",
            0,
            "turned off",
            "userns_clone=1",
        ),
        ("Creating new namespace failed", "user/max_user_namespaces", 0, "turned off", "max_user_namespaces=15000"),
        (
            "Unknown option --perms",
            "kernel/apparmor_restrict_unprivileged_userns",
            1,
            "Unknown option --perms",
            "0.5 or later",
        ),
    ],
)
def test_a_refusal_is_explained(tmp_path, monkeypatch, complaint, setting, value, reason, fix):
    (tmp_path / "bwrap").write_text(f"#!/bin/sh\necho 'bwrap: {complaint}' >&2; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    (tmp_path / setting).parent.mkdir()
    (tmp_path / setting).write_text(f"{value}\n")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(support, "_SYSCTL", tmp_path)

    problem = support.examine(SandboxConfig()).no_sandbox

    assert (reason in problem.reason, fix in problem.fix) == (True, True)


@pytest.mark.parametrize(("program", "package"), [("bwrap", "bubblewrap"), ("nft", "nftables"), ("slirp4netns",) * 2])
def test_a_missing_program_is_named_by_its_package(monkeypatch, program, package):
    working_sandbox()
    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda name, **options: None if name == program else which(name, **options))

    found = support.examine(SandboxConfig())

    assert f"apt install {package}" in (found.no_sandbox if program == "bwrap" else found.no_way_out).fix


def test_packages_that_came_without_bytecode_are_compiled_once_outside(tmp_path, monkeypatch):
    (tmp_path / "uncompiled").mkdir()
    for name in ("__init__.py", "app.py"):
        (tmp_path / "uncompiled" / name).touch()
    monkeypatch.syspath_prepend(tmp_path)

    bytecode.compile_meanwhile(["uncompiled.app"]).join()

    assert len(list(tmp_path.glob("uncompiled/__pycache__/*.pyc"))) == 2
    assert bytecode.compile_meanwhile(["uncompiled.app"]) is None


def test_macos_has_none(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")

    assert support.examine(SandboxConfig()).no_sandbox.reason == "The sandbox needs Linux, and this is macOS."


def test_data_that_lies_where_every_sessions_home_is_cannot_be_kept_apart():
    working_sandbox()

    assert "/home/jovyan" in support.examine(SandboxConfig(private=(Path("/home/jovyan/data"),))).no_sandbox.reason


def test_a_mended_machine_is_noticed_and_a_sandbox_that_has_worked_is_never_given_up(monkeypatch, tmp_path):
    broken, offline = Support(Problem("Broken.", "Mend it.")), Support(no_way_out=Problem("Offline.", "Plug it in."))
    findings, config = iter([broken, offline, broken, Support()]), SandboxConfig(private=(tmp_path,))
    monkeypatch.setattr(support, "examine", lambda _: next(findings))
    monkeypatch.setattr(support, "RETRY_SECONDS", 0)

    assert [support.of_this_machine(config) for _ in range(5)] == [broken, offline, offline, Support(), Support()]
