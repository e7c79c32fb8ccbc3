"""Files that a GPU share writes after CUDA has started are as closed as those before."""

import hashlib
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import pytest

from apps.runtimes.kubernetes import session_files, supervisor
from tests.runtimes.kubernetes import hami_library
from tests.support.server import CHECKOUT

pytestmark = pytest.mark.embedded

KEEPER = Path(session_files.__file__).with_name(f"keep-umask-{platform.machine()}.so")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return hami_library.build(tmp_path_factory.mktemp("vgpu"))


@pytest.fixture
def train(library, tmp_path):
    def train(environment, *, umask=0o022, before=""):
        command = [sys.executable, "-c", before + hami_library.TRAINING, library]
        done = subprocess.run(command, cwd=tmp_path, env=environment, umask=umask, capture_output=True, text=True)
        assert done.stderr == ""
        return done.stdout.strip()

    return train


def test_the_stand_in_opens_files_to_everyone_as_hami_does(train):
    assert train({}) == "777 666"


@pytest.mark.parametrize(("umask", "modes"), [(0o022, "755 644"), (0o002, "775 664"), (0o077, "700 600")])
def test_the_supervisor_keeps_whichever_umask_a_person_has(train, library, monkeypatch, umask, modes):
    monkeypatch.setattr(supervisor, "UMASK_KEEPER", str(KEEPER))
    monkeypatch.setenv("LD_PRELOAD", str(library))

    supervisor.keep_umask()

    assert os.environ["LD_PRELOAD"].split() == [str(KEEPER), str(library)]
    assert train({"LD_PRELOAD": os.environ["LD_PRELOAD"], "LD_BIND_NOW": "1"}, umask=umask) == modes


@pytest.mark.parametrize("umask", [0o022, 0o077])
def test_hamis_monitor_can_still_write_to_the_accounting_file(train, tmp_path, umask):
    """It has no CAP_DAC_OVERRIDE, and leaves out a pod whose file it cannot open, which then passes for idle."""
    accounts = tmp_path / "1.cache"

    modes = train({"LD_PRELOAD": str(KEEPER), "CUDA_DEVICE_MEMORY_SHARED_CACHE": str(accounts)}, umask=umask)

    assert (accounts.stat().st_mode & 0o777, modes) == (0o666, f"{0o777 & ~umask:o} {0o666 & ~umask:o}")


def test_a_program_can_still_read_its_umask_and_clear_it(train):
    assert train({"LD_PRELOAD": str(KEEPER)}, before="import os; assert os.umask(0) == 0o22\n") == "777 666"


def test_a_pod_without_the_file_preloads_nothing(monkeypatch, tmp_path):
    monkeypatch.setattr(supervisor, "UMASK_KEEPER", str(tmp_path / "missing.so"))
    monkeypatch.delenv("LD_PRELOAD", raising=False)

    supervisor.keep_umask()

    assert "LD_PRELOAD" not in os.environ


def test_the_source_builds_into_a_file_that_does_the_same(train, tmp_path):
    make = ["make", "--silent", "keep-umask", f"FOLDER={tmp_path}", f"MACHINES={platform.machine()}"]
    subprocess.run(make, cwd=CHECKOUT, check=True)

    assert train({"LD_PRELOAD": str(tmp_path / KEEPER.name)}) == "755 644"
    fresh, kept = (tmp_path / KEEPER.name).read_bytes(), KEEPER.read_bytes()
    if re.search(rb"GCC: [^\0]+\0", fresh)[0] in kept:  # Another compiler makes other bytes.
        assert fresh == kept


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_each_file_was_built_from_the_present_source(machine):
    digest = hashlib.sha256(KEEPER.with_name("keep_umask.c").read_bytes()).digest()

    assert digest in session_files.FOR_SHARES[f"keep-umask-{machine}.so"], "Run `make keep-umask`."
