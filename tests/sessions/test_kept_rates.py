"""A start that its owner is not there to ask for never costs more than they were shown."""

import pytest

from apps.catalog.models import Offering, Preset
from apps.clusters.services import maintenance
from apps.fleet.models import Node
from apps.sessions.models import Job
from tests.support.fake_cluster import node
from tests.support.world import fresh, micros, state

H100 = "NVIDIA H100 80GB HBM3"


def hourly_rates(session):
    return [run.price.hourly_micros / micros(1) for run in session.runs.order_by("pk")]


def raise_prices():
    Offering.objects.update(hourly_rate_micros=micros(40))
    Preset.objects.update(hourly_rate_micros=micros(3))


def drain(world, session):
    maintenance.drain(Node.objects.get(pk=session.runs.first().node_id), actor=world.admin)
    world.advance(minutes=2)


@pytest.fixture
def two_nodes(world):
    world.set_nodes(node("node1", cards=1), node("node2", cards=1))


def test_a_drain_keeps_the_rate_and_the_owners_next_resume_does_not(world, two_nodes):
    session = world.start(world.person("carol", balance=2), share=0.25)  # Too little for a hold at the new rate.
    raise_prices()

    drain(world, session)
    assert state(session) == "running"
    world.grant(session.owner, 100)
    world.ask("pause", session)
    world.ask("resume", session)

    assert hourly_rates(session) == [1, 1, 13]
    world.assert_sound()


def test_a_drain_onto_a_dearer_model_keeps_the_rate(world, alice):
    session = world.start(alice, count=1)
    world.set_nodes(node("node1", cards=2), node("node2", cards=1, model=H100))
    Offering.objects.filter(gpu_model=H100).update(hourly_rate_micros=micros(10))
    session.other_offerings.add(Offering.objects.get(gpu_model=H100))

    drain(world, session)

    assert (session.runs.first().offering.gpu_model, hourly_rates(session)) == (H100, [4, 4])


def test_a_drain_passes_a_lower_rate_on(world, alice, two_nodes):
    session = world.start(alice, count=1)
    Offering.objects.update(hourly_rate_micros=micros(1))
    drain(world, session)
    assert hourly_rates(session) == [4, 1]


def test_a_queued_session_starts_at_the_rate_that_it_was_quoted(world, alice):
    first, waiting = world.start(alice, count=2), world.create(alice, count=1)
    raise_prices()
    assert fresh(waiting).price.hourly_micros == micros(4)
    world.ask("pause", first)
    assert hourly_rates(waiting) == [4]


def test_a_job_that_begins_again_and_the_one_behind_it_keep_their_rates(world, alice, two_nodes):
    api, order = world.api(alice), {"command": ["train"], "requeue": True}
    first = api.post("/api/v1/jobs", order | {"gpu": {"offering": world.a100.pk, "count": 1}}).data
    session = Job.objects.get(pk=first["id"]).session
    assert api.post("/api/v1/jobs", order | {"session": session.pk}).status_code == 201
    world.settle()
    raise_prices()

    drain(world, session)
    world.lab.finish(session)
    world.advance(seconds=15)

    assert hourly_rates(session) == [4, 4, 4]
