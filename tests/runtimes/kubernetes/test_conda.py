import subprocess
from pathlib import Path

import pytest

from apps.runtimes.kubernetes import supervisor
from tests.support import needs

pytestmark = pytest.mark.embedded


def test_a_named_environment_is_made_in_the_home_folder(tmp_path, monkeypatch):
    micromamba, home, image = needs.program("micromamba"), tmp_path / "home", tmp_path / "conda"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", str(Path(micromamba).parent), prepend=":")

    supervisor.keep_conda_environments()

    command = [micromamba, "create", "--offline", "--yes", "--name", "thesis"]
    subprocess.run(command, env={"HOME": str(home), "MAMBA_ROOT_PREFIX": str(image)}, check=True, capture_output=True)
    assert [found.parent for found in tmp_path.rglob("thesis")] == [home / ".conda/envs"]
