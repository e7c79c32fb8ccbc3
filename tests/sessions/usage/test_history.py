"""Recording a session's use, and showing it."""

from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from hypothesis import given, settings
from hypothesis import strategies as st

from apps.sessions.idle.services import sweep
from apps.sessions.usage.models import MOST_POINTS, UsageHistory, UsageReading
from apps.sessions.usage.services import history
from apps.sessions.usage.stretches import Measure
from tests.pages.reading import visit
from tests.sessions.idle.scene import Scene
from tests.sessions.usage.scene import GIB, readouts, run_for
from tests.support.world import START

embedded = pytest.mark.embedded


@pytest.fixture
def scene(world, alice):
    return Scene(world, alice)


def usage(world, session):
    return world.api(session.owner).get(f"/api/v1/sessions/{session.pk}/usage").json()


def test_sweeps_become_a_history_that_folding_does_not_change(world, scene):
    session = scene.start(gpu_percent=20, gpu_memory_bytes=4 * GIB, cpu_cores=0.5, memory_bytes=GIB)
    scene.pass_time(minutes=9, every=1)
    scene.do(session, gpu_percent=4)
    scene.pass_time(minutes=3, every=1)

    unfolded = usage(world, session)
    assert unfolded["summary"]["gpu_percent"] == {
        "mean": 16,
        "peak": 20,
        "reserved": 25,
        "measured_seconds": 720,
        "reserved_seconds": 720,
    }
    assert {key: (each["peak"], each["reserved"]) for key, each in unfolded["summary"].items()} == {
        "gpu_percent": (20, 25),
        "gpu_memory_bytes": (4 * GIB, 10 * GIB),
        "cpu_cores": (0.5, 1),
        "memory_bytes": (GIB, 2 * GIB),
    }
    assert unfolded["runs"][0]["series"]["gpu_percent"]["mean"] == [20] * 9 + [4] * 3

    for _ in range(2):
        world.run_task("fold_usage")
    assert (UsageReading.objects.count(), usage(world, session)) == (0, unfolded)


@embedded
def test_a_sweep_that_is_recorded_twice_counts_once(world, scene):
    session = scene.start(gpu_percent=20)
    world.clock.shift(30)
    measured = sweep.sweep(world.cluster.pk)
    for _ in range(2):
        history.record(world.cluster.pk, measured)
    assert usage(world, session)["summary"]["gpu_percent"]["measured_seconds"] == 30


@embedded
def test_time_without_data_is_a_gap_and_not_zero(world, scene, alice):
    session = scene.start(gpu_percent=20)
    scene.pass_time(minutes=2, every=1)
    world.lab.unscraped_nodes.add("node1")
    scene.pass_time(minutes=2, every=1)
    world.lab.unscraped_nodes.clear()
    scene.pass_time(minutes=1, every=1)
    scene.pass_time(minutes=4, every=4)  # gShare was down, and HAMi's monitor knows only the present.

    found = usage(world, session)
    assert found["runs"][0]["series"]["gpu_percent"]["mean"] == [20, 20, None, None, 20, None, None, 20, 20]
    assert found["summary"]["gpu_percent"]["mean"] == 20
    page = visit(world.signed_in(alice), session.get_absolute_url())
    assert set(readouts(page)[0]["Mean"]) == {"20%", None}
    mean = next(attrs["d"] for tag, attrs in page.elements if tag == "path" and attrs["class"] == "colour-1")
    assert mean.count("M") == 3


@embedded
def test_prometheus_fills_in_a_short_outage_and_the_page_says_that_its_readings_are_peaks(world, alice, feed):
    scene = Scene(world, alice, feed)
    session = scene.start(gpu_percent=20)
    scene.pass_time(minutes=1, every=1)
    scene.pass_time(minutes=4, every=4)
    assert usage(world, session)["runs"][0]["series"]["gpu_percent"]["mean"] == [20] * 5
    assert "the peak of half a minute" in visit(world.signed_in(alice), session.get_absolute_url())


@embedded
@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.integers(0, 10**6), st.integers(1, 900), st.none() | st.integers(0, 100)), max_size=40),
    st.integers(1, 10),
)
def test_however_long_a_run_lasts_its_history_is_bounded_and_keeps_its_mean_and_peak(steps, batch):
    readings, until = [], START
    for gap, seconds, percent in steps:
        since = until + timedelta(seconds=gap)
        readings.append(
            UsageReading(since=since, until=(until := since + timedelta(seconds=seconds)), gpu_percent=percent)
        )
    kept = UsageHistory()
    for end in range(batch, len(readings) + batch, batch):
        kept.add(readings[:end])

    points, known = kept.stretches, [(seconds, percent) for _, seconds, percent in steps if percent is not None]
    assert len(points) <= MOST_POINTS
    assert points.measured_seconds.sum() == pytest.approx(sum(seconds for seconds, _ in known), rel=1e-5)
    assert points.totals.sum() == pytest.approx(sum(seconds * percent for seconds, percent in known), rel=1e-5)
    assert points.peaks.max(initial=0) == max((percent for _, percent in known), default=0)
    assert not any(points.means_of(Measure.CPU_CORES))


@embedded
def test_recording_and_folding_take_no_more_queries_for_more_runs(world, scene):
    def queries_with(count):
        for _ in range(count):
            scene.start(share=0.1, gpu_percent=5)
        world.clock.shift(30)
        measured = sweep.sweep(world.cluster.pk)
        world.advance(minutes=10, step=timedelta(minutes=10))
        with CaptureQueriesContext(connection) as queries:
            history.record(world.cluster.pk, measured)
            history.fold_old_readings()
        return len(queries)

    assert queries_with(1) == queries_with(6)
    assert UsageHistory.objects.count() == 7


@embedded
def test_the_charts_span_every_run_show_the_pause_and_outlive_the_session(world, alice):
    session = world.start(alice, share=0.5)
    run_for(world, session, minutes=30, gpu=40, gpu_memory=8 * GIB)
    world.ask("pause", session)
    world.advance(days=7, step=timedelta(days=7))
    world.api(alice).post(f"/api/v1/sessions/{session.pk}/resume", {"gpu": {"offering": world.a100.pk, "count": 1}})
    world.settle()
    run_for(world, session, minutes=30, gpu=80, gpu_memory=8 * GIB)
    world.ask("terminate", session)

    page = visit(world.signed_in(alice), session.get_absolute_url())
    gpu, gpu_memory, cpu, memory = readouts(page)
    assert gpu["Mean"] == ["40%"] * 60 + [None] * 5 + ["80%"] * 60
    assert gpu["Reserved"] == ["50%"] * 60 + [None] * 5 + ["100%"] * 60
    assert gpu["titles"][60] == "Paused from 10 Mar, 09:30 to 17 Mar, 09:30"
    assert (gpu_memory["Peak"][0], cpu["Mean"][0], memory["Reserved"][0]) == ("8 GiB", "0.9 CPU", "2 GiB")
    assert "80% of what it reserved Mean 60%, peak 80%, of 75% on average" in page


@embedded
def test_a_session_without_a_gpu_has_no_charts_of_one(world, alice):
    session = world.start(alice)
    assert "Nothing has been measured yet" in visit(world.signed_in(alice), session.get_absolute_url())
    run_for(world, session, minutes=1)
    assert len(readouts(visit(world.signed_in(alice), session.get_absolute_url()))) == 2
    assert usage(world, session)["summary"]["gpu_percent"] is None


@embedded
def test_the_pages_own_refresh_does_not_read_the_history(world, alice):
    session, client = world.start(alice), world.signed_in(alice)
    with CaptureQueriesContext(connection) as queries:
        page = visit(client, session.get_absolute_url(), headers={"HX-Request": "true"})
    assert not [query for query in queries if "reports_" in query["sql"]]
    assert "usage" not in page.values_of("id")
    assert f"/sessions/{session.pk}/usage/" in page.values_of("hx-get")


def test_a_mean_of_patchy_data_is_not_set_against_what_was_reserved(world, alice):
    session = world.start(alice, share=0.5)
    run_for(world, session, minutes=10, gpu=0)
    world.advance(minutes=40)
    assert "GPU Measured only 20% of the time" in visit(world.signed_in(alice), session.get_absolute_url())
