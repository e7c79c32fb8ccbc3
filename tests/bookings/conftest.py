import pytest

from apps.accounts.models import Role


@pytest.fixture
def world(world):
    """Whatever a test does to bookings, `check_ledger` must have nothing to say afterwards."""
    yield world
    world.assert_sound()


@pytest.fixture
def lead(world):
    """Of `world.group`, which is alice's."""
    return world.person("lead", role=Role.GROUP_ADMIN, balance=500)


@pytest.fixture
def bob(world):
    """In another team."""
    return world.person("bob", group=world.new_group("Robotics", world.organization), balance=2000)
