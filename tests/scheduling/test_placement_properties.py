"""Placement on random fleets, against an oracle that tries every machine and every set of cards."""

import json
import random
from dataclasses import replace
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from apps.scheduling.demand import Demand
from apps.scheduling.placement import Impossible, Place, Placer, Wait
from apps.scheduling.replay import POLICIES
from apps.scheduling.snapshot import Card, Entitlement, GpuRequest, Machine, Request, Stock

pytestmark = pytest.mark.embedded

# Hypothesis picks the seed: drawing each of the many facts itself would allow far fewer cases in the same time.
seeds = st.integers(0, 2**32)
policies = st.sampled_from(list(POLICIES))
SHARES = [1, 125, 250, 333, 500, 999, 1000]


def random_card(chance, card_id):
    card = Card(card_id, chance.choice("AAB"), chance.choice([1, 2, 10]), healthy=chance.random() < 0.9)
    if chance.random() < 0.7:
        return card
    memory, cores = chance.choices([0, *SHARES, 1200], k=2)
    return replace(card, used_memory_milli=memory, used_cores_milli=cores, used_slots=chance.randint(0, 2))


def random_stocks(chance):
    installed = {name: chance.randint(0, 3) for name in ("nic", "vnic") if chance.random() < 0.7}
    return tuple(
        Stock(name, count, healthy=chance.choice([count, chance.randint(0, count)]), used=chance.choice([0, 0, 1]))
        for name, count in installed.items()
    )


def random_fleet(chance):
    flags = ("to_be_drained", "to_be_wiped", "standby", "last_resort")
    return [
        Machine(
            id=f"m{number}",
            name=f"node{number % 5}",  # Names repeat between clusters.
            cluster=f"cluster{number // 5}",
            cpu_millis=chance.choice([4000, 16000]),
            memory_mib=chance.choice([4096, 16384]),
            cards=tuple(random_card(chance, f"m{number}.{index}") for index in range(chance.randint(0, 5))),
            used_cpu_millis=chance.choice([0, 0, 3000, 5000]),
            cuda_major=chance.choice([None, 11, 12]),
            available=chance.random() < 0.9,
            tenant=chance.choice([None, None, None, "group", "organization", "stranger"]),
            stocks=random_stocks(chance),
            **{flag: chance.random() < 0.1 for flag in flags},
        )
        for number in range(chance.randint(0, 9))
    ]


def random_request(chance):
    models = chance.choice(["A", "A", "B", "AB", "BC", "C"])
    whole = GpuRequest(models[0], chance.randint(1, 3), other_models=frozenset(models[1:]))
    share = replace(whole, count=1, memory_milli=chance.choice(SHARES), cores_milli=chance.choice(SHARES))
    homes = chance.choice([None] * 6 + [frozenset({"node0"}), frozenset({"node1", "node2"})])
    return Request(
        cpu_millis=chance.choice([0, 1000, 1000, 5000]),
        memory_mib=chance.choice([0, 1024, 1024, 5000]),
        clusters=frozenset(chance.choice([["cluster0"], ["cluster1"], *[["cluster0", "cluster1"]] * 4])),
        gpu=chance.choice([None, whole, share, share, share, replace(share, count=2)]),
        cuda_major=chance.choice([None, 11, 12]),
        node_names=homes,
        has_workspace=chance.random() < 0.3,
        entitlement=Entitlement(("group", "organization")[: chance.randint(0, 2)], chance.random() < 0.7),
        shunned=frozenset(chance.choice([[], [], ["m0"], ["m1", "gone"]])),
        resources=chance.choice([(), (), (), (), (("nic", 1),), (("nic", 2),), (("nic", 1), ("vnic", 1))]),
    )


def suitable(request, fleet):
    entitled = fleet if request.has_workspace else request.entitlement.machines(fleet)
    reachable = [m for m in entitled if m.cluster in request.clusters and m.name in (request.node_names or [m.name])]
    return [
        machine
        for machine in request.entitlement.machines(reachable)
        if not (request.gpu and request.cuda_major and machine.cuda_major) or machine.cuda_major >= request.cuda_major
    ]


def is_open(request, machine):
    spared = not machine.to_be_wiped or request.node_names == {machine.name}
    return machine.available and spared and machine.id not in request.shunned


def card_sets(request, machine):
    if machine.used_cpu_millis + request.cpu_millis > machine.cpu_millis:
        return []
    if machine.used_memory_mib + request.memory_mib > machine.memory_mib:
        return []
    free = {stock.name: stock.healthy - stock.used for stock in machine.stocks}
    if any(free.get(name, 0) < count for name, count in request.resources):
        return []
    return [
        {card.id for card in cards}
        for cards in combinations(machine.cards, request.gpu.count if request.gpu else 0)
        if len({card.model for card in cards}) <= 1 and all(card.fits(request.gpu) for card in cards)
    ]


def emptied(machine, *, repaired=False):
    cards = tuple(Card(card.id, card.model, card.slots, card.healthy or repaired) for card in machine.cards)
    stocks = tuple(Stock(s.name, s.installed, s.installed if repaired else s.healthy) for s in machine.stocks)
    return replace(machine, cards=cards, stocks=stocks, used_cpu_millis=0, used_memory_mib=0)


def tier(request, machine):
    return machine.last_resort, machine.standby, machine.to_be_drained, request.entitlement.rank(machine)


def history(chance, placer, demand, requests):
    """Yields each request before it is decided, on a fleet where sessions start, end and overbook."""
    running = []
    for request in requests:
        yield request
        demand.learn(request)
        if isinstance(place := placer.decide(request), Place):
            for _ in range(chance.choice([1, 1, 1, 2])):
                placer.take(request, place)
                running.append((request, place))
        if running and chance.random() < 0.3:
            placer.release(*running.pop(chance.randrange(len(running))))


@settings(max_examples=200)
@given(seeds, policies)
def test_every_answer_agrees_with_the_oracle(seed, policy):
    chance, demand = random.Random(seed), Demand()
    requests = [random_request(chance) for _ in range(20)]
    placer = Placer(random_fleet(chance), demand, policy=POLICIES[policy](requests))
    for request in history(chance, placer, demand, requests):
        candidates = suitable(request, list(placer.machines.values()))
        eligible = [m for m in candidates if is_open(request, m) and card_sets(request, emptied(m))]
        fitting = [machine for machine in eligible if card_sets(request, machine)]
        decision = placer.decide(request)

        assert placer.eligible(request) == sorted(eligible, key=lambda machine: (tier(request, machine), machine.id))
        assert bool(placer.reach(request)) == bool(eligible)
        if fitting:
            chosen = placer.machines[decision.machine_id]
            assert chosen in fitting
            assert sorted(decision.card_ids) in map(sorted, card_sets(request, chosen))
            assert tier(request, chosen) == min(tier(request, machine) for machine in fitting)
        else:
            could_ever = any(card_sets(request, emptied(machine, repaired=True)) for machine in candidates)
            assert isinstance(decision, Wait if could_ever else Impossible)


@settings(max_examples=60)
@given(seeds, policies)
def test_a_long_lived_placer_decides_like_a_fresh_one_given_the_snapshot_in_any_order(seed, policy):
    chance, demand = random.Random(seed), Demand()
    requests = chance.choices([random_request(chance) for _ in range(8)], k=40)
    factory = POLICIES[policy](requests)
    placer = Placer(random_fleet(chance), demand, policy=factory)
    for request in history(chance, placer, demand, requests):
        machines = [replace(m, cards=tuple(chance.sample(m.cards, len(m.cards)))) for m in placer.machines.values()]
        chance.shuffle(machines)
        stored = Demand.from_json(json.loads(json.dumps(demand.to_json())))
        assert Placer(machines, stored, policy=factory).decide(request) == placer.decide(request)
