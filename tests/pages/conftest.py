import pytest


@pytest.fixture
def client(world, alice):
    """Django's client, signed in as alice."""
    return world.signed_in(alice)
