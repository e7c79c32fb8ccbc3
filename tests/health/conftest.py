import pytest

from tests.health.scene import Scene


@pytest.fixture
def scene(world, settings):
    settings.PROBATION_SECONDS = 180
    return Scene(world)


@pytest.fixture
def watched(scene, feed):
    """The scene, with a real Prometheus that scrapes dcgm-exporter on both nodes."""
    scene.feed = feed
    scene.wait(seconds=15)
    return scene
