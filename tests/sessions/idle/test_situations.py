"""Whole situations, against a real Prometheus that is fed in the exporters' formats."""

from datetime import timedelta

import pytest
from django.core.cache import cache
from django.utils import timezone

from apps.runtimes.usage import Activity
from tests.sessions.idle.scene import HOUR, Scene
from tests.support import exporters
from tests.support.world import fresh, micros, state, wallet

CARD = "GPU-node1-0"
BLIND = "Idle sessions on lab cannot be told from busy ones"


@pytest.fixture
def scene(world, alice, feed):
    return Scene(world, alice, feed)


@pytest.mark.embedded
@pytest.mark.parametrize("work", [{"gpu_percent": 60}, {"cpu_cores": 0.9}], ids=["gpu", "cpu"])
def test_work_without_a_browser_keeps_running_and_its_apps_are_never_asked(world, scene, work):
    session = scene.start(**work)
    scene.pass_time(hours=2, every=10)
    assert (state(session), scene.verdict(session)) == ("running", "busy")
    assert scene.news() == world.lab.asked_for_activity == []


def test_a_forgotten_tab_gets_one_warning_and_is_paused_with_its_card_freed_and_its_bill_stopped(world, alice, scene):
    session = scene.start(gpu_percent=0, cpu_cores=0.04, activity=Activity(kernel_at=timezone.now()))
    scene.pass_time(minutes=45)
    assert scene.news() == []
    scene.pass_time(minutes=15)
    assert (state(session), scene.news()) == ("running", ["will pause at 10 Mar 2030, 10:05:01 UTC"])

    scene.pass_time(minutes=5)
    assert (state(session), fresh(session).reason) == ("paused", "It has been idle for 1 h.")
    assert scene.news()[1:] == ["was paused"]
    assert session.pk in world.lab.workspaces
    assert world.cluster.nodes.get().devices.get(uuid=CARD).reserved_slots == 0
    scene.pass_time(hours=1, every=60)
    assert wallet(alice).balance_micros == micros(100) - 65 * 10**6 // 60
    world.assert_sound()


@pytest.mark.embedded
@pytest.mark.parametrize("names", ["old", "new"])
def test_of_two_sessions_on_a_card_only_the_idle_one_pauses(scene, names):
    scene.feed.hami_names = names
    busy, idle = scene.start(gpu_percent=70), scene.start(gpu_percent=0)
    scene.pass_time(minutes=65)
    assert (state(busy), state(idle)) == ("running", "paused")


@pytest.mark.embedded
def test_a_cards_only_session_that_reads_0_while_the_card_reads_95_is_busy(world, scene):
    session = scene.start(gpu_percent=0)
    world.lab.card_percent[CARD] = 95
    scene.pass_time(minutes=70, every=10)
    assert (state(session), scene.verdict(session)) == ("running", "busy")


@pytest.mark.embedded
def test_load_that_no_session_owns_up_to_pauses_none_that_could_have_made_it(world, scene):
    with_cuda, without = scene.start(gpu_percent=0), scene.start()
    world.lab.card_percent[CARD] = 95
    scene.pass_time(minutes=10)
    assert (scene.verdict(with_cuda), scene.verdict(without)) == ("unknown", "idle")


@pytest.mark.embedded
def test_with_dcgm_alone_sessions_on_a_busy_card_cannot_be_told_apart(scene):
    scene.feed.jobs.remove("hami")
    busy, idle = scene.start(gpu_percent=70), scene.start(gpu_percent=0)
    scene.pass_time(minutes=10)
    assert scene.verdict(busy) == scene.verdict(idle) == "unknown"
    scene.do(busy, gpu_percent=0)
    scene.pass_time(minutes=10)
    assert scene.verdict(busy) == scene.verdict(idle) == "idle"


@pytest.mark.embedded
def test_a_session_that_never_touched_cuda_on_a_scraped_node_is_idle(scene):
    session = scene.start()
    scene.pass_time(minutes=5)
    assert scene.verdict(session) == "idle"


@pytest.mark.embedded
@pytest.mark.parametrize("trouble", ["prometheus down", "node unscraped"])
def test_without_data_nothing_pauses_and_the_admin_is_told_once(world, scene, trouble):
    session = scene.start(gpu_percent=0)
    scene.pass_time(minutes=10)
    if trouble == "prometheus down":
        scene.feed.set_url("http://127.0.0.1:1")
    else:
        world.lab.unscraped_nodes.add("node1")
    scene.pass_time(hours=7, every=15)
    assert (state(session), scene.verdict(session)) == ("running", "unknown")
    assert (scene.news(), scene.news(world.admin)) == ([], [BLIND])
    assert ("cannot be reached" if trouble == "prometheus down" else "node1") in world.admin.notifications.get().body


@pytest.mark.embedded
def test_a_gap_calls_a_warning_off_and_a_whole_window_must_be_seen_again(world, scene):
    session = scene.start(gpu_percent=0)
    scene.pass_time(minutes=55)
    world.clock.shift(timedelta(minutes=3))
    scene.feed.skip()
    scene.pass_time(minutes=2)
    assert scene.verdict(session) == "unknown"
    assert fresh(session).reason == "Its use cannot be measured just now, so the pause is called off."

    scene.pass_time(minutes=60)
    assert (state(session), scene.news(world.admin)) == ("running", [BLIND])
    scene.pass_time(minutes=5)
    assert state(session) == "paused"


@pytest.mark.embedded
def test_one_failed_query_is_no_gap(world, scene):
    session = scene.start()
    scene.pass_time(minutes=55)
    scene.feed.set_url("http://127.0.0.1:1")
    scene.pass_time(minutes=1)
    scene.feed.set_url(scene.feed.url)
    scene.pass_time(minutes=9)
    assert (state(session), len(scene.news()), scene.news(world.admin)) == ("paused", 2, [])


@pytest.mark.embedded
def test_a_kernel_too_short_to_register_is_work_even_if_it_is_scraped_after_the_sweep(world, scene):
    session = scene.start(gpu_percent=0)
    scene.pass_time(minutes=10)
    world.clock.shift(20)
    scene.feed.push(exporters.hami(world.lab.cards_on("node1"), seconds_since_launch=30))
    scene.pass_time(seconds=10)
    assert scene.verdict(session) == "busy"


@pytest.mark.embedded
def test_a_burst_between_two_sweeps_is_seen(world, scene):
    session = scene.start(gpu_percent=0)
    scene.pass_time(minutes=5)
    for percent in (90, 0):
        scene.do(session, gpu_percent=percent)
        world.clock.shift(timedelta(seconds=30))
        scene.feed.catch_up()
    scene.pass_time(minutes=4)
    assert scene.verdict(session) == "busy"


@pytest.mark.embedded
def test_resumed_the_day_after_it_gets_a_whole_new_window_and_a_new_warning(world, scene):
    session = scene.start()
    scene.pass_time(minutes=65)
    world.outage(days=1)
    scene.feed.skip()
    scene.pass_time(minutes=1)
    world.ask("resume", session)

    scene.pass_time(minutes=60)
    assert (state(session), scene.news()[2:]) == ("running", ["will pause at 11 Mar 2030, 11:11:01 UTC"])
    scene.pass_time(minutes=5)
    assert state(session) == "paused"


@pytest.mark.embedded
@pytest.mark.parametrize(
    "work",
    [
        lambda: Activity(busy_kernels=1),
        lambda: Activity(running_commands=1),
        lambda: Activity(kernel_at=timezone.now()),
        lambda: Activity(typed_at=timezone.now()),
        lambda: Activity(saved_at=timezone.now()),
    ],
    ids=["silent cell", "silent command", "cells now and then", "typing in a terminal", "saving in VS Code"],
)
def test_quiet_work_in_any_app_keeps_it_running_and_its_end_starts_the_countdown(world, scene, work):
    """tests/runtimes/contract.py shows that real apps give these answers."""
    world.limit(idle_timeout_seconds=HOUR // 3)
    session = scene.start()
    for _ in range(4):
        scene.do(session, activity=work())
        scene.pass_time(minutes=5)
    assert (state(session), scene.news()) == ("running", [])
    scene.do(session, activity=Activity())
    scene.pass_time(minutes=20)
    assert state(session) == "paused"


def test_the_countdown_goes_on_through_a_restart_of_the_worker_that_loses_redis(world, scene):
    session = scene.start()
    scene.pass_time(minutes=30)
    world.outage(minutes=10)
    world.messages.clear()
    cache.clear()
    scene.pass_time(minutes=25)
    assert state(session) == "paused"


@pytest.mark.embedded
def test_a_week_paused_does_not_advance_the_maximum_runtime(world, scene):
    world.limit(max_runtime_seconds=2 * HOUR)
    session = scene.start()
    scene.pass_time(minutes=65)
    world.outage(days=7)
    scene.feed.skip()
    scene.pass_time(minutes=1)
    world.ask("resume", session)
    scene.do(session, gpu_percent=50)

    scene.pass_time(minutes=50, every=10)
    assert state(session) == "running"
    scene.pass_time(minutes=5)
    assert (state(session), fresh(session).reason) == ("paused", "It reached its maximum runtime.")
