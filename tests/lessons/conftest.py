import pytest

from apps.accounts.models import Role
from tests.lessons.helpers import new_template


@pytest.fixture
def world(world, caplog):
    """Whatever a test does, `check_ledger` has nothing to say afterwards, and no sweep has failed."""
    yield world
    world.assert_sound()
    assert [each.getMessage() for each in caplog.get_records("call") if each.levelname == "ERROR"] == []


@pytest.fixture
def lead(world):
    return world.person("lead", role=Role.GROUP_ADMIN, balance=500)


@pytest.fixture
def template(world):
    return new_template(world)
