from kombu.exceptions import OperationalError

from apps.core.tasks import Task, single_flight
from apps.runtimes.protocol import Phase
from gshare_site.celery import app
from tests.support.world import state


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
        app.tasks[Task.RECONCILE_RUN](run_id)
        return status

    monkeypatch.setattr(world.lab, "inspect", becomes_ready_meanwhile)
    world.run_task(Task.RECONCILE_RUN, run_id)

    assert state(session) == "running"
