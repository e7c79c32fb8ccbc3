"""Whole cards run without HAMi's library, so its monitor never lists their pods."""

import pytest
from django.utils import timezone

from apps.metrics.usage import read_usage
from apps.runtimes.live import CardSample, Sample
from apps.runtimes.protocol import Workload
from apps.sessions.idle.models import Watch
from tests.sessions.idle.scene import Scene
from tests.support.agent import Agent

pytestmark = pytest.mark.embedded

CARD, GIB = "GPU-node1-0", 2**30


@pytest.fixture(params=["monitor", "prometheus", "dcgm alone"])
def scene(request, world, alice):
    scene = Scene(world, alice, None if request.param == "monitor" else request.getfixturevalue("feed"))
    if request.param == "dcgm alone":
        scene.feed.jobs.remove("hami")
    return scene


def test_light_work_is_work_and_its_memory_is_the_cards(world, scene):
    session = scene.start(share=1, gpu_percent=3, gpu_memory_bytes=30 * GIB)
    scene.pass_time(minutes=5)

    run = session.runs.get()
    reading = read_usage(world.cluster, [Workload(run.ref, "node1", (CARD,))], since=timezone.now()).readings[run.pk]
    assert (scene.verdict(session), reading.gpu_percent, reading.gpu_memory_bytes) == ("busy", 3, 30 * GIB)


def test_a_card_that_reads_nothing_is_unused_but_not_for_want_of_cuda(scene):
    scene.start(share=1, gpu_percent=0)
    scene.pass_time(minutes=5)

    assert tuple(Watch.objects.get().trail.gpu) == ("idle", "Not in use")


@pytest.mark.parametrize("scene", ["monitor"], indirect=True)
def test_a_card_without_a_figure_is_unknown_and_not_zero(world, scene):
    session = scene.start(share=1, gpu_percent=80)
    world.lab.card_percent[CARD] = None
    scene.pass_time(minutes=5)

    run = session.runs.get()
    reading = read_usage(world.cluster, [Workload(run.ref, "node1", (CARD,))], since=timezone.now()).readings[run.pk]
    assert (scene.verdict(session), reading.gpu_percent) == ("unknown", None)


@pytest.mark.parametrize("scene", ["monitor"], indirect=True)
@pytest.mark.parametrize(("percent", "verdict"), [(40, "busy"), (0, "idle")])
def test_the_agent_sees_work_between_two_readings(world, scene, percent, verdict):
    session, agent = scene.start(share=1, gpu_percent=0), Agent(world, world.cluster, "node1")
    scene.pass_time(minutes=5)
    world.outage(seconds=10)
    agent.post(Sample(session.runs.get().pk, timezone.now(), cards=(CardSample(CARD, percent),)))

    scene.pass_time(seconds=20)

    assert scene.verdict(session) == verdict
