import pytest

from tests.storage.scene import Scene


@pytest.fixture
def scene(world):
    return Scene(world)
