"""Asking for a start without the home folder. The runtimes' contract tests what such a start does."""

import pytest

from apps.accounts.models import Role
from tests.pages.reading import visit
from tests.support.world import state

pytestmark = [pytest.mark.embedded, pytest.mark.quick]


@pytest.fixture
def session(world, alice):
    return world.start(alice, share=0.25)


def is_safe(world, session):
    world.settle()
    assert state(session) == "running"
    return world.lab.pod_of(session).spec.safe_mode


def test_the_page_offers_it_to_the_owner_after_a_failure_and_for_one_start(world, alice, session):
    browser, path = world.signed_in(alice), session.get_absolute_url()
    world.ask("pause", session)
    assert "safe mode" not in visit(browser, path)
    world.ask("resume", session)
    world.lab.crash(session, "JupyterLab exited with code 1.")
    world.advance(minutes=1)
    assert "Resume in safe mode" in visit(browser, path)
    assert "safe mode" not in visit(world.signed_in(world.person("lead", role=Role.GROUP_ADMIN)), path)

    browser.post(f"{path}resume/", {"safe_mode": ""})

    assert is_safe(world, session)
    assert "It is in safe mode." in visit(browser, path)
    browser.post(f"{path}restart/")
    assert not is_safe(world, session)
    browser.post(f"{path}restart/", {"safe_mode": ""})
    assert is_safe(world, session)
    world.ask("pause", session)
    world.ask("resume", session)
    assert not is_safe(world, session)


def test_the_api_takes_it_and_never_passes_another_start_off_as_one(world, alice, session):
    def ask(verb, **body):
        return world.api(alice).post(f"/api/v1/sessions/{session.pk}/{verb}", body, format="json")

    assert ask("resume", safe_mode=True).json()["error"]["code"] == "wrong_state"
    assert ask("restart", safe_mode="perhaps").status_code == 400
    assert ask("restart", safe_mode=True).json()["safe_mode"] is True
    assert is_safe(world, session)
    assert ask("resume", safe_mode=True).status_code == 200
    assert ask("pause").json()["safe_mode"] is False
    world.settle()
    assert ask("resume", safe_mode=True, gpu=None).json()["gpu"] is None
    assert is_safe(world, session)
