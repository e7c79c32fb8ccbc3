import pytest


@pytest.fixture
def world(world):
    """Whatever a test does to sessions, `check_ledger` must have nothing to say afterwards."""
    yield world
    world.assert_sound()
