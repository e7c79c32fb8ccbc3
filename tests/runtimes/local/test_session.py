"""What a person finds inside a session. The tests share one, since it takes seconds to start."""

import importlib.util
import json
import re
from pathlib import Path

import pytest
import requests

from apps.runtimes.local.runtime import LocalRuntime
from apps.runtimes.protocol import GpuGrant
from tests.runtimes.contract import WHEEL_NAME, sample_wheel, start
from tests.runtimes.local.support import build_stand_in_nvml, home_of, running, spec_factory, terminal, working_sandbox
from tests.support.jupyter import CodeFailed, call, run_code
from tests.support.waiting import wait_for

pytestmark = pytest.mark.embedded

SERVER_SECRET = "only-for-the-server"
SERVER_VARIABLES = [
    "AWS_SECRET_ACCESS_KEY",
    "DATABASE_URL",
    "DJANGO_SECRET_KEY",
    "GSHARE_BOOTSTRAP_ADMIN_PASSWORD",
    "KUBECONFIG",
    "REDIS_URL",
    "SOMETHING_NOBODY_THOUGHT_OF",
]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("session") / "local data"


@pytest.fixture(scope="module")
def runtime(root):
    return LocalRuntime(root, sandbox=working_sandbox())


@pytest.fixture(scope="module")
def spec(runtime):
    with spec_factory(runtime) as make_spec:
        yield make_spec(gpu=GpuGrant(("GPU-aa11", "GPU-cc33"), None, 100))


@pytest.fixture(scope="module")
def url(runtime, spec, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LD_LIBRARY_PATH", str(build_stand_in_nvml(tmp_path_factory.mktemp("driver")).parent))
        for name in SERVER_VARIABLES:
            patch.setenv(name, SERVER_SECRET)
        runtime.apply(spec)
    return start(runtime, spec)


def test_code_runs_in_the_workspace_with_its_cards_and_none_of_the_servers_secrets(spec, url):
    code = "import json, os; print(json.dumps([os.getcwd(), dict(os.environ)]))"

    folder, variables = json.loads(run_code(url, spec.secret, code))

    assert folder == variables["HOME"] == "/home/jovyan"
    assert variables["CUDA_VISIBLE_DEVICES"] == "GPU-aa11,GPU-cc33"
    assert "PYTHONPATH" not in variables
    [supervisor] = running("supervisor", spec)
    assert SERVER_SECRET not in str([variables, supervisor.environ()])


def test_an_error_in_a_cell_is_reported(spec, url):
    with pytest.raises(CodeFailed, match="ZeroDivisionError"):
        run_code(url, spec.secret, "1 / 0")


def test_pip_in_a_notebook_installs_in_the_workspace_and_a_terminal_sees_it(root, spec, url):
    home = home_of(root, spec)
    (home / WHEEL_NAME).write_bytes(sample_wheel())

    run_code(url, spec.secret, f"%pip install --no-index {WHEEL_NAME}")
    with terminal(url, spec.secret) as type_line:
        type_line("python -c 'import contract_sample as s; print(s.__file__)' > a; command -v pip > b; touch done")
        wait_for((home / "done").exists)

    assert (home / "a").read_text().startswith("/home/jovyan/")
    assert (home / "b").read_text().startswith("/home/jovyan/")
    importlib.invalidate_caches()
    assert importlib.util.find_spec("contract_sample") is None


def test_the_secret_is_in_no_file_and_on_no_command_line(root, spec, url):
    requests.get(f"{url}lab?token={spec.secret}", timeout=30).raise_for_status()
    [supervisor] = running("supervisor", spec)
    [app] = running("lab", spec)

    files = [path for path in root.rglob("*") if path.is_file() and not path.match("*.draft")]

    assert [path for path in files if spec.secret.encode() in path.read_bytes()] == []
    assert spec.secret not in str(supervisor.cmdline() + app.cmdline())


def test_files_are_private_and_the_app_listens_on_loopback_only(root, spec, url):
    [app] = running("lab", spec)

    sockets = [line.split() for line in Path(f"/proc/{app.pid}/net/tcp").read_text().splitlines()[1:]]
    listening = {local.partition(":")[0] for _, local, _, state, *_ in sockets if state == "0A"}

    assert listening == {"0100007F"}
    assert root.stat().st_mode & 0o777 == 0o700


def test_jupyterlab_is_set_to_make_no_outside_calls(spec, url):
    page = call("GET", url, spec.secret, "lab").text

    config = json.loads(re.search(r'id="jupyter-config-data"[^>]*>(.*?)</script>', page, re.DOTALL)[1])

    assert config["news"] == {"disabled": True}
    assert not config["extensionManager"]["can_install"]
