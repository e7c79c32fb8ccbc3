"""Whatever happens, what a group handed out is left with its people, on its own bill, or back in its wallet."""

from contextlib import suppress
from datetime import timedelta

import pytest
import time_machine
from django.db import transaction
from django.db.models import Sum
from django.utils import timezone
from hypothesis import example, given, settings
from hypothesis import strategies as st

from apps.accounts.models import Membership, Role
from apps.accounts.services import personal_group
from apps.core.errors import Refusal
from apps.credits import holdings
from apps.credits import services as credits
from apps.credits.models import SYSTEM_WALLET_ID, Entry, Share, Transfer
from apps.credits.services import delegation, refills, refunds
from apps.people.services import memberships
from apps.sessions.models import Session
from apps.sessions.services import lifecycle
from tests.support.world import START, World, micros, wallet

FUNDS = micros(100)
VERBS = ["grant", "start", "start_alone", "work", "outage", "remove", "expire", "demote", "rejoin", "deduct", "refund"]
steps = st.tuples(st.sampled_from([*VERBS, "take_back", "reset"]), st.integers(0, 1), st.sampled_from([1, 15, 40]))


class Term:
    """One student in two groups. Nothing comes from the system, so a group's whole bill is paid with its credit."""

    def __init__(self, world):
        self.world, self.admin = world, world.admin
        self.groups = [world.group, world.new_group("Robotics", world.organization)]
        self.student = world.person("student", balance=0)
        for group in self.groups:
            delegation.fund(group, FUNDS, actor=self.admin)
            self.rejoin(group, 0)
            self.grant(group, 5)

    def grant(self, group, amount):
        if self.student.may_work_in(group):
            delegation.grant_to(group, [self.student.pk], micros(amount), actor=self.admin)

    def take_back(self, group, _):
        delegation.take_back_from(group, None, actor=self.admin)

    def deduct(self, _, amount):
        credits.deduct([wallet(self.student)], micros(amount), actor=self.admin)

    def refund(self, group, _):
        if charge := Transfer.objects.filter(kind="charge", group_id=group.pk).first():
            refunds.refund_charge(charge, actor=self.admin)

    def reset(self, group, amount):
        refills.set_refill(group, amount_micros=micros(amount), mode="reset", actor=self.admin)
        self.work(group, 31 * 24 * 6)

    def start(self, group, _):
        self.world.create(self.student, count=1, group=group)

    def start_alone(self, *_):
        self.start(personal_group(self.student), 0)

    def work(self, _, tens_of_minutes):
        duration = timedelta(minutes=10 * tens_of_minutes)
        self.world.advance(step=duration / 2, seconds=duration.total_seconds())
        self.world.run_task("watch_credits")

    def outage(self, _, hours):
        self.world.outage(hours=hours)

    def remove(self, group, _):
        memberships.remove_members(list(self.student.memberships.filter(group=group)), actor=self.admin)

    def expire(self, group, minutes):
        self.student.memberships.filter(group=group).update(expires_at=timezone.now() + timedelta(minutes=minutes))

    def demote(self, group, _):
        for membership in self.student.memberships.filter(group=group):
            memberships.change_member(membership, {"role": Role.GUEST}, actor=self.admin)

    def rejoin(self, group, _):
        terms = {"role": Role.MEMBER, "expires_at": None}
        Membership.including_expired.update_or_create(terms, user=self.student, group=group)

    def check_books(self):
        for group in self.groups:
            own = Entry.objects.filter(wallet__group=group).exclude(transfer__entries__wallet=SYSTEM_WALLET_ID)
            handed_out, returned = -total(own.filter(amount_micros__lt=0)), total(own.filter(amount_micros__gt=0))
            billed = Entry.objects.filter(transfer__group_id=group.pk, transfer__kind__in=Transfer.BILLED)
            assert handed_out == self.left_of(group) + total(billed.filter(wallet=SYSTEM_WALLET_ID)) + returned
            assert holdings.books_of(credits.wallet_of(group)) == (handed_out, self.left_of(group), returned)

    def left_of(self, group):
        return total(Share.objects.filter(funder_id=group.pk), "left_micros")


def total(rows, column="amount_micros"):
    return rows.aggregate(total=Sum(column, default=0))["total"]


@pytest.mark.embedded
@pytest.mark.django_db
@settings(max_examples=20)
@given(st.lists(steps, min_size=4, max_size=10))
@example([("grant", 0, 15), ("remove", 0, 1), ("remove", 1, 1), ("start_alone", 0, 1), ("work", 0, 15)])
@example([("grant", 1, 40), ("start", 0, 1), ("outage", 0, 15), ("work", 0, 1), ("refund", 0, 1), ("deduct", 0, 15)])
@example([("start", 0, 1), ("work", 0, 1), ("remove", 0, 1), ("work", 0, 1), ("refund", 0, 1)])
def test_handed_out_is_left_plus_billed_plus_returned(plan):
    atomic = transaction.atomic()
    atomic._from_testcase = True  # As Django marks a test's own, so the fake cluster overlooks it.
    with atomic, time_machine.travel(START, tick=False) as clock, pytest.MonkeyPatch.context() as monkeypatch:
        term = Term(World(clock, monkeypatch))
        for verb, group, amount in plan:
            with suppress(Refusal):
                getattr(term, verb)(term.groups[group], amount)
            term.world.settle()
            term.check_books()

        for session in Session.objects.all():
            lifecycle.terminate(session, actor=None)
        term.work(None, 1)
        term.check_books()
        assert not [group for group in term.groups if term.left_of(group) and not term.student.may_work_in(group)]
        term.world.assert_sound()
        transaction.set_rollback(True)
