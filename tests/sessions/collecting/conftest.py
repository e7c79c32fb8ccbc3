import pytest

from tests.sessions.collecting.scene import Class


@pytest.fixture
def course(world):
    return Class(world)
