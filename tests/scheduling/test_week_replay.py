"""The replay behind `make bench-lending`, at a small size. It asserts by itself that nothing is ever overbooked."""

import pytest

from tests.support.week_replay import CARDS_PER_NODE, DAY, Rules, Week

pytestmark = [pytest.mark.embedded, pytest.mark.quick]


def test_with_parking_and_spot_work_people_wait_less_and_keep_their_kernels():
    pausing, parking = (
        Week(rules, seed=0, nodes=1, days=1).run() for rules in (Rules(), Rules(park_after=15, parked_timeout=DAY))
    )

    assert parking["kernels_lost_to_idleness"] == 0 < pausing["kernels_lost_to_idleness"]
    assert parking["minutes_waited"] < pausing["minutes_waited"]
    assert parking["interactive"] > pausing["interactive"]
    assert 0 < parking["batch"] < 24 * CARDS_PER_NODE - parking["interactive"]
