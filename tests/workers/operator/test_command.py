"""`gshare operator` as a process."""

import signal
import subprocess
import sys

import pytest

from tests.support.server import CHECKOUT
from tests.support.waiting import wait_for
from tests.workers.operator.servers import CLUSTER_ID
from workers.operator import command

pytestmark = pytest.mark.embedded

TOKEN = "a-very-secret-operator-token"


@pytest.fixture
def variables(gshare):
    return {"GSHARE_URL": gshare.url, "GSHARE_CLUSTER_ID": CLUSTER_ID, "GSHARE_OPERATOR_TOKEN": TOKEN}


@pytest.fixture
def launch(kubernetes, variables, tmp_path):
    (tmp_path / "kubeconfig").write_text(kubernetes.kubeconfig())
    (tmp_path / "django.py").write_text("raise SystemExit('Django was imported')")
    processes = []

    def launch():
        arguments = [sys.executable, CHECKOUT / "manage.py", "operator", "--kubeconfig", tmp_path / "kubeconfig"]
        env = variables | {"PYTHONPATH": str(tmp_path)}
        processes.append(subprocess.Popen(arguments, env=env, stderr=subprocess.PIPE, text=True))
        return processes[-1]

    yield launch
    for process in processes:
        process.kill()
        process.communicate()


def test_it_runs_without_django_and_sigterm_does_not_wait_for_its_watches(kubernetes, gshare, launch):
    process = launch()
    wait_for(lambda: (gshare.reports and len(kubernetes.watches) == 2) or process.poll(), what="it to be at work")
    process.send_signal(signal.SIGTERM)
    assert process.wait(timeout=45) == 0, process.stderr.read()


def test_a_refusal_ends_it_with_the_reason(gshare, launch):
    gshare.failure = (401, {"error": {"code": "any", "message": "The token is wrong.", "request_id": "req_1"}})
    process = launch()
    _, output = process.communicate(timeout=60)
    assert process.returncode == 1
    assert f"gShare refused the operator of {CLUSTER_ID}. The token is wrong." in output
    assert TOKEN not in output


@pytest.mark.parametrize(
    ("changes", "arguments", "complaint"),
    [
        ({"GSHARE_URL": ""}, [], "required: --url"),
        ({"GSHARE_URL": "127.0.0.1:8000"}, [], "must look like https://"),
        ({}, ["--cluster-id", "lab"], "must be the clu_ id"),
        ({"GSHARE_OPERATOR_TOKEN": ""}, [], "set GSHARE_OPERATOR_TOKEN"),
        ({"GSHARE_OPERATOR_TOKEN": "two\nlines"}, [], "set GSHARE_OPERATOR_TOKEN"),
        ({}, ["--token", "secret"], "unrecognized arguments"),
        ({}, [], "pass --kubeconfig"),
        ({}, ["--kubeconfig", "no-such-file"], "no-such-file cannot be read"),
    ],
)
def test_a_mistake_in_its_settings_is_named(variables, monkeypatch, capsys, changes, arguments, complaint):
    for name, value in (variables | {"KUBERNETES_SERVICE_HOST": ""} | changes).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SystemExit, match="2"):
        command.main(arguments)
    assert complaint in capsys.readouterr().err
