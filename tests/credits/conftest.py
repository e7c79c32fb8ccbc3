import pytest

from apps.accounts.models import Membership, Role
from apps.credits import services as credits
from tests.support.world import micros


@pytest.fixture
def dean(world):
    """The admin of `world.organization`, which has no credit."""
    return world.person("dean", balance=0, role=Role.ORG_ADMIN)


@pytest.fixture
def lead(world):
    """The admin of `world.group`, which has 100 credits from its organization."""
    credits.grant([source := credits.wallet_of(world.organization)], micros(100), actor=None)
    credits.hand_out(source, {credits.wallet_of(world.group): micros(100)}, actor=None)
    return world.person("lead", balance=0, role=Role.GROUP_ADMIN)


@pytest.fixture
def student(world):
    return world.person("student", balance=0)


@pytest.fixture
def robotics(world, student):
    """A second group of the student's, which has given them 70 credits."""
    group = world.new_group("Robotics", world.organization)
    Membership.objects.create(user=student, group=group)
    credits.grant([source := credits.wallet_of(group)], micros(70), actor=None)
    credits.hand_out(source, {credits.wallet_of(student): micros(70)}, actor=None)
    return group
