import ast
import sqlite3
from pathlib import Path
from threading import Semaphore

import pytest
from django.db import OperationalError as DatabaseTrouble
from django.db import connection
from kombu.exceptions import OperationalError

from apps.core import outages
from apps.core.parallel import throttled
from apps.core.tasks import single_flight
from apps.runtimes.protocol import Phase
from gshare_site.celery import app
from tests.support.world import state
from workers.table import TASKS

pytestmark = pytest.mark.quick


def test_a_broker_that_is_down_fails_no_request(world, alice, monkeypatch, django_capture_on_commit_callbacks):
    def refuse(*_, **__):
        raise OperationalError("Connection refused")

    with monkeypatch.context() as patch, django_capture_on_commit_callbacks(execute=True) as nudges:
        patch.setattr(app, "send_task", refuse)
        session = world.create(alice)
    world.settle()
    assert (len(nudges), state(session)) == (1, "running")


def test_the_same_work_is_not_begun_twice_at_once(world):
    with single_flight("a") as first, single_flight("a") as second, single_flight("b") as other:
        assert (first, second, other) == (True, False, True)
    with single_flight("a") as afterwards:
        assert afterwards


def test_news_that_comes_during_a_lookup_gets_a_lookup_of_its_own(world, alice, monkeypatch):
    world.lab.slow_to_start = True
    session = world.create(alice)
    world.settle()
    run_id, inspect = session.runs.get().pk, world.lab.inspect

    def becomes_ready_meanwhile(ref):
        status = inspect(ref)
        monkeypatch.setattr(world.lab, "inspect", inspect)
        world.lab.pods[run_id].phase = Phase.READY
        app.tasks["reconcile_run"](run_id)
        return status

    monkeypatch.setattr(world.lab, "inspect", becomes_ready_meanwhile)
    world.run_task("reconcile_run", run_id)

    assert state(session) == "running"


def test_every_nudge_names_a_task_and_every_task_is_nudged_or_swept():
    sources = (path.read_text() for path in (Path(__file__).parents[2] / "apps").rglob("*.py"))
    calls = (node for text in sources if "nudge" in text for node in ast.walk(ast.parse(text)))
    nudges = [call for call in calls if getattr(getattr(call, "func", None), "id", "") in ("nudge", "nudge_first")]
    named = {node.value for call in nudges for node in ast.walk(call.args[0]) if isinstance(node, ast.Constant)}

    assert named | {name for name, task in TASKS.items() if task.every} == TASKS.keys()


def test_a_step_that_raises_fails_its_sweep_but_skips_none_of_the_rest(world, monkeypatch, caplog):
    charged = []
    monkeypatch.setattr("apps.storage.services.upkeep.nudge_unfinished", lambda: 1 / 0)
    monkeypatch.setattr("apps.storage.services.rent.charge_due", lambda: charged.append(True))

    assert (app.tasks["keep_storage"](), charged) == ("failed", [True])
    assert "ZeroDivisionError" in caplog.text


@pytest.mark.postgres
def test_a_request_gives_up_on_a_lock_that_is_kept_and_is_told_to_try_again(world, alice):
    api, holder = world.api(alice), connection.copy()
    api.raise_request_exception = False
    with connection.cursor() as cursor:
        cursor.execute("SHOW lock_timeout")
        assert cursor.fetchone() == ("30s",)
        cursor.execute("SET LOCAL lock_timeout = '50ms'")
    with holder.cursor() as cursor:
        cursor.execute("BEGIN; LOCK TABLE gpu_sessions_session")
        try:
            answer = api.post("/api/v1/sessions", {"name": "work"})
        finally:
            cursor.execute("ROLLBACK")
            holder.close()

    assert (answer.status_code, answer["Retry-After"], answer.json()["error"]["code"]) == (503, "5", "busy")


def test_a_throttle_that_stays_taken_lets_work_through_and_gains_no_turn():
    turns = Semaphore(1)
    with throttled(turns, seconds=0), throttled(turns, seconds=0):
        assert not turns.acquire(blocking=False)
    assert [turns.acquire(blocking=False) for _ in range(2)] == [True, False]


def test_a_locked_sqlite_database_counts_as_busy(tmp_path):
    first, second = (sqlite3.connect(tmp_path / "db", timeout=0) for _ in range(2))
    first.execute("BEGIN IMMEDIATE")
    with pytest.raises(sqlite3.OperationalError) as locked:
        second.execute("BEGIN IMMEDIATE")
    error = DatabaseTrouble()
    error.__cause__ = locked.value
    assert outages.is_lock_timeout(error)
