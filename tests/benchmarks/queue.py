"""`make bench-queue`: whole passes on PostgreSQL and Redis, with the production trace's nodes and requests."""

import time
from datetime import timedelta
from functools import cache
from random import Random

import pytest
from django.db import connection
from django.utils import timezone

from apps.accounts.models import Group, Membership, User
from apps.audit.models import AuditEntry
from apps.catalog.models import Image, Offering, Policy, Preset
from apps.clusters.services import cluster_reports
from apps.credits import services as credits
from apps.credits.models import SYSTEM_WALLET_ID, Hold, Wallet
from apps.fleet.models import Cluster, Node
from apps.runtimes.protocol import Report
from apps.scheduling.traces import read_nodes, read_pods
from apps.sessions.capacity import Fleet
from apps.sessions.invariants import all_breaches
from apps.sessions.models import LearnedDemand, Run, Session
from apps.sessions.orders import GpuOrder, draft_session
from apps.sessions.services import queue
from tests.support.fake_cluster import node

PEOPLE, GROUPS = 1000, 50
SMALL, LARGE = 1000, 10_000
MOST_GROWTH = 12

pytestmark = pytest.mark.django_db(transaction=True)


class Campus:
    def __init__(self, traces):
        self.pods, self.random = read_pods(traces / "openb_pod_list_default.csv"), Random(42)
        Wallet.objects.get_or_create(pk=SYSTEM_WALLET_ID)
        Policy.objects.create(scope="global", max_concurrent_sessions=100, max_gpu_milli=200_000)
        self.image = Image.objects.create(name="JupyterLab", reference="example.org/lab:1")
        self.preset = cache(
            lambda cpu, memory: Preset.objects.create(name=f"{cpu}/{memory}", cpu_millis=cpu, memory_mib=memory)
        )
        groups = Group.objects.bulk_create(Group(name=f"g{n}", namespace=f"gshare-g{n}") for n in range(GROUPS))
        people = User.objects.bulk_create(User(email=f"person{n}@example.org") for n in range(PEOPLE))
        self.members = Membership.objects.bulk_create(
            Membership(user=person, group=groups[n % GROUPS]) for n, person in enumerate(people)
        )
        credits.grant(Wallet.objects.bulk_create(Wallet(owner=person) for person in people), 10**10, actor=None)
        nodes = tuple(
            node(
                each.name, len(each.cards), each.cards[0].model, cpu_millis=each.cpu_millis, memory_mib=each.memory_mib
            )
            for each in read_nodes(traces / "openb_node_list_gpu_node.csv")
        )
        cluster_reports.take_in_inventory(
            Cluster.objects.create(name="campus", uid="campus"), Report(timezone.now(), nodes, ())
        )
        self.offerings = tuple(Offering.objects.all())

    def enqueue(self, count):
        """As in the trace, each accepts any model. They have waited long enough to reserve."""
        sessions, fleet = [], Fleet.load()
        for pod in self.random.choices(self.pods, k=count):
            member = self.random.choice(self.members)
            gpu = GpuOrder(self.offerings, pod.gpu_count, pod.gpu_milli, pod.gpu_milli) if pod.gpu_count else None
            preset = self.preset(pod.cpu_millis, pod.memory_mib)
            details = {"image": self.image, "preset": preset, "group": member.group, "workspace_gib": 10}
            sessions.append(draft := draft_session(member.user, name=pod.name, gpu=gpu, **details))
            draft.state_changed_at -= timedelta(hours=1)
            fleet.demand.learn(fleet.request_of(draft))
        Session.objects.bulk_create(sessions)
        link = Session.other_offerings.through
        link.objects.bulk_create(link(session=s, offering=other) for s in sessions for other in s.offerings[1:])
        LearnedDemand.objects.update_or_create(defaults={"state": fleet.demand.to_json()})


def timed_pass(label):
    """Return its seconds, queries and admissions. The time includes the commit and the messages to workers."""
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE")  # As autovacuum would have by now.
    queued, runs, queries = Session.objects.filter(state="queued").count(), Run.objects.count(), []
    with connection.execute_wrapper(lambda execute, *query: (queries.append(1), execute(*query))[1]):
        began = time.perf_counter()
        queue.place_queued()
        seconds = time.perf_counter() - began
    admitted = Run.objects.count() - runs
    print(f"\n{label}: {queued:,} queued, {admitted:,} admitted in {seconds:.2f} s", end="")
    print(f" ({admitted / seconds:.0f} a second), {len(queries)} queries", end="")
    return seconds, len(queries), admitted


@pytest.fixture
def campus(traces, settings):
    assert connection.vendor == "postgresql"
    settings.NODE_STALE_SECONDS = 86_400
    return Campus(traces)


@pytest.fixture(scope="module")
def full_pass_seconds():
    return {}


@pytest.mark.parametrize("count", [SMALL, LARGE])
def test_a_full_pass(campus, full_pass_seconds, count):
    campus.enqueue(count)
    full_pass_seconds[count], _, admitted = timed_pass("Empty fleet")
    assert Hold.objects.count() == AuditEntry.objects.filter(action="session.starting").count() == admitted
    assert all_breaches() == []
    assert timed_pass("The pass after it")[2] == 0
    if count == LARGE:
        growth = full_pass_seconds[LARGE] / full_pass_seconds[SMALL]
        print(f"\nTen times the queue: {growth:.1f} times the time")
        assert growth <= MOST_GROWTH


def test_a_pass_that_admits_nothing(campus):
    Node.objects.update(foreign_cpu_millis=10**6)
    campus.enqueue(SMALL)
    small_seconds, small_queries, _ = timed_pass("Full fleet")
    campus.enqueue(LARGE - SMALL)
    large_seconds, large_queries, admitted = timed_pass("Full fleet")
    print(f"\nTen times the queue: {large_seconds / small_seconds:.1f} times the time")
    assert (admitted, large_queries) == (0, small_queries)
    assert large_seconds <= MOST_GROWTH * small_seconds
