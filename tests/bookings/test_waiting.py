import pytest

from tests.bookings.helpers import at, book, skip_to
from tests.support.fake_cluster import node
from tests.support.world import fresh

pytestmark = pytest.mark.embedded


def test_work_that_waits_behind_bookings_is_told_until_when(world, alice, bob):
    world.set_nodes(node("node1", cards=2))
    world.park_here()
    parked = world.park(world.start(alice, count=2))
    book(world, bob, "10:00", "11:00", day=0)
    book(world, bob, "10:00", "12:00", day=0)
    skip_to(world, at("09:50", day=0))

    small, large = world.create(alice, count=1), world.create(alice, count=2)
    world.settle()
    assert fresh(small).reason.endswith("The booking that is in its way ends at 10 Mar 2030, 11:00:00 UTC.")
    assert fresh(large).reason.endswith("ends at 10 Mar 2030, 12:00:00 UTC.")
    assert world.ask("resume", parked).reason.endswith("ends at 10 Mar 2030, 12:00:00 UTC.")
