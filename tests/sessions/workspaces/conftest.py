import pytest

from tests.storage.scene import Scene


@pytest.fixture
def scene(world):
    return Scene(world)


@pytest.fixture
def session(world, alice):
    """Running, with a workspace of 10 GiB that has not been measured."""
    return world.start(alice, workspace_gib=10)
