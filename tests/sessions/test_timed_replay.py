from random import Random
from types import SimpleNamespace

import pytest

from tests.support.timed_replay import TimedReplay


@pytest.mark.embedded  # `make bench-billing` does this on PostgreSQL, with a real trace.
@pytest.mark.django_db(transaction=True)
def test_a_busy_day_on_two_cards_is_billed_exactly_and_overbooks_nothing(world, settings):
    settings.NODE_STALE_SECONDS = 86_400
    random, pods = Random(1), []
    for number in range(30):
        count, milli = random.choice([(0, 0), (1, 130), (1, 470), (1, 810), (1, 1000), (2, 1000)])
        created = random.randrange(30_000)
        size = {"cpu_millis": 12_000, "memory_mib": 4096, "gpu_count": count, "gpu_milli": milli}
        pods.append(
            SimpleNamespace(name=f"pod{number}", created=created, deleted=created + random.randrange(5000), **size)
        )

    replay = TimedReplay(world, pods).run()

    assert replay.check() > 0
    assert replay.longest_queue >= 3
