"""The billing tick, the reaper's sweep and a report's intake, on PostgreSQL and Redis."""

import time
import tracemalloc
from collections import defaultdict
from datetime import timedelta
from random import Random
from statistics import median

import pytest
from django.db import connection
from django.utils import timezone

from apps.accounts.models import Group, Membership, User
from apps.clusters.services import cluster_reports
from apps.credits import services as credits
from apps.credits.models import Wallet
from apps.runtimes.protocol import GpuGrant, Phase, Report, WorkloadSpec, WorkloadStatus
from apps.runtimes.usage import CardUsage, GpuUsage, GpuUse
from apps.scheduling.placement import Place
from apps.sessions.capacity import Fleet
from apps.sessions.models import Allocation, Run, Session
from apps.sessions.services import starts
from tests.support.fake_cluster import Pod, node
from workers.table import BEAT_SCHEDULE

SMALL, LARGE = 1000, 10_000
MOST_GROWTH, ROUNDS = 12, 5
SESSIONS_PER_PERSON, PEOPLE_PER_GROUP, SESSIONS_PER_CARD, CARDS_PER_NODE = 2, 25, 4, 8
SWEEPS = {"billing tick": "bill", "reaper sweep": "reap", "report intake": "poll_clusters"}

pytestmark = pytest.mark.django_db(transaction=True)


def fill(world, count):
    """Running sessions of a quarter card, begun at random in the last hour, so that each tick has its postings."""
    random, now = Random(1), timezone.now()
    people = User.objects.bulk_create(User(email=f"p{n}@example.org") for n in range(count // SESSIONS_PER_PERSON))
    groups = Group.objects.bulk_create(
        Group(name=f"g{n}", namespace=f"gshare-g{n}", organization=world.organization)
        for n in range(len(people) // PEOPLE_PER_GROUP)
    )
    members = Membership.objects.bulk_create(
        Membership(user=person, group=groups[n % len(groups)]) for n, person in enumerate(people)
    )
    credits.grant(Wallet.objects.bulk_create(Wallet(owner=person) for person in people), 10**9, actor=None)
    nodes = [node(f"n{n}", CARDS_PER_NODE) for n in range(-(-count // SESSIONS_PER_CARD // CARDS_PER_NODE))]
    world.lab.nodes = {each.name: each for each in nodes}
    world.clock.shift(1)
    cluster_reports.take_in_inventory(world.cluster, world.lab.observe())
    cards = [
        (card.node_id, card.pk) for each in world.cluster.nodes.filter(present=True) for card in each.devices.all()
    ]
    details = {"share": 0.25, "image": world.image, "preset": world.preset, "workspace_gib": 10}
    sessions = [world.draft(m.user, group=m.group, **details) for m in members for _ in range(SESSIONS_PER_PERSON)]
    Session.objects.bulk_create(sessions)
    places = [Place(node_id, (card_id,)) for node_id, card_id in cards for _ in range(SESSIONS_PER_CARD)]
    starts.start_all(dict(zip(sessions, places, strict=False)), Fleet.load())
    Session.objects.update(state="running")
    runs = list(Run.objects.select_related("node"))
    uuids = dict(Allocation.objects.values_list("run", "device__uuid"))
    for number, run in enumerate(runs):
        run.phase, run.seen_at, run.alive_at = "running", now, now
        run.created_at = run.ready_at = now - timedelta(seconds=random.uniform(0, 3600))
        spec = WorkloadSpec(
            run.ref, "", run.node.name, "", 0, 0, 0, 0, now, run.secret, GpuGrant((uuids[run.pk],), 1, 25)
        )
        world.lab.pods[run.pk] = Pod(spec, Phase.READY, gpu_percent=20 if number % 4 else 0)  # A quarter are idle.
    Run.objects.bulk_update(runs, ["phase", "seen_at", "alive_at", "created_at", "ready_at"], batch_size=200)
    world.messages.clear()
    world.limit(idle_timeout_seconds=7200, unused_gpu_timeout_seconds=7200, max_runtime_seconds=86_400)
    answer_at_once(world)


def answer_at_once(world):
    """What is measured is gShare's own work, so the cluster's answers are made beforehand."""
    users = defaultdict(dict)
    for pod in world.lab.pods.values():
        users[pod.spec.gpu.uuids[0]][pod.spec.ref.pod] = GpuUse(pod.gpu_percent, pod.gpu_memory_bytes)
    usage = GpuUsage({uuid: CardUsage(sum(u.percent for u in on.values()), 1, on, True) for uuid, on in users.items()})
    world.lab.gpu_usage = lambda *_, **__: usage


def next_report(world):
    """Each node renews its lease at a moment of its own."""
    now = timezone.now()
    renewed = {name: now - timedelta(microseconds=number * 997) for number, name in enumerate(world.lab.nodes)}
    workloads = [WorkloadStatus(pk, Phase.READY, alive_at=renewed[pod.spec.node]) for pk, pod in world.lab.pods.items()]
    return Report(now, tuple(world.lab.nodes.values()), tuple(workloads))


def one_round(world):
    """Yield each sweep's name, and a function that runs it."""
    world.clock.shift(15)
    report = next_report(world)
    yield "report intake", lambda: cluster_reports.take_in(world.cluster, report)
    world.messages.clear()
    yield "billing tick", lambda: world.run_task("bill")
    yield "reaper sweep", lambda: world.run_task("reap")


def measure(world):
    """By sweep: the median of its seconds, and its peak of memory in one more round, which tracing slows."""
    seconds, peaks = defaultdict(list), {}
    for number in range(ROUNDS + 1):
        for name, sweep in one_round(world):
            began = time.perf_counter()
            sweep()
            seconds[name] += [time.perf_counter() - began] if number else []
        with connection.cursor() as cursor:
            cursor.execute("ANALYZE")  # As autovacuum would.
    for name, sweep in one_round(world):
        tracemalloc.start()
        sweep()
        peaks[name] = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
    return {name: (median(seconds[name]), peaks[name]) for name in SWEEPS}


@pytest.fixture(scope="module")
def measured():
    return {}


@pytest.mark.parametrize("count", [SMALL, LARGE])
def test_sweeps_grow_no_faster_than_the_sessions(world, measured, count, caplog):
    assert connection.vendor == "postgresql"
    fill(world, count)

    measured[count] = measure(world)

    world.assert_sound()
    assert (
        Run.objects.filter(
            phase="running", watch__isnull=False, alive_at__gt=timezone.now() - timedelta(seconds=2)
        ).count()
        == count
    )
    assert Run.objects.filter(charged_micros__gt=0).exists()
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []
    misses = []
    for name, (seconds, peak_mib) in measured[count].items():
        growth, period = seconds / measured[SMALL][name][0], BEAT_SCHEDULE[SWEEPS[name]]["schedule"]
        print(
            f"\n{count:>6,} sessions, {name}: {seconds:.2f} s ({growth:.1f} ×) of {period} s, {peak_mib:.0f} MiB",
            end="",
        )
        misses += [name] if growth > MOST_GROWTH or seconds > period / 3 else []
    assert misses == []
