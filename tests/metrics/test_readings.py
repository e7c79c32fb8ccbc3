"""What a sweep reads, from a real Prometheus and without one."""

import math
import time
from dataclasses import replace
from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from apps.core import http
from apps.fleet.models import Device, MetricSource
from apps.metrics.readings import CardReading, Reading
from apps.metrics.usage import MAX_INTERVAL, read_usage
from apps.runtimes.protocol import Workload
from apps.runtimes.usage import CardUsage, CpuCounter, GpuUse, HostUsage, HostUse, PodName
from tests.support import exporters
from tests.support.fake_cluster import node
from tests.support.prometheus import Feed, running_prometheus
from tests.support.waiting import wait_for
from tests.support.web_server import web_server

pytestmark = pytest.mark.embedded

CARD, GIB = "GPU-node1-0", 2**30


@pytest.fixture
def start(world, alice):
    """Starts a session, by default on part of the cluster's one card, and returns its pod."""
    world.set_nodes(node("node1", cards=1))
    return lambda **size: world.lab.pod_of(world.start(alice, **(size or {"share": 0.25})))


def sweep(world, *, seconds=60):
    specs = [pod.spec for pod in world.lab.pods.values()]
    workloads = [Workload(spec.ref, spec.node, spec.gpu.uuids if spec.gpu else ()) for spec in specs]
    return read_usage(world.cluster, workloads, since=timezone.now() - timedelta(seconds=seconds))


def reading_of(pod, world, **options):
    return sweep(world, **options).readings[pod.spec.ref.run_id]


def card_of(pod, world, **options):
    [card] = reading_of(pod, world, **options).cards
    return card


def let_pass(world, feed, **duration):
    world.advance(step=timedelta(hours=4), **duration)
    feed.catch_up()


@pytest.mark.parametrize("names", ["old", "new"])
def test_sessions_on_one_card_are_told_apart(world, feed, start, names):
    busy, idle, without_cuda = start(), start(), start()
    busy.gpu_percent, busy.cpu_cores, idle.gpu_percent, feed.hami_names = 70, 1.5, 0, names
    let_pass(world, feed, minutes=2)

    usage = sweep(world)

    assert (usage.source, usage.problems) == (MetricSource.PROMETHEUS, ())
    assert [usage.readings[pod.spec.ref.run_id].cards for pod in (busy, idle, without_cuda)] == [
        (CardReading(CARD, True, 70, own, others, memory, has_loaded_cuda=memory > 0),)
        for own, others, memory in [(70, 0, GIB), (0, 70, GIB), (0, 70, 0)]
    ]
    reading = usage.readings[busy.spec.ref.run_id]
    assert (reading.gpu_percent, reading.gpu_memory_bytes, reading.memory_bytes) == (70, GIB, busy.memory_bytes)
    assert reading.cpu_cores == pytest.approx(1.5)


def test_all_that_happens_on_a_card_is_its_only_holders(world, feed, start):
    pod = start()
    pod.gpu_percent, world.lab.card_percent[CARD] = 0, 95
    let_pass(world, feed, minutes=2)
    card = card_of(pod, world)
    assert (card.own_percent, card.is_shared, card.used_percent) == (0, False, 95)

    Device.objects.update(foreign_slots=1)
    card = card_of(pod, world)
    assert (card.is_shared, card.others_percent, card.used_percent) == (True, 0, 0)


def test_a_burst_between_sweeps_is_seen_once(world, feed, start):
    pod = start()
    for percent, cores, seconds in [(0, 0, 120), (80, 2, 15), (0, 0, 45)]:
        pod.gpu_percent, pod.cpu_cores = percent, cores
        let_pass(world, feed, seconds=seconds)
    seen = reading_of(pod, world)
    let_pass(world, feed, seconds=60)
    later = reading_of(pod, world)

    assert (seen.gpu_percent, seen.cpu_cores, later.gpu_percent, later.cpu_cores) == (80, 2, 0, 0)


def test_a_node_that_is_no_longer_scraped_has_no_data_well_within_the_lookback(world, feed, start):
    pod = start()
    let_pass(world, feed, minutes=2)
    world.lab.unscraped_nodes.add("node1")

    let_pass(world, feed, seconds=60)
    assert card_of(pod, world, seconds=30).own_percent == 0  # As with a scrape every minute.
    let_pass(world, feed, seconds=45)

    assert reading_of(pod, world, seconds=30) == Reading((CardReading(CARD, is_shared=False),))
    assert sweep(world).problems == ("Prometheus has no data, or a gap in it, for cards on node1.",)


@pytest.mark.parametrize(("percent", "own"), [(0, None), (40, 40)])
def test_a_gap_in_the_interval_leaves_only_proof_of_work(world, feed, start, percent, own):
    pod = start()
    pod.gpu_percent = percent
    let_pass(world, feed, minutes=1)
    world.outage(minutes=2)
    feed.skip()
    let_pass(world, feed, minutes=2)

    card = card_of(pod, world, seconds=300)

    assert (card.card_percent, card.own_percent) == (None, own)


def test_a_prometheus_that_is_down_is_not_made_up_for(world, feed, start):
    pod, world.lab.has_monitor = start(), True
    feed.set_url("http://127.0.0.1:1")

    usage = sweep(world)

    assert usage.readings == {pod.spec.ref.run_id: Reading((CardReading(CARD, is_shared=False),))}
    assert usage.problems == ("Prometheus cannot be reached. 127.0.0.1:1 does not accept connections.",)


@pytest.mark.parametrize("hostname_label", ["Hostname", "hostname"])
def test_dcgm_alone_speaks_for_a_card_and_the_runtime_for_cpu(world, feed, start, hostname_label):
    first = start()
    first.gpu_percent, first.cpu_cores, feed.jobs, feed.hostname_label = 60, 0.5, {"dcgm"}, hostname_label
    let_pass(world, feed, minutes=2)
    alone = reading_of(first, world)
    assert alone.cards == (CardReading(CARD, False, card_percent=60, own_memory_bytes=GIB),)
    assert (alone.gpu_percent, alone.cpu_cores) == (60, 0.5)

    second = start()
    assert (reading_of(second, world).gpu_percent, reading_of(second, world).gpu_memory_bytes) == (None, None)
    first.gpu_percent = 0
    let_pass(world, feed, minutes=2)
    assert reading_of(second, world).gpu_percent == 0


def test_duplicates_are_not_added_up_and_plain_labels_do_as_well_as_exported_ones(world, feed, start):
    pod = start()
    pod.gpu_percent, cards = 30, world.lab.cards_on
    for seconds in (0, 15):
        world.outage(seconds=15)
        for instance in ("a", "b"):
            both_names = exporters.hami(cards("node1")) + exporters.hami(cards("node1"), names="old")
            feed.push(both_names, instance=instance)
            feed.push(exporters.dcgm(cards("node1"), node="node1", pod=instance))
        usage = exporters.cadvisor({pod.spec.ref.pod: (seconds * 3, GIB)})
        feed.push(usage, instance="plain")
        feed.push(usage, instance="prefixed", namespace="kube-system", pod="agent", container="agent")

    assert reading_of(pod, world, seconds=15) == Reading((CardReading(CARD, False, 30, 30, 0, GIB, True),), 3, GIB)


def test_under_mig_a_false_zero_is_not_believed(world, feed, start):
    pod = start()
    feed.push(exporters.hami({CARD: CardUsage(0, GIB)}))
    feed.push(exporters.dcgm({CARD: CardUsage(85, GIB)}, node="node1", mig=True))
    card = card_of(pod, world)
    assert (card.card_percent, card.own_percent, card.has_loaded_cuda) == (85, None, None)


@pytest.mark.parametrize("nonsense", [math.nan, -1, 2147483632])
def test_what_is_not_a_percentage_is_no_data(world, feed, start, nonsense):
    pod = start()
    feed.push(exporters.hami({CARD: CardUsage(nonsense, GIB, {pod.spec.ref.pod: GpuUse(math.nan, math.inf)})}))
    feed.push(exporters.dcgm({CARD: CardUsage(nonsense)}, node="node1"))
    card = card_of(pod, world)
    assert (card.card_percent, card.own_percent, card.own_memory_bytes) == (None, None, None)


def test_a_pod_of_someone_elses_explains_a_busy_card_and_a_launch_is_dated(world, feed, start):
    pod = start()
    users = {pod.spec.ref.pod: GpuUse(0, GIB), PodName("other", pod.spec.ref.pod.name): GpuUse(130, GIB)}
    feed.push(exporters.hami({CARD: CardUsage(100, 2 * GIB, users)}, seconds_since_launch=20))
    card = card_of(pod, world)
    assert (card.is_shared, card.own_percent, card.others_percent) == (True, 0, 100)
    assert card.launched_at == timezone.now() - timedelta(seconds=20)


def test_another_clusters_series_are_not_read(world, feed, start):
    pod = start()
    twin = Feed(world.add_cluster("twin")[0], world.lab)
    pod.gpu_percent, world.lab.measures_hosts = 90, False
    let_pass(world, twin, minutes=2)
    assert reading_of(pod, world) == Reading((CardReading(CARD, is_shared=False),))


@pytest.mark.parametrize("sessions", [1, 4])
def test_a_sweep_costs_the_same_for_any_number_of_sessions(
    world, feed, start, sessions, monkeypatch, django_assert_num_queries
):
    for _ in range(sessions):
        start()
    let_pass(world, feed, minutes=1)
    asked, get = [], http.request
    monkeypatch.setattr(http, "request", lambda url, *body, **options: asked.append(url) or get(url, *body, **options))
    world.lab.unreachable = True

    with django_assert_num_queries(1):
        usage = sweep(world)

    assert (len(asked), len(usage.readings), usage.problems) == (3, sessions, ())


def test_after_hours_away_only_the_last_stretch_is_read(world, feed, start):
    pod = start()
    let_pass(world, feed, hours=4)
    usage = sweep(world, seconds=4 * 3600)
    assert (usage.until - usage.since, usage.readings[pod.spec.ref.run_id].gpu_percent) == (MAX_INTERVAL, 0)


def test_without_prometheus_hamis_monitor_is_read_as_soon_as_there_is_one(world, start):
    pod, cpu_only = start(), start(name="cpu")
    pod.gpu_percent, cpu_only.cpu_cores = 70, 0.8
    usage = sweep(world)
    assert (usage.source, usage.problems, reading_of(pod, world).gpu_percent) == (MetricSource.NONE, (), None)
    assert reading_of(cpu_only, world) == Reading((), 0.8, cpu_only.memory_bytes)

    world.lab.has_monitor = True
    assert (sweep(world).source, reading_of(pod, world).gpu_percent) == (MetricSource.HAMI, 70)

    world.lab.unreachable = True
    assert (reading_of(cpu_only, world), len(sweep(world).problems)) == (Reading(), 2)


@pytest.mark.parametrize(("seconds_before", "age", "cores"), [(70, 60, 0.5), (200, 60, 0.1), (100, 0, 0.1)])
def test_cpu_counters_cover_the_whole_interval_unless_they_make_no_sense(world, start, seconds_before, age, cores):
    spec, now = start().spec, timezone.now()
    world.lab.host_usage = lambda _: HostUsage({spec.ref.run_id: HostUse(GIB, 0.1, CpuCounter(100, now))})
    workload = Workload(spec.ref, spec.node, previous_cpu=CpuCounter(seconds_before, now - timedelta(seconds=age)))

    [reading] = read_usage(world.cluster, [workload], since=now).readings.values()

    assert (reading.cpu_cores, reading.cpu_counter) == (cores, CpuCounter(100, now))


def test_what_prometheus_scrapes_for_itself_reads_the_same(world, feed, start):
    pod = start()
    pod.gpu_percent, world.lab.measures_hosts = 70, False
    let_pass(world, feed, minutes=1)
    pushed = reading_of(pod, world)
    pages = {
        "/hami": lambda: exporters.hami(world.lab.cards_on("node1")),
        "/dcgm": lambda: exporters.dcgm(world.lab.cards_on("node1"), node="node1"),
        "/cadvisor": lambda: exporters.cadvisor({pod.spec.ref.pod: (time.monotonic(), pod.memory_bytes)}),
        "/node": lambda: exporters.node_exporter(node="node1", uptime_seconds=1),
    }

    def job(path, port):
        exporter = {} if path == "/cadvisor" else {"namespace": "monitoring", "pod": "exporter", "container": "it"}
        target = {"targets": [f"127.0.0.1:{port}"], "labels": {"cluster": feed.label, **exporter}}
        return {"job_name": path, "metrics_path": path, "scrape_interval": "500ms", "static_configs": [target]}

    def scraped():
        return reading_of(pod, world, seconds=1)

    expected = replace(pushed, cpu_cores=pytest.approx(1, abs=0.9))

    with (
        time_machine.travel(time_machine.escape_hatch.time.time(), tick=True),
        web_server(lambda path: (200, pages[path](), {"Content-Type": "text/plain; version=0.0.4"})) as exporter,
        running_prometheus(scrape_configs=[job(path, exporter.server_port) for path in pages]) as url,
    ):
        feed.set_url(url)
        # Each target has its own turn, and on a busy machine any one scrape can be late or fail.
        wait_for(lambda: scraped() == expected, what=lambda: f"{expected}, and not {scraped()}")
