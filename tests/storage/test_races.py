from collections import Counter
from functools import partial

import pytest

from apps.storage.services import rent
from tests.support.races import at_once
from tests.support.world import micros, wallet

pytestmark = [pytest.mark.postgres, pytest.mark.django_db(transaction=True)]


def test_volumes_and_sessions_racing_for_a_groups_quota_take_exactly_that(world, scene, alice):
    world.limit(max_group_storage_gib=30)
    volume = {"size_gib": 10, "storage_class": scene.storage_class().pk}
    requests = [
        partial(world.api(person).post, f"/api/v1/{kind}", {"name": f"n{number}", **body})
        for person in (alice, scene.student)
        for kind, body in [("volumes", volume), ("sessions", {"workspace_gib": 10})]
        for number in range(3)
    ]
    assert Counter(answer.status_code for answer in at_once(*requests)) == {201: 3, 409: 9}


def test_sweeps_side_by_side_charge_once(world, scene):
    scene.price("3.1")  # It is March.
    scene.personal(scene.student)
    world.outage(days=2)
    at_once(*[rent.charge_due] * 6)
    assert wallet(scene.student).balance_micros == micros(98)
    world.assert_sound()
