import pytest

from tests.gsharectl.site import serving
from tests.workers.gateway.scene import running_scene
from workers.gateway import visits


@pytest.fixture
def scene(world, tmp_path, monkeypatch):
    """The control plane shares the test's transaction, so a gateway checks only when it is told or a request waits."""
    monkeypatch.setattr(visits, "CHECK_SECONDS", 3600)
    monkeypatch.setattr(visits, "SHORTEST_CHECK_SECONDS", 0)
    with serving() as site, running_scene(world, site, tmp_path) as scene:
        yield scene


@pytest.fixture
def session(scene, alice):
    return scene.start(alice)


@pytest.fixture
def browser(scene, session):
    return scene.visit(session)
