"""Real jobs, in workspaces that have something of their own where a volume belongs."""

import subprocess
from dataclasses import replace

import pytest

from apps.runtimes import volume_links
from apps.runtimes.protocol import FilesMissing, Rejected
from tests.runtimes.contract import new_job, new_volume, run_job
from tests.runtimes.local.support import home_of

pytestmark = pytest.mark.embedded

SAVE = "mkdir -p volumes/data && echo result >volumes/data/result"


@pytest.fixture
def spec(runtime, make_spec):
    return make_spec(job=new_job(SAVE), volumes=(new_volume(runtime),))


@pytest.fixture
def home(root, spec):
    home = home_of(root, spec)
    home.mkdir(parents=True)
    return home


def shell(script, folder):
    return subprocess.run(["/bin/sh", "-c", script], cwd=folder, check=True, capture_output=True, text=True).stdout


def link(spec, home):
    command = volume_links.command(spec, hub="/no/hub", earlier_hubs="/no/hub")
    return subprocess.run(command, cwd=home, capture_output=True, text=True, check=False)


def test_results_reach_the_volume_and_the_homes_own_folder_is_kept(runtime, root, make_spec, spec, home):
    shell("mkdir -p volumes/data && echo mine >volumes/data/result && echo notes >volumes/notes", home)
    result = root / "volumes" / spec.volumes[0].volume_id / "result"

    def run_again(**changes):
        ref = replace(spec.ref, run_id=make_spec().ref.run_id)
        return run_job(runtime, make_spec(ref=ref, job=new_job(SAVE), **changes))[0]

    status, _ = run_job(runtime, spec)

    assert result.read_text() == "result\n"
    assert "~/volumes/data.moved-aside" in status.notice
    result.unlink()
    assert (run_again(volumes=spec.volumes).notice, result.exists()) == ("", True)
    assert run_again(closed_folders=("data",)).exit_code == 1
    assert shell("cat volumes/data.moved-aside/result volumes/notes", home) == "mine\nnotes\n"
    assert shell("ls volumes", home).split() == ["data", "data.moved-aside", "notes"]


@pytest.mark.parametrize("has_another", [False, True])
def test_writing_to_a_volume_that_is_no_longer_mounted_fails(runtime, spec, home, has_another):
    others = (replace(spec.volumes[0], folder="other"),) if has_another else ()

    status, _ = run_job(runtime, replace(spec, volumes=others, closed_folders=("data",)))

    assert (status.exit_code, list(home.rglob("result"))) == (1, [])


@pytest.mark.parametrize(
    ("lay", "path", "kept"),
    [
        ("echo mine >volumes", "volumes", "volumes.moved-aside"),
        ("mkdir own && echo mine >own/a && ln -s own volumes", "volumes", "volumes.moved-aside/a"),
        ("mkdir volumes && echo mine >volumes/data", "volumes/data", "volumes/data.moved-aside"),
        ("mkdir volumes && echo mine >a && ln -s ../a volumes/data", "volumes/data", "volumes/data.moved-aside"),
        ("echo mine >volumes; ln -s no volumes.moved-aside; mkdir volumes.moved-aside-2", "volumes", "*-aside-3"),
    ],
)
def test_whatever_is_in_the_way_is_moved_aside_over_nothing_else(spec, home, lay, path, kept):
    shell(lay, home)

    first, second = link(spec, home), link(spec, home)

    assert (first.returncode, f"What lay at ~/{path} " in first.stdout, second.stdout) == (0, True, "")
    assert str((home / "volumes/data").resolve()) == "/no/hub/data"
    assert shell(f"cat {kept}", home) == "mine\n"


@pytest.fixture
def cannot_move(tmp_path, monkeypatch):
    """Modes do not stop root, whom the tests may run as."""
    (tmp_path / "mv").write_text('#!/bin/sh\necho "mv: cannot move $1: Read-only file system" >&2; exit 1\n')
    (tmp_path / "mv").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")


@pytest.mark.parametrize("is_sandboxed", [False])  # A sandbox would not see that program.
def test_nothing_starts_if_the_path_cannot_be_put_right(runtime, spec, home, cannot_move):
    shell("mkdir -p volumes/data", home)

    with pytest.raises(Rejected, match="~/volumes/data could not be set up: Read-only file system"):
        runtime.apply(spec)

    assert (runtime.inspect(spec.ref), list(home.rglob("result"))) == (None, [])


def test_nothing_starts_in_a_sandbox_either_where_modes_bind_even_root(runtime, spec, home, monkeypatch):
    monkeypatch.setattr("apps.runtimes.local.folders.reopen", lambda _: None)  # It would mend this first.
    home.chmod(0o500)

    with pytest.raises(Rejected, match="~/volumes could not be set up: Permission denied"):
        runtime.apply(spec)


def test_a_session_without_volumes_opens_all_the_same_and_says_so(spec, home, cannot_move):
    shell("mkdir -p volumes/data", home)

    done = link(replace(spec, job=None, volumes=(), closed_folders=("data",)), home)

    assert (done.returncode, "could not be set up" in done.stdout) == (0, True)


@pytest.mark.parametrize("missing", ["workspace", "volume"])
def test_what_has_had_files_is_never_made_again_empty(runtime, root, spec, home, missing):
    session_id, volume_id = spec.ref.workspace.session_id, spec.volumes[0].volume_id
    folders = {"workspace": home, "volume": root / "volumes" / volume_id}
    folders["volume"].mkdir(parents=True)
    folders[missing].rmdir()

    with pytest.raises(FilesMissing) as refusal:
        runtime.apply(replace(spec, must_exist=(session_id, volume_id)))

    assert (refusal.value.claim.owner_id, folders[missing].exists()) == (folders[missing].name, False)
