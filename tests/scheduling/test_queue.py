from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from apps.scheduling.clearing import Stint, fitting_cards
from apps.scheduling.fair_share import LONGEST_SETBACK, FairShare, Ticket
from apps.scheduling.placement import Placer
from apps.scheduling.queue import Order, QueuePass
from apps.scheduling.reservations import RESERVED_FOR_ANOTHER, ReservationBook
from apps.scheduling.snapshot import Card, Entitlement, GpuRequest, Machine, Request

pytestmark = [pytest.mark.embedded, pytest.mark.quick]

START = datetime(2030, 1, 1, tzinfo=UTC)
MINUTE = timedelta(minutes=1)
RESERVE_AFTER = 30 * MINUTE


def machine(name, cards, model="A", cpus=64):
    return Machine(name, name, "c", cpus * 1000, 2**20, tuple(Card(f"{name}.{i}", model, 10) for i in range(cards)))


def request(milli=1000, count=1, model="A", cpus=1, node=None):
    gpu = GpuRequest(model, count, milli, milli) if count else None
    return Request(cpus * 1000, 1024, frozenset("c"), gpu, node_names=node and frozenset([node]))


def ticket(name, person=None, group="lab", minute=0, priority=0, **size):
    return Ticket(name, person or name, group, request(**size), START + minute * MINUTE, priority)


def turns(tickets, usage=None):
    share, order = FairShare(usage or {}), []
    for each in share.turns(tickets):
        share.charge(each)
        order.append(each.id)
    return order


@dataclass
class Running:
    ticket: Ticket
    place: object
    since: datetime


@dataclass
class Simulation:
    """Keeps between passes only what the database would."""

    machines: list
    max_runtime: timedelta | None = None
    barred: set = field(default_factory=set)
    now: datetime = START
    waiting: dict = field(default_factory=dict)
    running: dict = field(default_factory=dict)
    reservations: dict = field(default_factory=dict)

    def allows(self, ticket):
        return ticket.person not in self.barred

    def spend(self, ticket, place):
        self.running[ticket.id] = Running(self.waiting.pop(ticket.id), place, self.now)

    def stints_on(self, machine_id):
        there = [run for run in self.running.values() if run.place.machine_id == machine_id]
        return [Stint.of(run.ticket.request, run.place, run.since, self.max_runtime) for run in there]

    def arrive(self, name, **details):
        self.waiting[name] = ticket(name, minute=(self.now - START) / MINUTE, **details)

    def run_pass(self, after=timedelta()):
        self.now += after
        placer = Placer(self.machines)
        for run in self.running.values():
            placer.take(run.ticket.request, run.place)
        self.book = ReservationBook(placer, self.reservations.values())
        earlier = {each.id: self.stints_on(each.id) for each in self.machines}
        queue_pass = QueuePass(self.book, FairShare({}), self, earlier.get, RESERVE_AFTER, self.now)
        outcome = queue_pass.run(list(self.waiting.values()))
        self.reservations = dict(self.book.held)
        return outcome

    def stream_quarters(self, *, until_started, lifetime=40 * MINUTE, immortal=()):
        """One quarter ends and two arrive at every step, so no card ever empties by itself."""
        for step in range(2000):
            mortal = [name for name in self.running if name not in immortal]
            if mortal and self.now - self.running[mortal[0]].since >= lifetime:
                del self.running[mortal[0]]
            while len(self.waiting) < 4:
                self.arrive(f"quarter{step}.{len(self.waiting)}", milli=250, priority=5)
            self.run_pass(MINUTE / 2)
            if until_started in self.running:
                return True
        return False

    def fill_with_quarters(self):
        for number in range(4 * sum(len(each.cards) for each in self.machines)):
            self.arrive(f"first{number}", milli=250)
            self.run_pass(MINUTE / 2)
        # Interleave the cards, so that one after another ending does not empty any.
        self.running = dict(sorted(self.running.items(), key=lambda item: int(item[0][5:]) % 4))


def test_priority_comes_before_fair_share_and_age():
    tickets = [ticket("old", minute=0), ticket("urgent", minute=9999, priority=1), ticket("low", priority=-1)]
    assert turns(tickets, {("urgent", "lab"): 1000}) == ["urgent", "old", "low"]


def test_equal_requests_go_in_order_of_arrival():
    assert turns([ticket("c", minute=3), ticket("a", minute=2), ticket("b", minute=1)]) == ["b", "a", "c"]


def test_recent_use_by_the_person_or_by_their_group_sets_a_request_back():
    tickets = [ticket("heavy"), ticket("colleague", minute=1), ticket("outsider", group="other", minute=2)]
    assert turns(tickets, {("heavy", "lab"): 50}) == ["outsider", "colleague", "heavy"]


def test_a_persons_use_in_one_group_counts_in_another():
    tickets = [
        ticket("here", "ann"),
        ticket("there", "ann", group="other", minute=1),
        ticket("bo", group="other", minute=2),
    ]
    assert turns(tickets) == ["here", "bo", "there"]


def test_waiting_outweighs_any_amount_of_use():
    late = 2 * LONGEST_SETBACK / MINUTE
    tickets = [ticket("heavy"), ticket("light", group="other", minute=late)]
    assert turns(tickets, {("heavy", "lab"): 10**6, ("light", "other"): 0}) == ["heavy", "light"]


def test_people_take_turns_within_one_pass():
    tickets = [ticket(f"ann{n}", "ann") for n in range(3)] + [ticket(f"bo{n}", "bo", minute=1) for n in range(2)]
    assert turns(tickets) == ["ann0", "bo0", "ann1", "bo1", "ann2"]


@pytest.mark.parametrize("cards", [1, 8])
def test_a_large_request_starts_although_urgent_quarters_keep_arriving(cards):
    simulation = Simulation([machine("a", 8), machine("b", 8)])
    simulation.fill_with_quarters()
    simulation.arrive("large", count=cards)
    assert simulation.stream_quarters(until_started="large")


def test_without_reservations_it_would_starve(monkeypatch):
    monkeypatch.setattr(QueuePass, "_reserve", lambda *_, **__: None)
    simulation = Simulation([machine("a", 2)])
    simulation.fill_with_quarters()
    simulation.arrive("large", count=2)
    assert not simulation.stream_quarters(until_started="large")


def test_a_maximum_runtime_bounds_the_wait_and_the_estimate_holds():
    simulation = Simulation([machine("a", 8), machine("b", 8)], max_runtime=120 * MINUTE)
    simulation.fill_with_quarters()
    simulation.arrive("large", count=8)
    arrived, promised = simulation.now, None
    while "large" not in simulation.running:
        assert simulation.now - arrived <= RESERVE_AFTER + simulation.max_runtime
        for name in [name for name, run in simulation.running.items() if simulation.now - run.since >= 119 * MINUTE]:
            del simulation.running[name]
            simulation.arrive(f"after {name}", milli=250, priority=5)
        simulation.run_pass(MINUTE)
        if held := simulation.reservations.get("large"):
            promised = promised or simulation.book.clearing_of(held, simulation.stints_on).done_by
    assert simulation.now <= promised


def test_a_reservation_moves_away_from_a_session_that_never_ends():
    simulation = Simulation([machine("a", 2), machine("b", 2)])
    simulation.fill_with_quarters()
    simulation.arrive("large", count=2)
    simulation.run_pass(RESERVE_AFTER)
    first_choice = simulation.reservations["large"].place.machine_id
    immortal = next(name for name, run in simulation.running.items() if run.place.machine_id == first_choice)
    assert simulation.stream_quarters(until_started="large", immortal={immortal})


def test_a_holder_that_can_never_start_does_not_starve_a_smaller_request():
    simulation = Simulation([machine("a", 2), machine("b", 2)])
    for name in "ab":
        simulation.arrive(f"endless on {name}", node=name)
    for number in range(8):
        simulation.arrive(f"first{number}", milli=250, priority=-1)
    simulation.run_pass()
    simulation.arrive("hopeless", count=2)
    simulation.run_pass(MINUTE)
    simulation.arrive("whole")
    assert simulation.stream_quarters(until_started="whole", immortal={"endless on a", "endless on b"})


def test_a_reservation_takes_the_machine_that_is_certain_to_be_free_first():
    simulation = Simulation([machine("a", 1), machine("b", 1)], max_runtime=24 * 60 * MINUTE)
    for name in ("old", "old too"):
        simulation.arrive(name, milli=500, node="b")
    simulation.run_pass()
    simulation.arrive("young", milli=500, node="a")
    simulation.run_pass(22 * 60 * MINUTE)
    simulation.arrive("whole")
    simulation.run_pass(RESERVE_AFTER)
    assert simulation.reservations["whole"].place.machine_id == "b"


def test_a_reservation_tries_ones_own_pool_first_and_never_the_last_resort():
    own, local = replace(machine("own", 1), tenant="t"), replace(machine("local", 1), last_resort=True)
    simulation = Simulation([own, machine("shared", 1), local])
    for name, details in [("x", {"node": "own"}), ("y", {"node": "shared"}), ("z", {"node": "local"}), ("w", {})]:
        simulation.arrive(name, **details)
        asked = replace(simulation.waiting[name].request, entitlement=Entitlement(("t",)))
        simulation.waiting[name] = replace(simulation.waiting[name], request=asked)
        simulation.run_pass(MINUTE)
    for wait, expected in [(RESERVE_AFTER, "own"), (2 * RESERVE_AFTER, "shared")]:
        simulation.run_pass(wait)
        assert simulation.reservations["w"].place.machine_id == expected


def test_a_person_holds_one_reservation_and_holders_are_first_in_the_order_of_theirs():
    simulation = Simulation([machine("a", 1), machine("b", 1)])
    for name, details in [("x", {}), ("y", {}), ("1st", {"node": "a"}), ("2nd", {"person": "1st"}), ("3rd", {})]:
        simulation.arrive(name, **details)
        simulation.run_pass(MINUTE)
    simulation.run_pass(RESERVE_AFTER)
    order = Order.of(simulation.waiting.values(), simulation.book, FairShare({}))
    assert set(simulation.reservations) == {"1st", "3rd"}
    assert [order.position(name) for name in ("1st", "3rd", "2nd")] == [(1, 3), (2, 3), (3, 3)]


def test_a_reservation_closes_only_what_its_holder_needs():
    simulation = Simulation([machine("a", 2)])
    for name in ("first", "second"):
        simulation.arrive(name, milli=600)
    simulation.arrive("whole", cpus=60, priority=-1)
    simulation.run_pass(RESERVE_AFTER)
    for name, size in {"fits": {"milli": 400}, "no gpu": {"count": 0}, "on it": {"milli": 400}}.items():
        simulation.arrive(name, **size)
    simulation.arrive("its cpus", count=0, cpus=10)

    outcome = simulation.run_pass()

    assert set(outcome.started) == {"fits", "no gpu"}
    assert outcome.blocked["on it"] == outcome.blocked["its cpus"] == RESERVED_FOR_ANOTHER


def test_the_oldest_for_each_kind_of_hardware_reserves():
    simulation = Simulation([machine("a", 1), machine("b", 1), machine("v", 1, "V")], barred={"broke"})
    for name, model in [("x", "A"), ("y", "A"), ("z", "V")]:
        simulation.arrive(name, model=model)
    for name, model in [("broke", "A"), ("oldest", "A"), ("younger", "A"), ("other model", "V")]:
        simulation.run_pass(MINUTE)
        simulation.arrive(name, model=model)
    simulation.run_pass(RESERVE_AFTER - 4 * MINUTE)
    assert simulation.reservations == {}
    simulation.run_pass(4 * MINUTE)
    assert set(simulation.reservations) == {"oldest", "other model"}


def test_a_holder_gets_only_its_own_place_out_of_turn():
    simulation = Simulation([machine("a", 1), machine("b", 1)])
    simulation.arrive("on a", node="a")
    simulation.arrive("on b", node="b")
    simulation.arrive("holder", priority=-1)
    simulation.run_pass(RESERVE_AFTER)
    reserved = simulation.reservations["holder"].place.machine_id
    for name in ("urgent", "urgent too"):
        simulation.arrive(name, priority=5)

    del simulation.running["on b" if reserved == "a" else "on a"]
    assert list(simulation.run_pass().started) == ["urgent"]
    del simulation.running[f"on {reserved}"]
    assert list(simulation.run_pass().started) == ["holder"]


@pytest.mark.parametrize("change", [{"available": False}, {"to_be_drained": True}])
def test_a_reservation_leaves_a_machine_that_closes(change):
    simulation = Simulation([machine("a", 1), machine("b", 1)])
    for name in ("x", "y", "z"):
        simulation.arrive(name)
    simulation.run_pass(RESERVE_AFTER)
    first = simulation.reservations["z"].place.machine_id
    simulation.machines = [replace(each, **change) if each.id == first else each for each in simulation.machines]
    simulation.run_pass(MINUTE)
    assert simulation.reservations["z"].place.machine_id != first


def test_a_position_counts_only_those_who_want_the_same_hardware():
    tickets = [ticket("a1"), ticket("v", model="V", minute=1), ticket("cpu", count=0, minute=2), ticket("a2", minute=3)]
    order = Order.of(tickets, ReservationBook(Placer([machine("a", 1), machine("v", 1, "V")])), FairShare({}))
    assert [order.position(name) for name in ("a1", "a2", "v", "cpu", "gone")] == [(1, 2), (2, 2), (1, 1), (1, 1), None]


sizes = st.fixed_dictionaries(
    {"model": st.sampled_from("AV"), "cpus": st.integers(1, 5), "node": st.sampled_from([None, None, "a"])}
).flatmap(
    lambda common: st.sampled_from([{"milli": 250}, {"milli": 600}, {"count": 0}, {"count": 1}, {"count": 2}]).map(
        lambda gpu: common | gpu
    )
)
arrivals = st.tuples(
    sizes, st.sampled_from(["ann", "bo", "broke"]), st.sampled_from(["lab", "other"]), st.integers(0, 1)
)
rounds = st.lists(st.tuples(st.lists(arrivals, max_size=6), st.lists(st.integers(0, 20), max_size=3)), max_size=6)


@given(rounds)
def test_a_pass_breaks_no_bound_leaves_nothing_that_fits_and_does_not_depend_on_order(rounds):
    fleet = [machine("a", 2, cpus=8), machine("b", 2, cpus=8), machine("v", 2, "V", cpus=8)]
    simulation, mirror = Simulation(fleet, barred={"broke"}), Simulation(fleet[::-1], barred={"broke"})
    for number, (newcomers, endings) in enumerate(rounds):
        for each in (simulation, mirror):
            for index, (size, person, group, priority) in enumerate(newcomers):
                each.arrive(f"{number}.{index}", person=person, group=group, priority=priority, **size)
            for ending in endings:
                if each.running:
                    del each.running[sorted(each.running)[ending % len(each.running)]]
        mirror.waiting = dict(reversed(mirror.waiting.items()))

        assert simulation.run_pass(20 * MINUTE) == mirror.run_pass(20 * MINUTE)
        assert simulation.reservations == mirror.reservations

        assert_nothing_waits_that_fits(simulation, machines_checked_for_bounds(simulation))


def machines_checked_for_bounds(simulation):
    machines = {each.id: each for each in simulation.machines}
    for run in simulation.running.values():
        before = machines[run.place.machine_id]
        cards = tuple(card for card in before.cards if card.id in run.place.card_ids)
        assert fitting_cards(run.ticket.request, replace(before, cards=cards)) is not None
        machines[before.id] = before.holding(run.ticket.request, run.place.card_ids)
    return machines.values()


def assert_nothing_waits_that_fits(simulation, machines):
    for waiting in filter(simulation.allows, simulation.waiting.values()):
        for each in machines:
            for held in simulation.reservations.values():
                if held.place.machine_id == each.id and held.ticket_id != waiting.id:
                    each = each.holding(held.request, held.place.card_ids)
            if each.name in (waiting.request.node_names or [each.name]):
                assert fitting_cards(waiting.request, each) is None
