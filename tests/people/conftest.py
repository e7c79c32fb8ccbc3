import pytest

from apps.accounts.models import Role


@pytest.fixture
def lead(world):
    return world.person("lead", role=Role.GROUP_ADMIN)


@pytest.fixture
def dean(world):
    return world.person("dean", role=Role.ORG_ADMIN)
