from datetime import UTC, datetime
from functools import partial

import pytest

from apps.audit.models import AuditEntry
from apps.credits.models import Transfer
from apps.credits.services import delegation, refills, refunds, requests, returns
from apps.reports.services import budgets, low_balance
from apps.sessions.services import billing
from tests.credits.helpers import balance, enrol, news
from tests.support.races import at_once, succeeded
from tests.support.world import micros

pytestmark = [pytest.mark.postgres, pytest.mark.django_db(transaction=True)]


def test_grants_side_by_side_never_hand_out_more_than_there_is(world, lead):
    people = enrol(world.group, 8)
    grants = (partial(delegation.grant_to, world.group, [person.pk], micros(30), actor=lead) for person in people)
    assert (succeeded(*grants), balance(world.group)) == (3, 10)
    world.assert_sound()


def test_a_request_is_made_once_and_paid_once(world, lead, student):
    assert succeeded(*[partial(requests.ask, world.group, micros(5), reason="Thesis", actor=student)] * 4) == 1
    assert succeeded(*[partial(requests.approve, student.credit_requests.get(), actor=lead)] * 4) == 1
    assert balance(student) == 5


def test_a_charge_is_refunded_once_while_its_wallet_is_billed_and_emptied(world, lead, student):
    delegation.grant_to(world.group, [student.pk], micros(20), actor=lead)
    world.start(student, count=1)
    world.advance(hours=1)
    charge = Transfer.objects.get(kind="charge")
    by_admins = [partial(refunds.refund_charge, charge, actor=admin) for admin in (lead, world.admin) * 2]

    assert (
        succeeded(*by_admins, billing.tick_all, partial(delegation.take_back_from, world.group, None, actor=lead)) == 3
    )
    assert charge.refunds.count() == 1
    world.assert_sound()


def sweep():
    """The steps of `watch_credits`, without the task's lock that would keep them from racing."""
    returns.sweep()
    refills.run_due()
    budgets.count_due()
    low_balance.announce_all()


def test_sweeps_side_by_side_refill_and_warn_once(world, lead, student):
    refills.set_refill(world.group, amount_micros=micros(10), mode="reset", actor=lead)
    world.clock.move_to(datetime(2030, 4, 1, tzinfo=UTC))
    at_once(*[sweep] * 4)
    assert (AuditEntry.objects.filter(action="refill.run").count(), balance(student)) == (1, 10)

    budgets.set_budget(world.group, amount_micros=micros(1), mode="warn", actor=lead)
    world.advance(seconds=1)
    world.start(student, count=1)
    world.advance(minutes=15)
    at_once(*[sweep] * 4)
    assert (len(news(lead, "budget")), len(news(student, "will last"))) == (1, 1)
