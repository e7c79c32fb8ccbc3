"""With HAMi's monitor as the source, which needs no setting."""

from datetime import timedelta
from io import StringIO

import pytest
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from apps.audit.models import AuditEntry
from apps.runtimes.usage import Activity
from apps.sessions.idle import examination
from apps.sessions.idle.examination import examine
from apps.sessions.idle.models import Reclamation, Watch
from apps.sessions.idle.services import pauses, sweep
from tests.pages.reading import Page, visit
from tests.sessions.idle.scene import HOUR, Scene
from tests.support.world import fresh, state

pytestmark = [pytest.mark.embedded, pytest.mark.quick]  # Two of the whole situations run on PostgreSQL too.


@pytest.fixture
def scene(world, alice):
    return Scene(world, alice)


@pytest.fixture
def warned(scene):
    """Idle since 09:05:01, and told at 09:50:01 that it pauses at 10:05:01."""
    session = scene.start()
    scene.pass_time(minutes=50)
    return session


def api(scene, session, action="idleness"):
    client, path = scene.world.api(scene.owner), f"/api/v1/sessions/{session.pk}/{action}"
    return (client.get if action == "idleness" else client.post)(path).json()


def reap(*flags):
    call_command("reap", *flags, stdout=(output := StringIO()))
    return " ".join(output.getvalue().split())


def test_the_page_shows_the_evidence_and_a_countdown(world, alice, scene):
    session, client = scene.start(), world.signed_in(alice)
    assert "Activity Unknown It has not been measured yet." in visit(client, session.get_absolute_url())
    scene.pass_time(minutes=25)
    page = visit(client, session.get_absolute_url())
    assert "Activity Idle Pauses in 40 min unless it is used." in page
    assert "GPU CUDA is not loaded CPU 0.00 CPUs in use Apps No kernel or command is running" in page
    world.outage(minutes=6)
    assert "Unknown Its use cannot be measured just now" in visit(client, session.get_absolute_url())


def test_the_warning_is_on_the_home_page_too_and_its_button_puts_the_pause_off(world, alice, scene, warned):
    client = world.signed_in(alice)
    for path in ("/", warned.get_absolute_url()):
        assert "will pause at 10 Mar 2030, 10:05:01 UTC" in visit(client, path)
        assert "Keep running for another 1 h" in visit(client, path)
    assert "Keep running for" not in visit(world.signed_in(world.admin), warned.get_absolute_url())

    for _double_click in range(2):
        page = Page(client.post(f"{warned.get_absolute_url()}keep-running/", follow=True))
    assert "Pauses in 1 h 15 min" in page
    assert AuditEntry.objects.get(action="session.keep_running").actor_id == alice.pk


def test_keep_running_stops_at_the_cap_until_the_gpu_has_been_used(world, scene, warned):
    world.limit(max_keep_running_seconds=HOUR + 1800)
    assert api(scene, warned, "keep-running")["pause_at"] == "2030-03-10T11:05:01Z"
    scene.pass_time(minutes=60)
    assert api(scene, warned, "keep-running")["pause_at"] == "2030-03-10T11:35:01Z"
    scene.pass_time(minutes=30)
    assert api(scene, warned, "keep-running")["error"]["code"] == "cannot_keep_running"

    scene.do(warned, gpu_percent=50)
    scene.pass_time(minutes=5)
    scene.do(warned, gpu_percent=0)
    scene.pass_time(minutes=45)
    assert api(scene, warned)["keep_running_seconds"] == HOUR


def test_work_in_the_last_minute_calls_the_pause_off(scene, warned):
    scene.pass_time(minutes=14)
    scene.do(warned, activity=Activity(typed_at=timezone.now()))
    scene.pass_time(minutes=1)
    assert (state(warned), fresh(warned).reason) == ("running", "It is in use again, so the pause is called off.")


@pytest.mark.parametrize(("kib_a_minute", "expected"), [(2048, "running"), (100, "paused")])
def test_a_quiet_transfer_is_work_until_it_ends_but_a_trickle_is_not(scene, kib_a_minute, expected):
    session = scene.start()
    for minute in range(5, 70, 5):
        scene.do(session, activity=Activity(moved_bytes=minute * kib_a_minute * 1024))
        scene.pass_time(minutes=5)
    assert state(session) == expected
    scene.pass_time(minutes=70)
    assert state(session) == "paused"


def test_apps_that_do_not_answer_at_the_deadline_are_not_paused(world, scene, warned):
    scene.do(warned, activity=None)
    scene.pass_time(minutes=5)
    assert api(scene, warned)["is_warned"]
    scene.pass_time(minutes=30)
    assert (state(warned), scene.verdict(warned), len(scene.news(world.admin))) == ("running", "unknown", 1)


def test_one_missed_scrape_does_not_restart_the_countdown(world, scene, warned):
    world.lab.unscraped_nodes.add("node1")
    scene.pass_time(minutes=1)
    world.lab.unscraped_nodes.clear()
    scene.pass_time(minutes=14, every=2)
    assert (state(warned), len(scene.news()), scene.news(world.admin)) == ("paused", 2, [])


def test_apps_that_answer_now_and_then_cause_no_stream_of_warnings(world, scene):
    world.limit(unused_gpu_timeout_seconds=HOUR)
    session = scene.start()
    scene.pass_time(minutes=50)
    for activity in [None, Activity(), None]:
        scene.do(session, activity=activity)
        scene.pass_time(minutes=5)
    assert (state(session), len(scene.news())) == ("paused", 2)


def test_a_hung_session_does_not_hide_a_later_outage_from_the_admins(world, scene):
    scene.start(activity=None)
    scene.pass_time(minutes=20)
    world.lab.unscraped_nodes.add("node1")
    scene.pass_time(minutes=20)
    assert len(scene.news(world.admin)) == 2


def test_sessions_that_fail_to_answer_keep_no_other_from_being_asked(world, scene, monkeypatch):
    monkeypatch.setattr(examination, "MOST_ASKED", 1)
    broken, healthy = scene.start(), scene.start()
    answer, broken_run = world.lab.activity, broken.live_run.pk
    world.lab.activity = lambda ref, secret: 1 / 0 if ref.run_id == broken_run else answer(ref, secret=secret)
    scene.pass_time(minutes=70)
    assert (state(broken), state(healthy)) == ("running", "paused")


def test_a_slow_start_does_not_alarm_the_admins(world, alice, scene):
    world.lab.slow_to_start = True
    world.create(alice, share=0.25)
    world.advance(minutes=10)
    world.lab.slow_to_start = world.lab.measures_hosts = False
    world.settle()
    scene.pass_time(minutes=1)
    assert scene.news(world.admin) == []


def test_no_more_is_claimed_than_the_maximum_runtime_would_have_allowed(world, scene):
    world.limit(max_runtime_seconds=2 * HOUR)
    scene.start()
    scene.pass_time(minutes=65)
    world.outage(days=1)
    assert Reclamation.objects.with_returns().get().reclaimed == timedelta(minutes=55)


def test_keep_running_pressed_while_a_sweep_is_under_way_wins(world, alice, scene, warned):
    scene.pass_time(minutes=14)
    world.clock.shift(60)
    found = examine(world.cluster)
    pauses.keep_running(warned, actor=alice)
    assert sweep.carry_out(world.cluster, found)
    assert state(warned) == "running"


def test_of_two_sweeps_side_by_side_the_slower_one_changes_nothing(world, scene, warned):
    scene.pass_time(minutes=14)
    world.clock.shift(60)
    slower = examine(world.cluster)
    scene.do(warned, cpu_cores=1)
    world.clock.shift(1)
    scene.sweep()
    assert not sweep.carry_out(world.cluster, slower)
    assert (state(warned), scene.verdict(warned)) == ("running", "busy")


def test_a_lowered_timeout_still_gives_the_whole_notice(world, scene):
    session = scene.start()
    scene.pass_time(minutes=40)
    world.limit(idle_timeout_seconds=600)
    scene.pass_time(minutes=5, every=1)
    assert (state(session), scene.news()) == ("running", ["will pause at 10 Mar 2030, 09:46:01 UTC"])


def test_time_that_nobody_watched_is_not_idle_time(world, scene, warned):
    world.outage(hours=3)
    scene.pass_time(minutes=5)
    assert (state(warned), api(scene, warned)["pause_at"]) == ("running", "2030-03-10T13:55:01Z")


def test_a_gpu_held_unused_is_taken_back_after_the_longer_limit_although_the_cpu_is_busy(world, scene):
    world.limit(unused_gpu_timeout_seconds=2 * HOUR)
    hoarder, cpu_only = scene.start(cpu_cores=1), scene.start(share=None, cpu_cores=1)
    scene.pass_time(hours=2)
    assert "unless you use the GPU or press" in fresh(hoarder).reason
    scene.pass_time(minutes=5)
    assert (state(hoarder), fresh(hoarder).reason) == ("paused", "It has not used its GPU for 2 h.")
    assert state(cpu_only) == "running"


def test_a_pause_for_another_cause_gets_a_warning_of_its_own(world, scene, warned):
    world.limit(unused_gpu_timeout_seconds=HOUR + 300)
    scene.do(warned, cpu_cores=1)
    scene.pass_time(minutes=15)
    assert (state(warned), scene.news()[1:]) == ("running", ["will pause at 10 Mar 2030, 10:10:01 UTC"])


@pytest.mark.parametrize(("gaps", "window_minutes"), [([35, 35], 120), ([10, 35], 60), ([35], 60), ([10, 10], 60)])
def test_only_regular_bursts_earn_a_longer_window(scene, gaps, window_minutes):
    session = scene.start(gpu_percent=80)
    scene.pass_time(minutes=5)
    for minutes in gaps:
        scene.do(session, gpu_percent=0)
        scene.pass_time(minutes=minutes)
        scene.do(session, gpu_percent=80)
        scene.pass_time(minutes=5)
    scene.do(session, gpu_percent=0)
    scene.pass_time(minutes=window_minutes - 5)
    assert state(session) == "running"
    scene.pass_time(minutes=5)
    assert state(session) == "paused"


def test_without_a_source_gpu_sessions_are_left_alone_and_others_are_not(world, scene):
    world.lab.has_monitor = False
    with_gpu, without = scene.start(), scene.start(share=None)
    scene.pass_time(minutes=65)
    assert (state(with_gpu), state(without), scene.news(world.admin)) == ("running", "paused", [])
    assert api(scene, with_gpu)["gpu"] == {"verdict": "unknown", "detail": "Nothing measures this cluster's cards"}


def test_a_timeout_of_zero_is_never_and_asks_no_app(world, scene):
    world.limit(idle_timeout_seconds=0, unused_gpu_timeout_seconds=0)
    session = scene.start()
    scene.pass_time(minutes=65)
    assert (state(session), world.lab.asked_for_activity) == ("running", [])


def test_the_commands_dry_run_says_what_would_be_paused_and_why_and_writes_nothing(world, scene, warned):
    busy = scene.start(gpu_percent=40)
    assert f"{warned.pk} alice@example.org idle pause at 10 Mar 2030, 10:05:01 UTC" in reap("--dry-run")
    scene.pass_time(minutes=14)
    world.clock.shift(60)
    before = list(Watch.objects.values())

    output = reap("--dry-run")

    assert f"{warned.pk} alice@example.org idle pause It has been idle for 1 h. GPU: CUDA is not loaded." in output
    assert f"{busy.pk} alice@example.org busy keep GPU: Using 40% of a card." in output
    assert (state(warned), list(Watch.objects.values())) == ("running", before)
    reap()
    assert (state(warned), state(busy)) == ("pausing", "running")


def test_dry_run_mode_records_once_troubles_nobody_and_is_followed_by_a_warning(world, scene, settings):
    settings.REAPER_DRY_RUN = True
    session = scene.start()
    scene.pass_time(minutes=80)
    assert (state(session), scene.news(), Reclamation.objects.get().is_dry_run) == ("running", [], True)
    assert "idle pause It has been idle" in reap("--dry-run")
    assert "Would have paused" in visit(world.signed_in(world.admin), "/admin/reaper/reclamation/")

    settings.REAPER_DRY_RUN = False
    scene.pass_time(minutes=15)
    assert (state(session), len(scene.news())) == ("running", 1)


def test_the_admin_sees_what_was_reclaimed_until_the_owner_came_back(world, scene):
    back_soon, _forgotten = scene.start(share=0.5), scene.start(share=0.25)
    scene.pass_time(minutes=65)
    world.advance(hours=10, step=timedelta(hours=10))
    world.ask("terminate", back_soon)
    world.outage(days=10)
    page = visit(world.signed_in(world.admin), "/admin/reaper/reclamation/")
    assert f"2 pauses gave back {0.5 * 10 + 0.25 * 72} GPU-hours and saved their owners 92.00 credits" in page


def test_a_sweep_costs_the_same_however_many_sessions_there_are(world, scene):
    def queries_with(count):
        for _ in range(count):
            scene.start(share=0.1)
        scene.pass_time(minutes=5)
        world.clock.shift(30)
        with CaptureQueriesContext(connection) as queries:
            scene.sweep()
        return len(queries)

    assert queries_with(1) == queries_with(8)


def test_the_state_of_an_ended_run_is_forgotten(world, scene, warned):
    world.ask("pause", warned)
    world.run_task("tidy")
    assert not Watch.objects.exists()
