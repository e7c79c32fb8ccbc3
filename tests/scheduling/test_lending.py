"""Who gets which cards, and who yields, on a fleet with spot, parked and booked work."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from apps.scheduling import reasons
from apps.scheduling.fair_share import FairShare, Ticket
from apps.scheduling.lending import placer_for
from apps.scheduling.loans import Borrower, Claim, Loans, Right, Yielding
from apps.scheduling.placement import Place, Placer, Wait
from apps.scheduling.queue import Order, QueuePass
from apps.scheduling.reservations import Reservation, ReservationBook
from apps.scheduling.victims import RESTART_LOSS, MakeRoom, loss_of
from tests.scheduling.builders import machine, request

pytestmark = [pytest.mark.embedded, pytest.mark.quick]

NOW = datetime(2030, 1, 1, tzinfo=UTC)
HOUR = timedelta(hours=1)
PARK, STOP = Yielding.PARK, Yielding.STOP


@dataclass
class Scene:
    """One machine, `m`, whose cards are named by number."""

    cards: int = 2
    cpus: int = 64
    claims: list = field(default_factory=list)
    borrowers: list = field(default_factory=list)
    barred: set = field(default_factory=set)

    def __post_init__(self):
        self.machine = replace(machine("m", *[0] * self.cards, cpus=self.cpus), memory_mib=2**20)

    def firm(self, *cards, share=1000):
        self.machine = self.machine.holding(request(share, len(cards)), on(*cards).card_ids)

    def spot(self, name, *cards, share=1000, cpus=1, **facts):
        self._borrow(Borrower(name, request(share, len(cards), cpus=cpus, spot=True), on(*cards), **facts))

    def parked(self, name, card, share=1000, cpus=1, kind=Right.PARKED, **facts):
        self._borrow(Borrower(name, request(share, cpus=cpus), on(card), is_parked=True, **facts))
        self.claim(name, kind, card, share)

    def claim(self, holder, kind, card, share=1000, **facts):
        self.claims.append(Claim(holder, kind, "m", f"m{card}", share, share, **facts))

    def _borrow(self, borrower):
        self.borrowers.append(borrower)
        self.machine = self.machine.holding(borrower.request, () if borrower.is_parked else borrower.place.card_ids)

    def placer(self):
        return placer_for([self.machine], Loans(self.claims, self.borrowers))

    def decide(self, wanted):
        return self.placer().decide(wanted)

    def run_pass(self, reservations=(), **requests):
        """They have queued in the order given."""
        self.tickets = [
            Ticket(name, name, name, r, NOW + n * HOUR / 60) for n, (name, r) in enumerate(requests.items())
        ]
        self.book = ReservationBook(self.placer(), reservations)
        return QueuePass(self.book, FairShare({}), self, lambda _: [], 9 * HOUR, NOW + HOUR).run(self.tickets)

    def allows(self, ticket):
        return ticket.id not in self.barred

    def spend(self, ticket, place):
        pass


def on(*cards):
    return Place("m", tuple(f"m{card}" for card in cards))


def back(name, card, share=1000, **facts):
    return replace(request(share, cpus=0, claims=frozenset([name]), home=on(card), **facts), memory_mib=0)


def booked(share=1000, count=1):
    return request(share, count, claims=frozenset(["class"]))


def victims(decision):
    return {victim.borrower.id: victim.how for victim in decision.victims}


def test_a_fleet_without_loans_keeps_the_plain_placer():
    assert type(Scene().placer()) is Placer


def test_firm_work_takes_free_cards_then_those_booked_later_then_spot_works_and_last_a_parked_sessions():
    scene = Scene(cards=5)
    scene.parked("kernel", 0)
    scene.spot("cheap", 1, work_seconds=10**6)
    scene.claim("noon", Right.BOOKED_LATER, 2, until=NOW + HOUR)
    scene.claim("night", Right.BOOKED_LATER, 3, until=NOW + 9 * HOUR)

    outcome = scene.run_pass(**dict.fromkeys("abcdef", request(1000)))

    assert outcome.started == {"a": on(4), "b": on(3), "c": on(2), "e": on(0)}
    assert victims(outcome.making_room["d"]) == {"cheap": STOP}
    assert list(outcome.blocked) == ["f"]


@pytest.mark.parametrize("kind", Right)
def test_spot_work_uses_any_claim_but_prefers_free_cards_and_never_makes_anybody_yield(kind):
    scene = Scene(cards=3)
    scene.claim("somebody", kind, 0)
    scene.spot("earlier", 1, can_park=True)

    outcome = scene.run_pass(**dict.fromkeys("abc", request(1000, spot=True)))

    assert (outcome.started, list(outcome.blocked), outcome.making_room) == ({"a": on(2), "b": on(0)}, ["c"], {})


def test_a_share_that_leaves_a_parked_session_its_room_disturbs_nobody():
    scene = Scene(cards=1)
    scene.parked("kernel", 0, share=500)
    scene.spot("cheap", 0, share=500)

    assert scene.decide(request(500)) == on(0)


def test_the_victim_is_one_that_is_leaving_then_one_that_parks_then_the_one_that_has_done_least():
    scene = Scene(cards=4)
    scene.spot("old", 0, work_seconds=9000)
    scene.spot("young", 1, work_seconds=10)
    scene.spot("parkable", 2, work_seconds=10**6, can_park=True)
    scene.spot("leaving", 3, work_seconds=10**6, leaving=STOP)

    rooms = scene.run_pass(**dict.fromkeys("abcd", request(1000))).making_room

    assert [victims(room) for room in rooms.values()] == [
        {"leaving": STOP},
        {"parkable": PARK},
        {"young": STOP},
        {"old": STOP},
    ]


def test_one_run_on_two_cards_yields_rather_than_two_that_lose_more_together():
    scene = Scene(cards=4)
    scene.spot("one", 0, work_seconds=600)
    scene.spot("another", 1, work_seconds=600)
    scene.spot("wide", 2, 3, work_seconds=1000)

    assert victims(scene.decide(request(1000, count=2))) == {"wide": STOP}


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(1, 14), st.integers(0, 5000)), min_size=1, max_size=7), st.integers(1, 99))
def test_no_other_choice_of_victims_on_a_card_loses_less(runs, percent):
    scene = Scene(cards=1)
    for number, (share, work) in enumerate(runs):
        scene.spot(str(number), 0, share=10 * share, work_seconds=work)
    needed = percent + sum(share for share, _ in runs) - 100
    choices = (chosen for size in range(len(runs) + 1) for chosen in combinations(runs, size))
    least = min(sum(RESTART_LOSS + w for _, w in chosen) for chosen in choices if sum(s for s, _ in chosen) >= needed)

    decision = scene.decide(request(10 * percent))

    assert (loss_of(decision.victims) if isinstance(decision, MakeRoom) else 0) == least


def test_a_run_is_stopped_and_not_parked_when_its_cpus_or_its_slot_are_needed():
    short_of_cpus = Scene(cpus=8)
    short_of_cpus.spot("small", 0, cpus=1, can_park=True)
    short_of_cpus.spot("large", 1, cpus=7, can_park=True)
    short_of_slots = Scene(cards=1)
    for number in range(10):
        short_of_slots.spot(str(number), 0, share=100, can_park=True, work_seconds=number)

    assert victims(short_of_cpus.decide(request(1000, cpus=4))) == {"large": STOP}
    assert victims(short_of_slots.decide(request(100))) == {"0": STOP}


def test_a_parked_session_is_paused_for_its_host_only_after_spot_work_and_the_longest_parked_first():
    scene = Scene(cards=4, cpus=8)
    scene.parked("lunch", 0, cpus=2, idle_seconds=1800)
    scene.parked("holiday", 1, cpus=2, idle_seconds=80_000)
    scene.parked("awaited", 2, cpus=2, idle_seconds=90_000, kind=Right.WANTED)
    scene.spot("cheap", 3, cpus=2, work_seconds=10**7, is_parked=True)

    assert victims(scene.decide(request(cpus=2))) == {"cheap": STOP}
    assert victims(scene.decide(request(cpus=4))) == {"cheap": STOP, "holiday": STOP}
    assert type(scene.decide(request(cpus=8))) is type(scene.decide(request(cpus=2, spot=True))) is Wait


def test_a_parked_session_comes_back_to_its_own_cards_ahead_of_the_queue_and_of_a_reservation():
    scene = Scene()
    scene.parked("kernel", 0, kind=Right.WANTED)
    scene.firm(1)
    large = request(1000, count=2)

    outcome = scene.run_pass(
        [Reservation("large", large, on(0, 1), NOW + HOUR)], large=large, small=request(500), kernel=back("kernel", 0)
    )

    assert outcome.started == {"kernel": on(0)}


def test_the_cards_that_spot_work_gives_back_go_to_nobody_else():
    scene = Scene(cards=1)
    scene.parked("kernel", 0, kind=Right.WANTED)
    scene.spot("cheap", 0, share=250, can_park=True)

    outcome = scene.run_pass(more=request(250, spot=True), firm=request(250), kernel=back("kernel", 0))

    assert (outcome.started, victims(outcome.making_room["kernel"])) == ({}, {"cheap": PARK})


def test_while_it_waits_for_firm_work_only_spot_work_refills_its_card():
    scene = Scene(cards=1)
    scene.parked("kernel", 0, kind=Right.WANTED)
    scene.firm(0, share=250)

    outcome = scene.run_pass(firm=request(250), cheap=request(250, spot=True), kernel=back("kernel", 0))

    assert outcome.started == {"cheap": on(0)}
    assert outcome.blocked == {"kernel": reasons.HOME_BUSY, "firm": reasons.KEPT_FOR_OTHERS}


def test_parked_spot_work_comes_back_after_firm_work_and_before_new_spot_work():
    scene = Scene(cards=1)
    scene.spot("cheap", 0, is_parked=True)
    waiting = {"new": request(1000, spot=True), "cheap": back("cheap", 0, spot=True)}

    assert list(scene.run_pass(**waiting).started) == ["cheap"]
    assert list(scene.run_pass(**waiting, firm=request(1000)).started) == ["firm"]


def test_booked_cards_serve_the_bookers_people_first_and_no_other_firm_work():
    scene = Scene(cards=3)
    scene.claim("class", Right.BOOKED, 0)
    scene.claim("class", Right.BOOKED, 1)
    scene.parked("kernel", 0, kind=Right.WANTED)
    scene.spot("cheap", 1, can_park=True)

    outcome = scene.run_pass(
        early=request(1000), kernel=back("kernel", 0), a=booked(500), b=booked(500), c=booked(), late=booked()
    )

    assert outcome.started == {"c": on(0), "early": on(2)}
    assert [victims(outcome.making_room[half]) for half in "ab"] == [{"cheap": PARK}] * 2
    assert set(outcome.blocked) == {"kernel", "late"}
    assert scene.decide(back("kernel", 0)) == reasons.HOME_BOOKED


def test_nobody_yields_to_one_who_could_not_start():
    scene = Scene(cards=1, barred={"broke"})
    scene.spot("cheap", 0)

    outcome = scene.run_pass(broke=request(1000))

    assert (outcome.making_room, outcome.disallowed) == ({}, {"broke"})


def test_spot_work_fills_reserved_cards_and_yields_them_to_the_holder():
    large, scene = request(1000, count=2), Scene()
    reservations = [Reservation("large", large, on(0, 1), NOW + HOUR)]
    scene.firm(0)
    assert scene.run_pass(reservations, large=large, cheap=request(1000, spot=True)).started == {"cheap": on(1)}

    scene = Scene()
    scene.spot("cheap", 1)
    outcome = scene.run_pass(reservations, small=request(1000), large=large, more=request(1000, spot=True))

    assert (outcome.started, victims(outcome.making_room["large"])) == ({}, {"cheap": STOP})
    assert list(scene.book.held) == ["large"]


def test_spot_work_stands_behind_firm_work_in_the_line():
    scene = Scene(cards=1)
    scene.firm(0)
    scene.run_pass(cheap=request(1000, spot=True), firm=request(1000))

    assert Order.of(scene.tickets, scene.book, FairShare({})).position("cheap") == (2, 2)
