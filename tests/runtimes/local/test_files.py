import os
import subprocess
import sys
from pathlib import Path

import pytest

from apps.runtimes.local import folders
from apps.runtimes.local.runtime import LocalRuntime
from apps.runtimes.protocol import Rejected, Unavailable, WorkspaceRef
from tests.runtimes.local.support import home_of

pytestmark = pytest.mark.embedded

NOBODY = 65534

# Permissions do not bind root, so root hands this to an ordinary user.
DELETE_READ_ONLY_TREE = f"""
import os, pathlib
from apps.runtimes.local import folders

os.chdir(os.environ["FOLDER"])
if os.getuid() == 0:
    os.chown(".", {NOBODY}, {NOBODY})
    os.setuid({NOBODY})
pathlib.Path("home/cache/sealed").mkdir(parents=True)
pathlib.Path("home/cache/sealed/file").touch()
for folder, mode in [("home/cache/sealed", 0), ("home/cache", 0o500), ("home", 0o500)]:
    os.chmod(folder, mode)
folders.delete(pathlib.Path("home"))
"""


def test_read_only_folders_are_deleted(tmp_path):
    env = os.environ | {"FOLDER": str(tmp_path)}

    subprocess.run([sys.executable, "-c", DELETE_READ_ONLY_TREE], env=env, check=True)

    assert list(tmp_path.iterdir()) == []


def test_a_tree_that_is_deeper_than_pythons_stack_and_longer_than_a_path_is_deleted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(3000):
        Path("deep").mkdir()
        os.chdir("deep")
    os.chdir(tmp_path)

    folders.delete(tmp_path / "deep")

    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("link", ["data", "."], ids=["in the workspace", "the workspace itself"])
def test_deleting_a_workspace_leaves_alone_what_a_link_points_to(runtime, root, make_spec, tmp_path, link):
    dataset = tmp_path / "dataset"
    (dataset / "images").mkdir(parents=True)
    dataset.chmod(0o755)
    spec = make_spec()
    path = home_of(root, spec) / link
    path.parent.mkdir(parents=True)
    path.symlink_to(dataset)

    runtime.delete_workspace(spec.ref.workspace)

    assert list((root / "workspaces").iterdir()) == []
    assert (dataset / "images").exists()
    assert dataset.stat().st_mode & 0o777 == 0o755


@pytest.mark.parametrize("session_id", ["", ".", "..", "ses_1/.."])
def test_an_id_cannot_name_other_peoples_files(runtime, root, session_id):
    other = root / "workspaces" / "ses_1"
    other.mkdir(parents=True)

    with pytest.raises(Rejected):
        runtime.delete_workspace(WorkspaceRef("group", session_id))

    assert other.exists()


@pytest.mark.parametrize("overrides", [{"node": "elsewhere"}, {"secret": ""}])
def test_a_spec_that_can_never_run_here_is_rejected(runtime, make_spec, overrides):
    spec = make_spec(**overrides)

    with pytest.raises(Rejected):
        runtime.apply(spec)

    assert runtime.inspect(spec.ref) is None


def test_an_unusable_root_fails_the_probe_and_makes_calls_unavailable(tmp_path):
    (tmp_path / "file").touch()
    runtime = LocalRuntime(tmp_path / "file" / "local")

    assert [check.name for check in runtime.probe().failures] == ["Folder"]
    with pytest.raises(Unavailable, match="Not a directory"):
        runtime.observe()
