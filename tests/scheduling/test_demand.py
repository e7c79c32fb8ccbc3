import json
from dataclasses import replace

import pytest

from apps.scheduling.demand import HALF_LIFE_REQUESTS, MAX_BATCH, MAX_SHAPES, Demand
from tests.scheduling.builders import demand_of, request

pytestmark = [pytest.mark.embedded, pytest.mark.quick]


def test_a_stored_demand_goes_on_learning_as_if_it_had_never_stopped():
    requests = [request(10 + 7 * number, models="AB"[: 1 + number % 2]) for number in range(100)]
    restored = Demand.from_json(json.loads(json.dumps(demand_of(*requests[:50]).to_json())))
    for later in requests[50:]:
        restored.learn(later)
    assert restored == demand_of(*requests)


def test_an_unknown_format_starts_afresh():
    assert Demand.from_json({}) == Demand.from_json({"version": 999, "profile": "other"}) == Demand()


def test_odd_sizes_neither_grow_it_nor_push_out_a_common_one():
    odd = [replace(request(1 + number % 999), cpu_millis=37 * number) for number in range(5000)]
    demand = demand_of(*[request(250)] * 50, *odd)
    assert len(demand.profile) == MAX_SHAPES
    assert len(demand.to_json()["batch"]) < MAX_BATCH
    assert max(demand.profile, key=lambda entry: entry[1])[0].gpu_milli == 250


def test_recent_requests_count_for_more():
    demand = demand_of(*[request(250)] * HALF_LIFE_REQUESTS, *[request(500)] * HALF_LIFE_REQUESTS)
    (_, old), (_, recent) = demand.profile
    assert 0.4 < old / recent < 0.6
