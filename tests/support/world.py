"""An installation in this process: the real services and tasks, a frozen clock and fake clusters."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from types import SimpleNamespace

from django.conf import settings
from django.test import Client, TestCase
from rest_framework.test import APIClient

from apps.accounts.models import Group, Membership, Organization, Role, User
from apps.accounts.services import issue_token
from apps.audit import services as audit
from apps.catalog import cuda
from apps.catalog.models import Image, Offering, Policy, Preset
from apps.clusters.services import cluster_reports
from apps.core.limits import MAX_NAME_LENGTH
from apps.credits import services as credits
from apps.credits.models import SYSTEM_WALLET_ID, Wallet
from apps.fleet import runtimes
from apps.fleet.models import Cluster
from apps.operations.services import checkups
from apps.people.services.lifecycle import create_person
from apps.sessions.invariants import all_breaches
from apps.sessions.models import Run, Session
from apps.sessions.orders import GpuOrder, draft_session
from apps.sessions.parking.services import requests
from apps.sessions.services import lifecycle
from gshare_site.celery import app
from tests.support.fake_cluster import A100, FakeCluster, node

START = datetime(2030, 3, 10, 9, 0, tzinfo=UTC)
PASSWORD = "correct horse battery"

app.loader.import_default_modules()  # Once, since it also runs all of Django's system checks.


def micros(credits):
    return int(Decimal(str(credits)) * 1_000_000)


def fresh(row):
    return type(row).objects.get(pk=row.pk)


def state(session):
    return fresh(session).state


def wallet(user):
    return Wallet.objects.get(owner=user)


class World:
    """Starts with one cluster, `lab`, of one node with two A100s at 4 credits an hour."""

    def __init__(self, clock, monkeypatch):
        self.clock = clock
        self.fakes = {}
        self.messages = []
        monkeypatch.setattr(app, "send_task", lambda name, args, **_: self.messages.append((name, *args)))
        self.route_problem = ""
        routes = SimpleNamespace(problem_with_domain=lambda _: self.route_problem)
        monkeypatch.setattr(cluster_reports, "routes", routes)
        self.doctor_finds = []  # Its own checks run in threads, which cannot see a test's transaction.
        monkeypatch.setattr(checkups, "rounds", SimpleNamespace(examine=lambda **_: self.doctor_finds))
        monkeypatch.setattr(runtimes, "runtime_for", lambda cluster, **_: self.fakes[cluster.name])

        Wallet.objects.get_or_create(pk=SYSTEM_WALLET_ID)  # A transactional test flushes it away.
        self.preset = Preset.objects.create(name="Small", cpu_millis=1000, memory_mib=2048, is_default=True)
        self.image = Image.objects.create(name="JupyterLab", reference="example.org/lab:1", is_default=True)
        Policy.objects.create(scope="global")
        self.organization = Organization.objects.create(name="University")
        self.group = self.new_group("Vision", self.organization)
        self.admin = create_person(User(email="admin@example.org", is_super_admin=True), actor=None)
        self.cluster, self.lab = self.add_cluster("lab", node("node1", cards=2))
        Offering.objects.update(hourly_rate_micros=micros(4))
        self.a100 = Offering.objects.get(gpu_model=A100)

    # Setting the scene

    def add_cluster(self, name, *nodes, **fields):
        fake = self.fakes[name] = FakeCluster(f"uid-{name}", nodes)
        cluster = Cluster.objects.create(name=name, uid=fake.uid, **fields)
        self._offer(nodes)
        cluster_reports.take_in_inventory(cluster, fake.observe())
        return cluster, fake

    def set_nodes(self, *nodes):
        self.lab.nodes = {report.name: report for report in nodes}
        self._offer(nodes)
        self.advance(seconds=1)

    def _offer(self, nodes):
        """As if an admin had enabled each new model at the default rate."""
        for card in {card.model: card for report in nodes for card in report.devices}.values():
            facts = {"memory_mib": card.memory_mib, "min_cuda_version": cuda.first_release_for(card.model)}
            rate = settings.DEFAULT_GPU_RATE_MICROS
            if len(card.model) <= MAX_NAME_LENGTH and not card.simulated:
                Offering.objects.get_or_create(gpu_model=card.model, defaults={"hourly_rate_micros": rate, **facts})

    def new_group(self, name, organization=None):
        return audit.create(Group(name=name, organization=organization), actor=None)

    def person(self, name, *, balance=100, role=Role.MEMBER, group=None):
        """With `role=None`, the person is in no group."""
        user = User(email=f"{name}@example.org")
        user.set_password(PASSWORD)
        create_person(user, actor=None)
        if role == Role.ORG_ADMIN:
            Membership.objects.create(user=user, role=role, organization=self.organization)
        elif role:
            Membership.objects.create(user=user, role=role, group=group or self.group)
        if balance:
            self.grant(user, balance)
        return user

    def grant(self, user, amount):
        credits.grant([wallet(user)], micros(amount), actor=self.admin)

    def limit(self, **fields):
        Policy.objects.filter(scope="global").update(**fields)

    def park_here(self, **support):
        """Set `lab`'s nodes up for parking, and have them tested."""
        self.lab.parking.enable(**support)
        self.run_task("check_parking", self.cluster.pk)

    # Acting

    def api(self, user):
        _token, secret = issue_token(user, name="test", actor=user)
        return APIClient(headers={"Authorization": f"Bearer {secret}"})

    def signed_in(self, user):
        client = Client()
        client.force_login(user)
        return client

    def draft(self, user, *, share=None, count=None, offering=None, others=(), name="work", **options):
        gpu = self.gpu(share=share, count=count, offerings=[offering or self.a100, *others])
        return draft_session(user, name=name, gpu=gpu, **options)

    def gpu(self, *, share=None, count=None, offerings=None):
        offerings = map(fresh, offerings or [self.a100])
        if share:
            return GpuOrder.share(offerings, Decimal(str(share)))
        return GpuOrder.whole_cards(offerings, count) if count else None

    def create(self, user, **options):
        return lifecycle.create(self.draft(user, **options))

    def start(self, user, **options):
        session = self.create(user, **options)
        self.settle()
        assert state(session) == "running", fresh(session).reason
        return fresh(session)

    def ask(self, verb, session, actor=None):
        """Pause, resume, restart or terminate, and let it take effect."""
        getattr(lifecycle, verb)(fresh(session), actor=actor or session.owner)
        self.settle()
        return fresh(session)

    def park(self, session, actor=None):
        requests.park(fresh(session), actor=actor or session.owner)
        self.settle()
        return fresh(session)

    # Letting time and tasks run

    def run_task(self, name, *args):
        """Run a task and every one that it nudges. Nudges sent from anywhere else are lost."""
        self.messages.append((name, *args))
        self.deliver()

    def deliver(self):
        while self.messages:
            name, *args = self.messages.pop(0)
            with TestCase.captureOnCommitCallbacks(execute=True):
                app.tasks[name](*args)

    def settle(self):
        """Run the quick sweeps, with the clock standing still, until sessions stop changing."""

        def snapshot():
            runs = Run.objects.values_list("phase", "seen_at", "parking")
            return list(Session.objects.values_list("state")), list(runs)

        quiet_rounds = 0
        while quiet_rounds < 2:
            before = snapshot()
            self.run_task("place_queued")
            self.run_task("watch_changes")
            quiet_rounds = quiet_rounds + 1 if snapshot() == before else 0

    def advance(self, *, step=timedelta(minutes=5), **duration):
        """Let time pass with everything working: after each step, clusters report and runs are billed."""
        remaining = timedelta(**duration)
        while remaining:
            self.clock.shift(passed := min(step, remaining))
            remaining -= passed
            self.run_task("poll_clusters")
            self.run_task("bill")
            self.settle()

    def outage(self, **duration):
        """Let time pass with gShare down."""
        self.clock.shift(timedelta(**duration))

    def assert_sound(self):
        assert all_breaches() == []
