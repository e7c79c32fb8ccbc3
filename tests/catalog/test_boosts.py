from datetime import timedelta

import pytest
from django.utils import timezone

from apps.audit.models import AuditEntry
from apps.catalog.policies import Limits, limits_for
from apps.sessions.admission import QuotaExceeded
from tests.support.world import state

pytestmark = pytest.mark.quick


def boost(world, user, hours=2, **extras):
    body = {"user": user.pk, "expires_at": (timezone.now() + timedelta(hours=hours)).isoformat(), **extras}
    return world.api(world.admin).post("/api/v1/boosts", body)


def test_boosts_add_to_the_limits_that_are_set_and_are_announced_and_audited(world, alice):
    world.limit(max_concurrent_sessions=1, max_gpu_milli=500, max_cpu_millis=1000, priority=-1)
    boost(world, alice, extra_priority=3, extra_gpus="1.5", extra_memory_mib=1024, note="For the camera-ready.")
    boost(world, alice, extra_priority=1, extra_sessions=2, extra_cpus=4)
    assert limits_for(alice, world.group) == Limits(3, 2000, 5000, priority=3)
    assert limits_for(world.person("bob"), world.group) == Limits(1, 500, 1000, priority=-1)
    first = alice.notifications.last()
    assert first.title == "You have a boost until 10 Mar 2030, 11:00:00 UTC"
    assert first.body == "+3 priority, +1.5 GPUs, +1 GiB of memory. For the camera-ready."
    assert AuditEntry.objects.filter(action="boost.create", actor_id=world.admin.pk).count() == 2


def test_extra_quota_ends_at_the_deadline_but_what_runs_carries_on(world, alice):
    world.limit(max_gpu_milli=500)
    boost(world, alice, extra_gpus=1)
    session = world.start(alice, count=1)
    world.advance(hours=2, step=timedelta(hours=1))
    assert state(session) == "running"
    with pytest.raises(QuotaExceeded):
        world.create(alice, share=0.25)


@pytest.mark.parametrize(("minutes", "states"), [(10, ["queued", "running"]), (20, ["running", "queued"])])
def test_extra_priority_moves_a_waiting_session_up_until_the_deadline(world, alice, minutes, states):
    blocker, bob = world.start(world.person("carol"), count=2), world.person("bob")
    sessions = [world.create(alice, count=2), world.create(bob, count=2)]
    boost(world, bob, hours=0.25, extra_priority=1)
    world.advance(minutes=minutes)
    world.ask("terminate", blocker)
    assert list(map(state, sessions)) == states


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"hours": -1, "extra_priority": 1}, "within the next year"),
        ({"hours": 9000, "extra_priority": 1}, "within the next year"),
        ({}, "Give some extra priority or quota."),
        ({"extra_priority": 1001}, "less than or equal to 1000"),
        ({"extra_gpus": -1}, "greater than or equal to 0"),
    ],
)
def test_a_bad_boost_is_refused(world, alice, fields, message):
    assert message in boost(world, alice, **fields).json()["error"]["message"]
    assert not alice.boosts.exists()
