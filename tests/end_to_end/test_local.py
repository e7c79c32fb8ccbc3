"""A real server and real JupyterLab processes on this machine."""

import re

import pytest

from tests.end_to_end.journey import assert_billed_exactly, run_in, work_pause_resume_and_terminate
from tests.support.server import PASSWORD
from tests.support.waiting import wait_for

QUARTER_CARD = {"name": "work", "gpu": {"offering": "Simulated A100 40GB", "share": 0.25}}

# With its start time, since it has the same id in every sandbox.
WHICH_JUPYTER = "import psutil; parent = psutil.Process().parent(); print(parent.pid, parent.create_time())"


@pytest.mark.postgres  # On SQLite, the browser's journey does the same.
def test_a_session_keeps_its_files_and_is_billed_exactly(server):
    api = server.start(demo=True).api("user1@example.org")
    session = api.post("/sessions", QUARTER_CARD)

    api.wait_until(session, "running")
    environment = run_in(api, session, "import os; print(dict(os.environ))")
    assert [secret for secret in (PASSWORD, "DATABASE_URL", "REDIS_URL") if secret in environment] == []
    assert set(re.findall(r"GSHARE_\w*", environment)) == {"GSHARE_GPU_MEMORY_FRACTION", "GSHARE_GPU_MEMORY_MIB"}
    link = api.post(f"/sessions/{session['id']}/connect")["url"]
    work_pause_resume_and_terminate(api, session)

    assert_billed_exactly(server, api, session)
    assert link.partition("link=")[2] not in server.output()
    assert "Traceback" not in server.output()


@pytest.mark.parametrize(
    "moment",
    [
        pytest.param("just placed", marks=pytest.mark.embedded),
        pytest.param("process launched", marks=pytest.mark.postgres),
    ],
)
def test_a_start_interrupted_by_kill_9_runs_once_and_is_billed_once(server, moment):
    api = server.start(demo=True).api("user1@example.org")
    session = api.post("/sessions", QUARTER_CARD)
    if moment == "process launched":
        wait_for(lambda: list(server.data_dir.glob("local/runs/*/*")), interval=0.005)
    server.kill()

    server.start(demo=True)
    api.wait_until(session, "running")
    assert run_in(api, session, "print(6 * 7)") == "42"
    assert len(list(server.data_dir.glob("local/runs/run_*"))) == 1
    api.post(f"/sessions/{session['id']}/terminate")
    api.wait_until(session, "terminated")

    states = [event["state"] for event in api.results(f"/sessions/{session['id']}/timeline")]
    entries = api.results(f"/wallets/{api.get('/wallets/me')['id']}/entries")
    assert states.count("running") == 1
    assert len(api.results(f"/sessions/{session['id']}/runs")) == 1
    assert [entry["kind"] for entry in entries] == ["charge", "grant"]
    assert_billed_exactly(server, api, session)


@pytest.mark.embedded
def test_a_running_session_is_adopted_by_the_next_server(server):
    api = server.start().api()
    session = api.post("/sessions", {"name": "no GPU"})
    api.wait_until(session, "running")
    jupyter_pid = run_in(api, session, WHICH_JUPYTER)
    server.kill()

    server.start()
    seconds = api.get(f"/sessions/{session['id']}")["running_seconds"]
    wait_for(lambda: api.get(f"/sessions/{session['id']}")["running_seconds"] > seconds, what="a sign of life")
    assert run_in(api, session, WHICH_JUPYTER) == jupyter_pid

    api.post(f"/sessions/{session['id']}/restart")
    api.wait_until(session, "running")
    assert run_in(api, session, WHICH_JUPYTER) != jupyter_pid
