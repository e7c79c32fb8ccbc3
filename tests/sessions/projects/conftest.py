import pytest

from apps.sessions.projects.services import carrying
from tests.sessions.projects.scene import Scene


@pytest.fixture
def scene(world, alice, monkeypatch):
    monkeypatch.setattr(carrying, "SERVER_WAIT_SECONDS", 0)
    return Scene(world, alice)
