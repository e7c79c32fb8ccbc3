"""The data folder is moved, as when a backup is restored into a new one."""

import json
from dataclasses import replace

import pytest
from ulid import ULID

from apps.runtimes.jobs import JobSpec
from apps.runtimes.local.runtime import LocalRuntime
from apps.runtimes.protocol import WorkloadRef
from apps.runtimes.volumes import NewStorage, VolumeMount
from tests.runtimes.contract import stop
from tests.runtimes.local.support import both_ways, home_of, wait_until_ended, wheel_with_a_script, working_sandbox
from tests.support.waiting import wait_for

pytestmark = pytest.mark.embedded

INSTALL = """
set -e
pip install -q --no-index --no-deps ./greet-1-py3-none-any.whl
python -m ipykernel install --user --name mine
for place in own "$(realpath volumes/data)/shared"; do
  python -m venv --without-pip "$place"
  pip --python "$place/bin/python" install -q --no-index --no-deps ./greet-1-py3-none-any.whl
done
mkdir source && echo 'print("edited")' > source/edited.py
echo "$HOME/source" > "$(echo own/lib/*/site-packages)/edited.pth"
echo results > volumes/data/results && ln -s "$(realpath volumes/data/results)" link
echo "$HOME" > notes.txt
"""
USE = """
set -e
greet; own/bin/greet; volumes/data/shared/bin/greet
(. own/bin/activate; test "$(dirname "$(command -v python)")" -ef own/bin; python -m edited)
cat link
"""


def job_of(spec, script):
    ref = WorkloadRef(spec.ref.workspace, f"run_{ULID()}")
    return replace(spec, ref=ref, job=JobSpec(f"job_{ULID()}", 1, ("bash", "-c", script)))


def run(root, spec, script, *, is_sandboxed=True):
    runtime, job = LocalRuntime(root, sandbox=working_sandbox() if is_sandboxed else None), job_of(spec, script)
    runtime.apply(job)
    status, output = wait_until_ended(runtime, job.ref), runtime.output(job.ref).text
    stop(runtime, job.ref)
    assert status.exit_code == 0, output
    return output


def moved(root, folder):
    folder.mkdir(parents=True)
    return root.rename(folder / "local")


@both_ways
def test_what_was_installed_works_after_each_move_and_other_files_are_kept(tmp_path_factory, make_spec, is_sandboxed):
    top = tmp_path_factory.mktemp("m")  # Short, so that pip writes the plain kind of first line.
    spec = make_spec(volumes=(VolumeMount(f"vol_{ULID()}", "data", NewStorage("local", 1, True), read_only=False),))
    first = root = top / "local"
    wheel_with_a_script(home_of(root, spec))
    run(root, spec, INSTALL, is_sandboxed=False)
    for record in root.glob("places/*"):
        record.unlink()  # As the first release left it.

    for folder in (top / "with a space", top / str(top).lstrip("/")):  # The last path ends in the first.
        root = moved(root, folder)
        assert run(root, spec, USE, is_sandboxed=is_sandboxed).endswith("hello\nhello\nhello\nedited\nresults\n")
        kernel = json.loads((home_of(root, spec) / ".local/share/jupyter/kernels/mine/kernel.json").read_text())
        assert kernel["argv"][0].startswith(f"{home_of(root, spec)}/.gshare/")

    assert run(root, spec, "cat notes.txt") == f"{home_of(first, spec)}\n"


@pytest.mark.parametrize("is_over", [False, True], ids=["running", "finished"])
def test_a_job_whose_folder_is_moved_gets_to_save_and_says_what_happened(root, runtime, make_spec, tmp_path, is_over):
    save = "until test -e go; do sleep 0.1; done; echo saved > checkpoint; exit"
    waiting = f"trap '{save}' TERM; echo begun; while true; do sleep 0.1; done"
    job = job_of(make_spec(), "echo begun" if is_over else waiting)
    runtime.apply(job)
    wait_for(lambda: runtime.output(job.ref).text and (not is_over or runtime.inspect(job.ref).is_over))

    new_root = moved(root, tmp_path / "new")

    wait_for(lambda: LocalRuntime(new_root).inspect(job.ref).is_over, what="the reason, while it still saves")
    (home_of(new_root, job) / "go").touch()
    status = wait_until_ended(LocalRuntime(new_root), job.ref)
    stop(LocalRuntime(new_root), job.ref)
    if is_over:
        assert status.exit_code == 0
    else:
        assert (status.exit_code, status.reason) == (None, "gShare's data folder was moved or deleted while it ran.")
        assert (home_of(new_root, job) / "checkpoint").read_text() == "saved\n"


def test_a_workspace_that_is_put_back_after_others_have_run_works_too(tmp_path_factory, make_spec):
    top = tmp_path_factory.mktemp("m")
    old, new, spec = top / "old", top / "new", make_spec()
    wheel_with_a_script(home_of(old, spec))
    run(old, spec, "pip install -q --no-index --no-deps ./greet-1-py3-none-any.whl", is_sandboxed=False)
    run(new, make_spec(), "true")

    home_of(old, spec).rename(home_of(new, spec))

    assert run(new, spec, "greet").endswith("hello\n")
