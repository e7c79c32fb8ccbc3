from kombu.exceptions import OperationalError

from apps.core.tasks import single_flight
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
