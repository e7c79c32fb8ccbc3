"""The wheel, installed outside the checkout."""

import site
import subprocess
import sys
import venv
import zipfile

import pytest
import requests

from tests.support.server import CHECKOUT

pytestmark = [pytest.mark.embedded, pytest.mark.unmigrated]


def test_the_wheel_runs_gshare_up_outside_the_checkout(server, tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=CHECKOUT, check=True
    )
    [wheel] = tmp_path.glob("*.whl")
    environment = tmp_path / "venv"
    venv.create(environment)
    # The dependencies are borrowed, so nothing is downloaded. A path's own .pth files are not read,
    # which keeps the editable install of the checkout out.
    [packages] = environment.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    pip = [sys.executable, "-m", "pip", "--python", environment / "bin/python"]
    subprocess.run([*pip, "install", "--quiet", "--no-index", "--no-deps", "--ignore-installed", wheel], check=True)

    server.command = [str(environment / "bin/gshare")]
    server.env["XDG_DATA_HOME"] = str(tmp_path)
    del server.env["GSHARE_DATA_DIR"]
    server.data_dir = tmp_path / "gshare"
    server.spawn(*server.command, "up", "--port", str(server.port))
    server.wait_until_ready()

    assert f"Its data is in {server.data_dir}." in server.output()
    assert "gShare" in requests.get(server.url, timeout=30).text
    assert requests.get(f"{server.url}/static/gshare/admin.css", timeout=30).ok
    api = server.api()
    api.wait_until(api.post("/sessions", {"name": "installed"}), "running")
    assert "gshare_site/_bundled/deploy/images/session/Dockerfile" in zipfile.ZipFile(wheel).namelist()
