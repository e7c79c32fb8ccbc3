"""`gshare web`, `worker`, `beat` and `doctor`, as real processes."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
import requests

from tests.support.production_stack import running_stores
from tests.support.server import Server
from tests.support.waiting import wait_for


def verdicts(server):
    result = server.run("doctor", "--json")
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["ok"] else 1)
    return {check["name"]: check["verdict"] for check in report["checks"]}


def failures(server):
    return [name for name, verdict in verdicts(server).items() if verdict == "failed"]


def start(server, name, *arguments):
    """With a temporary folder of its own, as in a pod. Return the process and its liveness file."""
    (folder := server.folder / name).mkdir()
    return server.spawn("env", f"TMPDIR={folder}", *server.command, name, *arguments), folder / "gshare-alive"


def wait_for_life(*files):
    for file in files:
        file.unlink(missing_ok=True)
    wait_for(lambda: all(file.exists() for file in files))


@pytest.mark.postgres
def test_the_tenant_endpoint_serves_nothing_else_and_gets_over_losing_its_connections(server):
    web, _ = start(server, "web", "--port", str(server.port), "--only-tenant-metrics")
    server.wait_until_ready()

    def status(path):
        return requests.get(server.url + path, timeout=15).status_code

    assert [status(path) for path in ["/healthz", "/prometheus/api/v1/labels"]] == [200, 401]
    others = [
        "/",
        "/admin/login/",
        "/api/v1/schema",
        "/metrics",
        "/static/gshare/site.css",
        "/internal/gateway/x/changes",
    ]
    assert set(map(status, others)) == {404}
    with ThreadPoolExecutor(20) as pool:  # Fills the pool.
        assert set(pool.map(status, ["/readyz"] * 100)) == {200}
    with psycopg.connect(server.postgres) as admin:
        admin.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [server.database])
    assert status("/readyz") == 200
    web.terminate()
    assert web.wait(30) == 0


@pytest.mark.soak
@pytest.mark.embedded
def test_worker_and_beat_outlast_their_stores_and_doctor_names_what_is_missing(tmp_path, monkeypatch):
    with running_stores() as (postgres, broker):
        monkeypatch.setenv("DATABASE_URL", postgres.url)
        monkeypatch.setenv("REDIS_URL", broker.url)
        with Server(tmp_path) as server:
            server.env["GSHARE_LOCAL_RUNTIME"] = "off"
            assert failures(server) == ["Migrations"]
            server.manage("bootstrap")
            assert failures(server) == ["Worker", "Beat"]

            broker.stop()
            beat, beats_life = start(server, "beat")
            wait_for_life(beats_life)
            broker.start()
            assert failures(server) == ["Worker"]
            worker, workers_life = start(server, "worker")
            wait_for_life(workers_life)
            assert failures(server) == []

            broker.flush()
            assert failures(server) == []
            for store, name in [(broker, "Broker"), (postgres, "Database")]:
                store.stop()
                assert failures(server) == [name]
                wait_for_life(beats_life, workers_life)
                store.start()
                wait_for(lambda: not failures(server), what=server.output)

            broker.process.send_signal(signal.SIGSTOP)
            found = verdicts(server)
            broker.process.send_signal(signal.SIGCONT)
            assert (found["Broker"], found["Secret key"]) == ("failed", "ok")
            wait_for(lambda: not failures(server), what=server.output)

            beat.terminate()
            assert beat.wait(30) == 0
            assert failures(server) == ["Beat"]
            worker.terminate()
            assert worker.wait(30) == 0


@pytest.mark.soak
@pytest.mark.embedded
def test_doctor_sees_whether_gshare_up_runs(server):
    server.start()
    assert failures(server) == []
    server.kill()
    assert failures(server) == ["Worker", "Beat"]
