"""Suggesting a smaller size. A card has 40 GiB and costs 4 credits an hour."""

from datetime import timedelta

import pytest

from apps.accounts.models import Role
from apps.catalog.models import Preset
from tests.pages.reading import visit
from tests.sessions.usage.scene import GIB, run_for
from tests.support.fake_cluster import node
from tests.support.world import fresh, micros

pytestmark = pytest.mark.embedded


def suggestion(world, session):
    return world.api(session.owner).get(f"/api/v1/sessions/{session.pk}/usage").json()["suggestion"]


@pytest.mark.parametrize(
    ("size", "percent", "gib", "smaller", "saving"),
    [
        ({"count": 1}, 9, 3, {"share": 0.125}, 3.5),
        ({"count": 1}, 9, 8.5, {"share": 0.5}, 2),  # A quarter would hold it, but with no headroom.
        ({"count": 1}, 2, 17, None, None),
        ({"count": 1}, 60, 1, None, None),
        ({"share": 0.25}, 25, 1, None, None),  # A quarter of the card is all of its share.
        ({"share": 0.25}, 5, 1, {"share": 0.125}, 0.5),
        ({"count": 4}, 25, 30, {"count": 1}, 12),  # One of its cards does all the work.
        ({"count": 4}, 25, 36, {"count": 2}, 8),
        ({"count": 4}, 70, 36, None, None),
    ],
)
def test_a_smaller_gpu(world, alice, size, percent, gib, smaller, saving):
    world.set_nodes(node("node1", cards=4))
    session = world.start(alice, **size)
    run_for(world, session, minutes=60, gpu=percent, gpu_memory=gib * GIB)
    expected = smaller and {
        "size": {"gpu": {"offerings": [world.a100.pk], **smaller}},
        "hourly_saving": f"{saving:.6f}",
    }
    assert suggestion(world, session) == expected


def test_one_busy_spell_or_one_peak_of_memory_rules_it_out(world, alice):
    for spell in [{"minutes": 20, "gpu": 90, "gpu_memory": GIB}, {"minutes": 1, "gpu": 1, "gpu_memory": 30 * GIB}]:
        session = world.start(alice, count=1)
        run_for(world, session, **spell)
        run_for(world, session, minutes=300, gpu=1, gpu_memory=GIB)
        assert suggestion(world, session) is None


def test_it_takes_an_hour_of_data_and_few_gaps(world, alice):
    session = world.start(alice, count=1)
    run_for(world, session, minutes=59)
    assert suggestion(world, session) is None
    run_for(world, session, minutes=1)
    assert suggestion(world, session)["size"] == {"gpu": None}
    world.advance(minutes=20, step=timedelta(minutes=20))
    assert suggestion(world, session) is None


def test_a_gpu_that_was_not_measured_is_not_called_unused(world, alice):
    session = world.start(alice, count=1)
    run_for(world, session, minutes=60, gpu=None, gpu_memory=None)
    assert suggestion(world, session) is None


def test_the_link_leads_to_that_size_and_taking_it_ends_the_advice(world, alice):
    large = Preset.objects.create(name="Large", cpu_millis=8000, memory_mib=32768, hourly_rate_micros=micros(1))
    medium = Preset.objects.create(name="<b>Medium</b>", cpu_millis=2000, memory_mib=8192)
    Preset.objects.create(name="Withdrawn", cpu_millis=2000, memory_mib=4096, enabled=False)
    Preset.objects.create(name="With a NIC", cpu_millis=2000, memory_mib=4096, resources={"amd.com/nic": 1})
    session, client = world.start(alice, count=1, preset=large), world.signed_in(alice)
    run_for(world, session, minutes=120, gpu=15, gpu_memory=5 * GIB, cores=0.3, memory=1.9 * GIB)
    world.ask("pause", session)

    page = visit(client, session.get_absolute_url())
    assert "would do: 25% of one NVIDIA A100-SXM4-40GB and <b>Medium</b> (2 CPUs, 8 GiB)." in page
    assert "4.00 credits/h less, or about 8.00 over" in page
    lead = world.signed_in(world.person("lead", role=Role.GROUP_ADMIN))
    assert "take-advice" not in visit(lead, session.get_absolute_url()).values_of("id")

    [link] = [attrs["href"] for _, attrs in page.elements if attrs.get("id") == "take-advice"]
    client.post(link, visit(client, link).answers)
    world.settle()
    assert (fresh(session).state, fresh(session).gpu_milli, fresh(session).preset) == ("running", 250, medium)
    assert suggestion(world, session) is None


def test_a_suggestion_is_a_body_for_resume(world, alice):
    session = world.start(alice, count=2)
    run_for(world, session, minutes=60, gpu=5, gpu_memory=GIB)
    world.ask("pause", session)
    world.api(alice).post(f"/api/v1/sessions/{session.pk}/resume", suggestion(world, session)["size"])
    assert fresh(session).gpu_milli == 125
