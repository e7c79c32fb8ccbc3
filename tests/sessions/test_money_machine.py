"""Hypothesis plays people, admins, clusters and outages, and looks for a micro-credit out of place.

Its own books hold what was granted and how long each pod truly lived, and it prices time with fractions.
"""

from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from datetime import timedelta
from fractions import Fraction

import pytest
import time_machine
from django.db import transaction
from django.db.models import Q, Sum
from django.utils import timezone
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from apps.accounts.models import Membership, Role
from apps.audit.models import AuditEntry
from apps.catalog.models import Offering, Preset
from apps.core.errors import Refusal
from apps.credits import services as credits
from apps.credits.models import Entry, Share, Transfer
from apps.credits.services import delegation, refunds
from apps.fleet.models import Device
from apps.sessions.bookings.models import Booking
from apps.sessions.bookings.orders import draft_bookings
from apps.sessions.bookings.services import bookings
from apps.sessions.models import Run, Session
from apps.sessions.parking.services import requests
from apps.sessions.services import lifecycle
from tests.credits.helpers import left
from tests.support.world import START, World, fresh, micros, wallet

GROUP_FUNDS = 60_000_000

people = st.integers(0, 1)
picks = st.integers(0, 7)
rates = st.sampled_from([1, 999_983, 4_000_000, 7_777_777])
amounts = st.sampled_from([1, 250_000, 1_000_003, 4_000_000, 50_000_000])
sizes = st.sampled_from([{}, {"share": 0.25}, {"share": 0.333}, {"share": 0.5}, {"count": 1}, {"count": 2}])
durations = st.sampled_from([timedelta(microseconds=1), timedelta(seconds=15)]) | st.timedeltas(
    timedelta(minutes=1), timedelta(hours=3)
)


class Money(RuleBasedStateMachine):
    met = set()  # Over all examples.

    def __init__(self):
        super().__init__()
        self.stack = ExitStack()
        example = transaction.atomic()
        example._from_testcase = True  # As Django marks a test's own, so the fake cluster overlooks it.
        self.stack.enter_context(example)
        self.stack.callback(transaction.set_rollback, True)
        clock = self.stack.enter_context(time_machine.travel(START.replace(day=31, hour=22), tick=False))
        self.world = World(clock, self.stack.enter_context(pytest.MonkeyPatch.context()))
        self.people = [self.world.person(name, balance=0) for name in ("alice", "bob")]
        self.granted = dict.fromkeys(self.people, 0)
        self.funders = [self.world.group, self.world.new_group("Robotics", self.world.organization)]
        Membership.objects.bulk_create(Membership(user=person, group=self.funders[1]) for person in self.people)
        self.lead = self.world.person("dean", balance=0, role=Role.ORG_ADMIN)
        delegation.fund(self.world.organization, 2 * GROUP_FUNDS, actor=self.world.admin)
        delegation.grant_to(self.world.organization, None, GROUP_FUNDS, actor=self.lead)
        self.kept = dict.fromkeys(self.funders, GROUP_FUNDS)
        self.given_back = Counter()  # By admins, for each run.
        self.lived = {}  # Run id to how long its pod has truly been able to work.

    def teardown(self):
        with self.stack:
            self._stop_everything()
            self.met.update(AuditEntry.objects.values_list("action", flat=True))
            self.met.update(f"unasked {each.kind}" for each in Transfer.objects.filter(refund_of=None))
            self.met.update(f"admin's {each.kind}" for each in Transfer.objects.exclude(refund_of=None))
            for person in self.people:
                runs = Run.objects.filter(session__owner=person)
                paid = sum(self._net(run, self._bill(run) - run.written_off_micros) for run in runs)
                paid += self._paid_for_bookings(person)
                assert (wallet(person).balance_micros, wallet(person).held_micros) == (self.granted[person] - paid, 0)

    @initialize(rate=rates, funds=st.tuples(amounts, amounts), size=sizes)
    def open_for_business(self, rate, funds, size):
        self.change_rates(rate, 0)
        for person, amount in enumerate(funds):
            self.grant(person, amount)
            self.hand_out(person, person, rate)
            self.create(person, person, size)

    @rule(person=people, amount=amounts)
    def grant(self, person, amount):
        credits.grant([wallet(self.people[person])], amount, actor=None)
        self.granted[self.people[person]] += amount

    @rule(person=people, amount=amounts)
    def deduct(self, person, amount):
        with suppress(Refusal):
            before = {funder: left(self.people[person], funder) for funder in self.funders}
            credits.deduct([wallet(self.people[person])], amount, actor=None)
            self.granted[self.people[person]] -= amount
            for funder, credits_left in before.items():
                self.kept[funder] += micros(credits_left - left(self.people[person], funder))

    @rule(group=people, person=people, amount=amounts)
    def hand_out(self, group, person, amount):
        funder, owner = self.funders[group], self.people[person]
        with suppress(Refusal):
            delegation.grant_to(funder, [owner.pk], amount, actor=self.lead)
            self.granted[owner] += amount
            self.kept[funder] -= amount

    @rule(group=people)
    def take_back(self, group):
        others = Share.objects.exclude(funder_id=self.funders[group].pk).filter(wallet__owner__isnull=False)
        before = set(others.values_list())
        for taken_from, amount in delegation.take_back_from(self.funders[group], None, actor=self.lead).items():
            self.granted[taken_from.owner] -= amount
            self.kept[self.funders[group]] += amount
        assert set(others.values_list()) == before

    @rule(pick=picks, amount=st.none() | amounts, by_the_system=st.booleans())
    def admins_refund(self, pick, amount, by_the_system):
        """Each kind in turn, once there has been time for a charge."""
        if not Transfer.objects.filter(kind="charge").exists():
            self.time_passes(timedelta(minutes=61))
        self._refund(pick, 1, not by_the_system)
        self._refund(pick, amount, by_the_system)

    def _refund(self, pick, amount, by_the_system):
        if charges := list(Transfer.objects.filter(kind="charge").order_by("pk")):
            charge, actor = charges[pick % len(charges)], self.world.admin if by_the_system else self.lead
            with suppress(Refusal):
                given = refunds.refund_charge(charge, amount, actor=actor)
                self.given_back[charge.reference] += given
                row = Run.objects.filter(pk=charge.reference).first() or Booking.objects.get(pk=charge.reference)
                assert self.given_back[charge.reference] <= row.charged_micros
                if not by_the_system:
                    self.kept[next(group for group in self.funders if group.pk == charge.group_id)] -= given

    @rule(gpu=rates, preset=st.sampled_from([0, 333_333]))
    def change_rates(self, gpu, preset):
        Offering.objects.update(hourly_rate_micros=gpu)
        Preset.objects.update(hourly_rate_micros=preset)

    @rule(person=people, group=people, size=sizes)
    def create(self, person, group, size):
        with suppress(Refusal):
            self.world.create(self.people[person], group=self.funders[group], **size)
        self.world.settle()

    @rule(pick=picks, verb=st.sampled_from(["pause", "resume", "restart", "terminate"]), settle=st.booleans())
    def ask(self, pick, verb, settle):
        if sessions := list(Session.objects.exclude(state="terminated").order_by("pk")):
            session = sessions[pick % len(sessions)]
            with suppress(Refusal):
                getattr(lifecycle, verb)(session, actor=session.owner)
        if settle:
            self.world.settle()

    @rule()
    def restart_whatever_runs(self):
        for session in Session.objects.filter(state="running").order_by("pk"):
            with suppress(Refusal):
                lifecycle.restart(session, actor=session.owner)

    @rule(duration=durations, tasks=st.lists(st.sampled_from(["poll_clusters", "bill", "watch_changes"]), max_size=4))
    def time_passes_with_tasks_lost_or_repeated(self, duration, tasks):
        for run_id, pod in self.world.lab.pods.items():
            if pod.phase == "ready":
                self.lived[run_id] = self.lived.get(run_id, timedelta()) + duration
        self.world.clock.shift(duration)
        for task in tasks:
            self.world.run_task(task)

    @rule(duration=durations)
    def time_passes(self, duration):
        self.time_passes_with_tasks_lost_or_repeated(duration, ["poll_clusters", "bill", "watch_changes"])

    @rule(hours=st.sampled_from([1, 5, 60]), pick=picks, a_pod_had_died=st.booleans())
    def a_long_outage_ends(self, hours, pick, a_pod_had_died):
        """This is where wallets run dry, and where time is posted that later has to be given back."""
        self.the_cluster_changes(None)
        self.time_passes(timedelta(hours=hours))
        if a_pod_had_died:
            self.a_pod_dies(pick, "crashed a while ago")

    @rule(pick=picks, fate=st.sampled_from(["crashes", "crashed a while ago", "vanishes"]))
    def a_pod_dies(self, pick, fate):
        if pods := [pod for pod in self.world.lab.pods.values() if pod.phase == "ready"]:
            session = Session(pk=pods[pick % len(pods)].spec.ref.workspace.session_id)
            if fate == "vanishes":
                self.world.lab.lose_pod(session)
            else:
                ago = timedelta(minutes=0 if fate == "crashes" else 70)
                self.world.lab.crash(session, at=timezone.now() - ago)

    @rule(trouble=st.sampled_from([None, None, "silent", "node down", "slow stops"]))
    def the_cluster_changes(self, trouble):
        lab = self.world.lab
        lab.unreachable, lab.slow_to_stop = trouble == "silent", trouble == "slow stops"
        lab.down_since = {"node1": lab.down_since.get("node1", timezone.now())} if trouble == "node down" else {}

    @invariant()
    def nothing_is_made_or_lost(self):
        self.world.assert_sound()
        assert Entry.objects.aggregate(total=Sum("amount_micros", default=0))["total"] == 0
        for funder, kept in self.kept.items():
            assert credits.wallet_of(funder).balance_micros == kept
            shares = Share.objects.filter(funder_id=funder.pk)
            assert shares.aggregate(left=Sum("left_micros", default=0))["left"] <= GROUP_FUNDS - kept
        for person in self.people:
            runs = Run.objects.filter(session__owner=person)
            paid = sum(self._net(run, run.charged_micros) for run in runs) + self._paid_for_bookings(person)
            assert wallet(person).balance_micros == self.granted[person] - paid
            for run in runs:
                assert run.charged_micros <= self._cost(run, self.lived.get(run.pk, timedelta()))

    def _net(self, run, bill):
        """A bill that falls after an admin's refund is never refunded below nothing."""
        return max(0, bill - self.given_back[run.pk])

    def _paid_for_bookings(self, person):
        return sum(self._net(each, each.charged_micros) for each in person.bookings.filter(is_refunded=False))

    def _bill(self, run):
        return self._cost(run, run.billable_time)

    def _cost(self, run, duration, parked=timedelta()):
        share = Fraction(max(run.gpu_memory_milli, run.gpu_cores_milli), 1000)
        hours, off_cards = (Fraction(each // timedelta(microseconds=1), 3_600_000_000) for each in (duration, parked))
        return int(run.gpu_rate_micros * run.gpu_count * share * (hours - off_cards) + run.preset_rate_micros * hours)

    def _stop_everything(self):
        self.the_cluster_changes(None)
        for session in Session.objects.all():
            lifecycle.terminate(fresh(session), actor=None)
        for _ in range(2):
            self.time_passes(timedelta(seconds=15))
        self.world.settle()
        assert not Run.objects.live().exists()
        self.nothing_is_made_or_lost()


class ParkingMoney(Money):
    """Its books also hold when each pod's memory was truly off its cards."""

    met = set()

    def __init__(self):
        super().__init__()
        self.helpers, self.parked = {}, defaultdict(list)  # By run id.
        self.world.park_here()

    @initialize(rate=rates, preset=st.sampled_from([0, 333_333]), size=sizes, duration=durations)
    def open_for_business(self, rate, preset, size, duration):
        """Every example begins with one run that has been parked and one that is."""
        self.change_rates(rate, preset)
        for person, then in enumerate(["run a cell", "stay"]):
            self.grant(person, 50_000_000)
            self.create(person, person, {"share": 0.333})
            self.time_passes(timedelta(minutes=7))
            self.park(person, duration, then)
        self.create(0, 0, size)

    @rule(pick=picks, duration=durations, then=st.sampled_from(["resume", "run a cell", "break", "stay"]))
    def park(self, pick, duration, then):
        runs = list(Run.objects.filter(pk__in=self.world.lab.pods, phase="running", gpu_count__gt=0).order_by("pk"))
        if not runs:
            return
        run = runs[pick % len(runs)]
        helper = self.helpers[run.pk] = self.world.lab.parking.of(session := run.session)
        with suppress(Refusal):
            requests.park(session, actor=session.owner)
        self.world.settle()
        self.time_passes(duration)
        helper.is_wanted, helper.failure = then == "run a cell", "Error 304." if then == "break" else ""
        if then in ("resume", "break"):
            with suppress(Refusal):
                lifecycle.resume(session, actor=session.owner)
        self.world.run_task("watch_parked")
        self.world.settle()

    @rule(duration=durations, tasks=st.lists(st.sampled_from(["poll_clusters", "bill", "watch_changes"]), max_size=4))
    def time_passes_with_tasks_lost_or_repeated(self, duration, tasks):
        for run_id, helper in self.helpers.items():
            if helper.stage == "parked":
                self.parked[run_id].append((timezone.now(), timezone.now() + duration))
        super().time_passes_with_tasks_lost_or_repeated(duration, tasks)

    @invariant()
    def no_gpu_is_billed_while_it_is_parked(self):
        for run in Run.objects.all():
            assert run.cost_by(run.billable_until) == self._bill(run)
            self.met.update(["came back"] if run.restored_at else [])

    def _bill(self, run):
        spans = (min(end, run.billable_until) - start for start, end in self.parked[run.pk])
        return self._cost(run, run.billable_time, parked=sum((max(span, timedelta()) for span in spans), timedelta()))


class SpotMoney(ParkingMoney):
    """Its books also hold the rates that were in force, and which runs spot work was asked for in."""

    met = set()

    def __init__(self):
        super().__init__()
        self.cheap, self.priced = set(), set()  # Ids of sessions, and of runs.

    @initialize(rate=rates, preset=st.sampled_from([0, 333_333]), can_park=st.booleans(), duration=durations)
    def open_for_business(self, rate, preset, can_park, duration):
        """Every example begins with spot work that has had to yield."""
        self.change_rates(rate, preset)
        for person in (0, 1):
            self.grant(person, 50_000_000)
        self.create_spot(0, {"count": 2}, can_park)
        self.time_passes(timedelta(minutes=7))
        self.create(1, 1, {"share": 0.333})
        self.time_passes(duration)
        self.ask(1, "pause", settle=True)

    @rule(person=people, size=sizes, can_park=st.booleans())
    def create_spot(self, person, size, can_park):
        with suppress(Refusal):
            session = self.world.create(self.people[person], group=self.funders[person], spot=True, **size)
            self.cheap.add(session.pk)
            self.world.settle()
            if not can_park and session.runs.filter(pk__in=self.world.lab.pods, phase="running"):
                self.world.lab.parking.of(session).obstacle = "It uses NCCL."

    @invariant()
    def only_spot_work_yields_and_it_never_pays_more_than_its_part(self):
        for run in Run.objects.exclude(pk__in=self.priced):
            self.priced.add(run.pk)
            rate, preset_rate = Offering.objects.get().hourly_rate_micros, Preset.objects.get().hourly_rate_micros
            part = Fraction(3, 10) if run.session_id in self.cheap else 1
            assert run.price.hourly_micros <= part * (rate * Fraction(run.gpu_milli, 1000) + preset_rate)
        for run in Run.objects.filter(Q(stop_cause="preempted") | Q(park_cause="yield")):
            assert run.session_id in self.cheap
            self.met.update([run.stop_cause], ["yielded parked"] * bool(run.parked_periods))

    @rule(duration=durations, tasks=st.lists(st.sampled_from(["poll_clusters", "bill", "watch_changes"]), max_size=4))
    def time_passes_with_tasks_lost_or_repeated(self, duration, tasks):
        """Nobody asks for these parks, so it looks for them."""
        for run in Run.objects.filter(pk__in=self.world.lab.pods, spot=True, gpu_count__gt=0):
            self.helpers[run.pk] = self.world.lab.parking.of(run.session)
        super().time_passes_with_tasks_lost_or_repeated(duration, tasks)


class BookingMoney(Money):
    """Its books also hold the rate that each booking was made at, and the most time that it may be charged for."""

    met = set()

    def __init__(self):
        super().__init__()
        self.rates, self.most = {}, defaultdict(timedelta)  # By booking id.
        self.world.limit(booking_notice_seconds=900, no_show_seconds=600)

    @initialize(rate=rates, size=sizes, broken=st.sampled_from([[0, 1], [], [], []]))
    def open_for_business(self, rate, size, broken):
        """Every example begins with a booking that has been used in part, and one that nobody came to."""
        self.change_rates(rate, 0)
        for person in (0, 1):
            self.grant(person, 4_000_000)
            self.hand_out(person, person, 8_000_000)
            self.book(person, person, {"share": 0.5}, 0, False)
        self.create(0, 0, {"share": 0.333})
        self.the_sweep_keeps_up(3)
        self.book(1, 0, size, 16, True)
        self.cards_fail(broken)

    @rule(person=people, group=people, size=sizes, minutes=st.sampled_from([0, 16, 70, 125]), is_shared=st.booleans())
    def book(self, person, group, size, minutes, is_shared):
        start = timezone.now() + timedelta(minutes=minutes)
        order = {"gpu": self.world.gpu(**size or {"count": 1}), "group": self.funders[group], "is_shared": is_shared}
        with suppress(Refusal):
            drafts = draft_bookings(self.people[person], starts_at=start, ends_at=start + timedelta(hours=1), **order)
            self.rates[bookings.book(drafts)[0].pk] = Offering.objects.get().hourly_rate_micros
        self.world.settle()

    @rule(pick=picks, by_its_owner=st.booleans())
    def cancel(self, pick, by_its_owner):
        if upcoming := list(Booking.objects.upcoming().order_by("pk")):
            booking = upcoming[pick % len(upcoming)]
            if by_its_owner and booking.starts_at - timezone.now() < timedelta(hours=1):
                self.most[booking.pk] += timedelta(minutes=10)
            bookings.cancel(booking, actor=booking.owner if by_its_owner else self.lead)

    @rule(broken=st.sampled_from([[], [0], [1], [0, 1]]))
    def cards_fail(self, broken):
        Device.objects.update(fenced=False)
        Device.objects.filter(index__in=broken).update(fenced=True)
        self.world.run_task("keep_bookings")

    @rule(times=st.integers(1, 3))
    def the_sweep_keeps_up(self, times):
        for _ in range(times):
            self.time_passes_with_tasks_lost_or_repeated(timedelta(seconds=241), ["poll_clusters", "keep_bookings"])

    @rule(duration=durations, tasks=st.lists(st.sampled_from(["poll_clusters", "bill", "keep_bookings"]), max_size=4))
    def time_passes_with_tasks_lost_or_repeated(self, duration, tasks):
        now = timezone.now()
        for booking in Booking.objects.standing() if duration <= timedelta(minutes=5) else []:  # Or gShare was down.
            in_slot = min(now + duration, booking.ends_at) - max(now.replace(microsecond=0), booking.starts_at)
            self.most[booking.pk] += max(timedelta(), in_slot)
        super().time_passes_with_tasks_lost_or_repeated(duration, tasks)

    @invariant()
    def a_booking_costs_half_of_what_was_kept_for_it_at_most(self):
        for booking in Booking.objects.all():
            hours = Fraction(self.most[booking.pk] // timedelta(microseconds=1), 3_600_000_000)
            assert booking.posted_micros <= self.rates[booking.pk] * Fraction(booking.gpu_milli, 1000) * hours / 2
            charges = Transfer.objects.filter(reference=booking.pk, kind="charge")
            assert {each.group_id for each in charges} <= {booking.group_id}
            paid = Entry.objects.filter(transfer__in=charges, amount_micros__lt=0)
            assert {funder for each in paid for funder, _, _ in each.shares} <= {booking.group_id}
            self.met.update([booking.state], ["paid"] * bool(paid), ["refunded"] * booking.is_refunded)

    def _stop_everything(self):
        while Booking.objects.upcoming().exists():
            self.cancel(0, by_its_owner=False)
        self.world.run_task("keep_bookings")
        super()._stop_everything()


@pytest.mark.embedded
def test_no_sequence_of_events_makes_or_loses_a_micro_credit(db):
    run_state_machine_as_test(Money, settings=settings(max_examples=25, stateful_step_count=25))
    # A search that never reached the hard paths would prove little.
    assert {"wallet.charge", "unasked refund", "wallet.deduction", "run.write_off", "session.restart"} <= Money.met
    assert {"wallet.take_back", "admin's refund", "admin's reimbursement"} <= Money.met


@pytest.mark.embedded
def test_nor_does_any_with_parking(db):
    run_state_machine_as_test(ParkingMoney, settings=settings(max_examples=6, stateful_step_count=15))
    assert {"session.parked", "came back", "wallet.charge"} <= ParkingMoney.met


@pytest.mark.embedded
def test_nor_does_any_with_spot_work(db, caplog):
    run_state_machine_as_test(SpotMoney, settings=settings(max_examples=5, stateful_step_count=12))
    assert {"preempted", "yielded parked", "came back", "wallet.charge"} <= SpotMoney.met
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []


@pytest.mark.embedded
def test_nor_does_any_with_bookings(db, caplog):
    run_state_machine_as_test(BookingMoney, settings=settings(max_examples=6, stateful_step_count=20))
    assert {"paid", "refunded", "released", "booking.cancel"} <= BookingMoney.met
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []  # A sweep only logs its faults.
