"""A working week of notebooks and batch jobs on one fleet, minute by minute, through the product's own queue pass.

docs/develop/benchmarks.md states the assumptions. They are made up: no trace has both idle time and kernels.
"""

import math
import random
from collections import Counter, deque
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from itertools import count

from apps.scheduling.clearing import Stint
from apps.scheduling.fair_share import FairShare, Ticket
from apps.scheduling.lending import placer_for
from apps.scheduling.loans import Borrower, Claim, Loans, Right, Yielding
from apps.scheduling.queue import QueuePass
from apps.scheduling.reservations import ReservationBook
from apps.scheduling.snapshot import WHOLE_CARD, Card, GpuRequest, Machine, Request
from apps.scheduling.victims import to_free_memory

MONDAY = datetime(2030, 1, 7, tzinfo=UTC)
HOUR, DAY = 60, 24 * 60
RESERVE_AFTER = timedelta(minutes=30)

CARDS_PER_NODE, NODE_CPUS, NODE_GIB, CARD_GIB, SLOTS, HAMI_SCALE = 4, 64, 512, 80, 40, 4
CPUS_PER_CARD, GIB_PER_CARD, GPU_MEMORY_IN_USE = 4, 32, 0.5
PEOPLE_PER_NODE, ATTENDANCE, BURST_MINUTES, RELOAD_MINUTES = 6, 0.85, 10, 10
GAP_MINUTES = {5: 70, 40: 25, 120: 5}  # Means, with their weights: thinking, a break, a meeting.
JOB_CARDS = {1: 80, 2: 15, 4: 5}
JOB_MEDIAN_MINUTES, JOBS_WAITING_PER_NODE = 120, 2
PAUSE_NOTICE_MINUTES = 5


@dataclass(frozen=True)
class Rules:
    """In minutes. With `park_after`, batch jobs are spot work."""

    pause_after: int = HOUR
    park_after: int | None = None
    parked_timeout: int | None = None
    batch_nodes: int | None = None  # If batch jobs are kept to that many, as a pool would keep them.


@dataclass(eq=False)
class Work:
    """A person's session or a job. Its step is one of: off, starting, on, parking, parked, stopping."""

    id: str
    owner: str
    request: Request
    is_job: bool = False
    minutes: int = 0  # Of a job.
    step: str = "off"
    step_ends: int = 0
    place: object = None
    has_cards: bool = False
    parked_mib: int = 0
    started: int = 0
    parked_at: int = 0
    asked_at: int | None = None
    left: int = 0  # Of its job, or of its burst.
    reload: int = 0
    idle_since: int = 0
    days: deque = field(default_factory=deque)  # Of a person: when each begins and ends, with its bursts and gaps.
    next_burst: int = 0

    @property
    def cards(self):
        return self.request.gpu.total_milli / WHOLE_CARD

    @property
    def size(self):
        return replace(self.request, memory_mib=self.request.memory_mib + self.parked_mib)

    @property
    def ticket(self):
        request = self.request
        if self.step == "parked":
            request = replace(request, cpu_millis=0, memory_mib=0, claims=frozenset([self.id]), home=self.place)
        return Ticket(self.id, self.owner, "lab", request, _moment(self.asked_at), priority=int(not self.is_job))


class Week:
    def __init__(self, rules, *, seed, nodes=4, days=5):
        self.rules, self.days, self.now = rules, days, 0
        self.machines = [_machine(f"node{number}") for number in range(nodes)]
        self.people = [_person(number, seed, days) for number in range(PEOPLE_PER_NODE * nodes)]
        pool = rules.batch_nodes and frozenset(machine.name for machine in self.machines[: rules.batch_nodes])
        self.backlog, self.jobs = _jobs(seed, spot=rules.park_after is not None, node_names=pool), []
        self.reservations, self.usage, self.totals, self.has_changed = [], Counter(), Counter(), True

    def run(self):
        """Totals: GPU-hours of `interactive` and `batch` work and of batch work `undone`, and the rest as named."""
        for minute in range(self.days * DAY):
            self.now = minute
            while sum(job.step == "off" for job in self.jobs) < JOBS_WAITING_PER_NODE * len(self.machines):
                self.jobs.append(job := next(self.backlog))
                self._ask(job)
            for work in [*self.people, *self.jobs]:
                self._finish_step(work)
            for person in self.people:
                self._follow_the_day(person)
            if self.has_changed or self.now % 15 == 0:
                self._run_pass()
            for work in [*self.people, *self.jobs]:
                self._spend_a_minute(work)
        return self.totals

    def allows(self, ticket):
        return True

    def spend(self, ticket, place):
        pass

    def _ask(self, work):
        if work.asked_at is None:
            work.asked_at, self.has_changed = self.now, True

    def _begin(self, work, step, minutes=1):
        work.step, work.step_ends = step, self.now + minutes

    def _finish_step(self, work):
        if work.step in ("off", "on", "parked") or self.now < work.step_ends:
            return
        self.has_changed = True
        if work.step == "starting":
            work.step, work.idle_since, work.parked_mib = "on", self.now, 0
            return
        work.has_cards = False
        if work.step == "parking":
            work.step, work.parked_at = "parked", self.now
        else:
            work.step, work.place, work.parked_mib = "off", None, 0
        if work.is_job and work.left:
            self._ask(work)
        elif work.is_job:
            self.jobs.remove(work)

    def _follow_the_day(self, person):
        if person.days and self.now >= person.days[0][1]:
            person.days.popleft()
            if person.step != "on":  # They go home without it.
                self.has_changed |= person.asked_at is not None
                person.left, person.asked_at = 0, None
        if person.days and not person.left and self.now >= max(person.next_burst, person.days[0][0]):
            person.left, gap = person.days[0][2].pop()
            person.next_burst = -gap  # From when the burst is over.
            self.totals["bursts"] += 1
        if person.left and person.step in ("off", "parked"):
            self._ask(person)
        if not person.left:
            self._reap(person)

    def _reap(self, person):
        rules, idle = self.rules, self.now - person.idle_since
        is_overdue = person.step == "parked" and self.now - person.parked_at >= (rules.parked_timeout or math.inf)
        if person.step == "on" and rules.park_after and idle >= rules.park_after and self._can_park(person):
            self._park(person)
        elif (person.step == "on" and idle >= rules.pause_after) or is_overdue:
            self._stop(person, "kernels_lost_to_idleness")

    def _spend_a_minute(self, work):
        if work.has_cards:
            self.usage[work.owner, "lab"] += work.cards / HOUR
        if not work.left:
            return
        if work.step != "on" or work.reload:
            work.reload -= work.step == "on"
            self.totals["minutes_waited"] += not work.is_job
            return
        work.left, work.idle_since = work.left - 1, self.now + 1
        self.totals["batch" if work.is_job else "interactive"] += work.cards / HOUR
        if not work.left and work.is_job:
            self._begin(work, "stopping")
        elif not work.left:
            work.next_burst = self.now + 1 - work.next_burst

    def _on_node(self, machine_id):
        return [work for work in [*self.people, *self.jobs] if work.place and work.place.machine_id == machine_id]

    def _can_park(self, work):
        if work.request.gpu.count > 1 or work.step != "on":
            return False
        there = self._on_node(work.place.machine_id)
        parked = sum(other.cards for other in there if other.place == work.place and other.step.startswith("park"))
        staying = there if work.request.spot else [other for other in there if not other.request.spot]
        needed_mib = _parked_mib(work) + sum(other.size.memory_mib for other in staying)
        return parked + work.cards <= HAMI_SCALE - 1 and needed_mib <= 1024 * NODE_GIB

    def _park(self, work):
        [machine] = (machine for machine in self.machines if machine.id == work.place.machine_id)
        spot = {other.id: other for other in self._on_node(machine.id) if other.request.spot}
        for victim in to_free_memory(self._in_use(machine), map(self._borrower, spot.values()), _parked_mib(work)):
            self._make_yield(spot[victim.borrower.id], victim.how)
        work.parked_mib = _parked_mib(work)
        self._begin(work, "parking")

    def _stop(self, work, loss, minutes=1):
        self._begin(work, "stopping", minutes)
        work.asked_at = None
        if work.is_job:
            undone, work.left = work.cards * (work.minutes - work.left) / HOUR, work.minutes
            self.totals.update(batch=-undone, undone=undone)
        else:
            work.reload = RELOAD_MINUTES
            self.totals[loss] += 1

    def _run_pass(self):
        self.has_changed, everyone = False, {work.id: work for work in [*self.people, *self.jobs]}
        placed = [work for work in everyone.values() if work.place]
        loans = Loans(
            [claim for work in placed for claim in _claims(work)],
            [self._borrower(work) for work in placed if work.request.spot or not work.has_cards],
        )
        book = ReservationBook(placer_for(map(self._in_use, self.machines), loans), self.reservations)
        tickets = [work.ticket for work in everyone.values() if work.asked_at is not None]
        queue_pass = QueuePass(book, FairShare(self.usage), self, self._stints_on, RESERVE_AFTER, _moment(self.now))
        outcome = queue_pass.run(tickets)
        self.reservations = list(book.held.values())
        for work, place in ((everyone[name], place) for name, place in outcome.started.items()):
            work.started = work.started if work.place else self.now
            work.place, work.has_cards, work.asked_at = place, True, None
            self._begin(work, "starting")
        for victim in (victim for room in outcome.making_room.values() for victim in room.victims):
            self._make_yield(everyone[victim.borrower.id], victim.how)

    def _make_yield(self, work, how):
        if work.step == "stopping" or (work.step == "parking" and how is Yielding.PARK):
            return
        if how is Yielding.PARK and self._can_park(work):
            self._park(work)
        elif how is Yielding.PARK and work.step == "starting":  # It is being restored, and is parked right after.
            self.has_changed = True
        else:
            self._stop(work, "kernels_lost_for_memory", 1 if work.is_job else PAUSE_NOTICE_MINUTES)

    def _in_use(self, machine):
        for work in self._on_node(machine.id):
            machine = machine.holding(work.size, work.place.card_ids if work.has_cards else ())
        overbooked = any(card.used_memory_milli > WHOLE_CARD for card in machine.cards)
        assert not overbooked, f"A card of {machine.id} is overbooked at minute {self.now}"
        leaving_mib = sum(work.size.memory_mib for work in self._on_node(machine.id) if work.step == "stopping")
        assert machine.used_memory_mib - leaving_mib <= machine.memory_mib
        assert machine.used_cpu_millis <= machine.cpu_millis
        return machine

    def _borrower(self, work):
        return Borrower(
            work.id,
            work.size,
            work.place,
            work_seconds=60 * work.cards * (work.minutes - work.left) if work.is_job else 0,
            idle_seconds=60 * (self.now - work.parked_at),
            can_park=self._can_park(work) or (work.step == "starting" and work.parked_mib > 0),
            is_parked=not work.has_cards,
            leaving={"parking": Yielding.PARK, "stopping": Yielding.STOP}.get(work.step),
        )

    def _stints_on(self, machine_id):
        firm = (work for work in self._on_node(machine_id) if work.has_cards and not work.request.spot)
        return [Stint.of(work.size, work.place, _moment(work.started), None) for work in firm]


def _claims(work):
    if work.has_cards or work.request.spot:
        return []
    kind, milli = Right.PARKED if work.asked_at is None else Right.WANTED, work.request.gpu.memory_milli
    return [Claim(work.id, kind, work.place.machine_id, card, milli, milli) for card in work.place.card_ids]


def _parked_mib(work):
    return int(1024 * CARD_GIB * GPU_MEMORY_IN_USE * work.cards)


def _moment(minute):
    return MONDAY + timedelta(minutes=minute)


def _machine(name):
    cards = tuple(Card(f"{name}.{number}", "A100", SLOTS) for number in range(CARDS_PER_NODE))
    return Machine(name, name, "lab", 1000 * NODE_CPUS, 1024 * NODE_GIB, cards)


def _request(cards, milli=WHOLE_CARD, **facts):
    gpu = GpuRequest("A100", cards, milli, milli)
    host = CPUS_PER_CARD * gpu.total_milli, 1024 * GIB_PER_CARD * gpu.total_milli // WHOLE_CARD
    return Request(*host, frozenset(["lab"]), gpu, **facts)


def _person(number, seed, days):
    """Their days are drawn ahead, so that every set of rules meets the same people."""
    chance = random.Random(f"{seed}/{number}")
    person = Work(f"person{number}", f"person{number}", _request(1, (WHOLE_CARD, WHOLE_CARD // 2)[number % 2]))

    def minutes(mean):
        return math.ceil(chance.expovariate(1 / mean))

    for day in range(days):
        begins = day * DAY + round(chance.gauss(9 * HOUR, HOUR))
        gaps = chance.choices(list(GAP_MINUTES), list(GAP_MINUTES.values()), k=8 * HOUR)
        if chance.random() < ATTENDANCE:
            person.days.append((begins, begins + 8 * HOUR, [(minutes(BURST_MINUTES), minutes(gap)) for gap in gaps]))
    return person


def _jobs(seed, **facts):
    chance = random.Random(f"{seed}/jobs")
    for number in count():
        [cards] = chance.choices(list(JOB_CARDS), list(JOB_CARDS.values()))
        minutes = min(DAY, math.ceil(chance.lognormvariate(math.log(JOB_MEDIAN_MINUTES), 1)))
        yield Work(f"job{number:05}", f"owner{number % 4}", _request(cards, **facts), True, minutes, left=minutes)
