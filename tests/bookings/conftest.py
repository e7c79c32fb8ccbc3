import pytest

from apps.accounts.models import Role


@pytest.fixture
def world(world, caplog):
    """Whatever a test does to bookings, `check_ledger` has nothing to say afterwards, and no sweep has failed."""
    yield world
    world.assert_sound()
    assert [each.getMessage() for each in caplog.get_records("call") if each.levelname == "ERROR"] == []


@pytest.fixture
def lead(world):
    """Of `world.group`, which is alice's."""
    return world.person("lead", role=Role.GROUP_ADMIN, balance=500)


@pytest.fixture
def bob(world):
    """In another team."""
    return world.person("bob", group=world.new_group("Robotics", world.organization), balance=2000)
