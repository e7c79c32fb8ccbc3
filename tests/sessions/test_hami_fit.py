"""Whatever gShare admits, HAMi's rules take. The lab's stand-in judges each pod, as the real manifests write it."""

import random
from decimal import Decimal
from json import dumps

import pytest

from apps.core.errors import Refusal
from apps.runtimes.kubernetes import inventory, manifests
from apps.sessions.models import Session
from apps.sessions.orders import GpuOrder, draft_session
from apps.sessions.services import lifecycle
from tests.kubelab.hami import fitting, plugin
from tests.runtimes.kubernetes.samples import CONFIG
from tests.support.world import fresh

pytestmark = pytest.mark.embedded

NODES = ("node1", "node3")  # Both have A100s.
STEPS = 40


class Cluster:
    """The world's fake, with nodes as the stand-in registers them and pods as it fits them."""

    def __init__(self, world, monkeypatch, **switches):
        self.world, self.switches, self.apply = world, switches, world.lab.apply
        self.cordons, self.unhealthy = dict.fromkeys(NODES, ""), dict.fromkeys(NODES, ())
        self.ours, self.foreign, self.refusals = {}, [], []
        monkeypatch.setattr(world.lab, "apply", self._create)
        self.report()

    def node(self, name):
        switches = plugin.Switches(**self.switches, unhealthy=self.unhealthy[name])
        cards = plugin.cards(1, name, switches)
        offered = {"cpu": "640", "memory": "5000Gi", fitting.SLOTS: str(plugin.slots(cards, switches))}
        notes = {fitting.REGISTER: dumps(cards), fitting.CORDON: self.cordons[name]}
        status = {"capacity": offered, "allocatable": offered, "conditions": [{"type": "Ready", "status": "True"}]}
        return {"metadata": {"name": name, "annotations": notes}, "spec": {}, "status": status}

    def report(self):
        self.world.set_nodes(*inventory.node_reports(list(map(self.node, NODES)), self.foreign, {}))

    def fit(self, pod, name):
        others = [*self.foreign, *(each for run_id, each in self.ours.items() if run_id in self.world.lab.pods)]
        allocated = fitting.fit(pod, self.node(name), others)
        pod["metadata"].setdefault("annotations", {}).update({fitting.NODE: name, fitting.ALLOCATED: allocated})
        pod["spec"]["nodeName"] = name
        return pod

    def _create(self, spec):
        try:
            self.ours[spec.ref.run_id] = self.fit(manifests.pod(spec, CONFIG), spec.node)
        except fitting.Unfit as objection:
            self.refusals.append((spec.gpu, str(objection)))
        self.apply(spec)

    def add_foreign(self, name, *, memory_mib, cores):
        limits = {fitting.SLOTS: "1", "nvidia.com/gpumem": str(memory_mib), "nvidia.com/gpucores": str(cores)}
        pod = {"metadata": {}, "spec": {"containers": [{"resources": {"limits": limits}}]}}
        self.foreign.append(self.fit(pod, name))


def any_order(chance, offerings):
    def share():
        return Decimal(chance.choice([50, 50, 125, 333, 334, 500, 999, 1000, chance.randint(50, 1000)])) / 1000

    if chance.random() < 0.15:
        return GpuOrder.whole_cards(offerings, chance.randint(1, 2))
    return GpuOrder.share(offerings, share(), chance.choice([None, share(), Decimal("0.01"), Decimal(1)]))


def take_a_step(chance, cluster, owner):
    world, name = cluster.world, chance.choice(NODES)
    live = list(Session.objects.filter(state__in=["running", "queued"]).order_by("name"))
    match chance.choices(["ask", "end", "linger", "foreign", "leave", "cordon", "health"], [12, 7, 1, 2, 2, 1, 1])[0]:
        case "ask":
            gpu = any_order(chance, [fresh(world.a100)])
            lifecycle.create(draft_session(owner, name=f"{Session.objects.count():03}", gpu=gpu))
        case "end" if live:
            chance.choice([lifecycle.pause, lifecycle.terminate, lifecycle.restart])(chance.choice(live), actor=owner)
        case "linger":
            world.lab.slow_to_stop = not world.lab.slow_to_stop
        case "foreign":
            cluster.add_foreign(name, memory_mib=chance.choice([1, 1000, 13653]), cores=chance.choice([0, 0, 33, 100]))
        case "leave":
            cluster.foreign = cluster.foreign[1:]
        case "cordon":
            cluster.cordons[name] = chance.choice(["", "", plugin.card_uuid(1, name, 0)])
        case "health":
            cluster.unhealthy[name] = chance.choice([(), (), (1,)])


@pytest.mark.parametrize(
    ("seed", "switches"),
    [
        (1, {}),
        (2, {"memory_scaling": 1.8, "core_scaling": 2}),
        (3, {"memory_scaling": 0.9, "core_scaling": 0.8}),
        *(pytest.param(seed, {"memory_scaling": 1 + seed % 2}, marks=pytest.mark.soak) for seed in range(4, 24)),
    ],
)
def test_hami_never_refuses_what_gshare_admits(world, monkeypatch, seed, switches):
    chance, owner = random.Random(seed), world.person("alice", balance=10_000)
    cluster = Cluster(world, monkeypatch, **switches)

    for _ in range(STEPS):
        try:
            take_a_step(chance, cluster, owner)
        except (Refusal, fitting.Unfit):
            continue
        cluster.report()

    assert cluster.refusals == []
    assert len(cluster.ours) >= 5


def test_all_of_a_cards_cores_are_not_sold_beside_a_pod_that_reserves_none(world, alice, monkeypatch):
    cluster = Cluster(world, monkeypatch)
    for name in NODES * 2:
        cluster.add_foreign(name, memory_mib=1000, cores=0)
    cluster.report()

    gpu = GpuOrder.share([fresh(world.a100)], Decimal("0.5"), Decimal(1))
    session = lifecycle.create(draft_session(alice, name="work", gpu=gpu))
    world.settle()

    assert (fresh(session).state, cluster.refusals) == ("queued", [])
