from datetime import timedelta

import pytest
from django.urls import reverse
from django.utils import timezone

from apps.credits import services as credits
from apps.credits.models import Transfer
from tests.credits.helpers import act, balance, error, give, left
from tests.support.world import START, micros

pytestmark = [pytest.mark.embedded, pytest.mark.quick]


@pytest.fixture
def charge(world, lead, student, robotics):
    """Of 4 credits: 3 of the group's, and 1 of the system's."""
    world.grant(student, 1)
    give(world, lead, world.group, student, 3)
    world.start(student, count=1, group=world.group)
    world.advance(hours=1, step=timedelta(hours=1))
    return Transfer.objects.get(kind="charge")


def refund(world, admin, charge, **body):
    return world.api(admin).post(f"/api/v1/charges/{charge.pk}/refund", body)


def test_a_leads_refund_is_a_new_entry_that_the_group_pays(world, lead, student, charge):
    assert refund(world, lead, charge, amount="1.5").json()["refunded"] == "1.500000"
    assert error(refund(world, lead, charge, amount="2.500001"))["details"] == {"refundable": "2.500000"}
    assert refund(world, lead, charge).json()["refunded"] == "4.000000"
    assert error(refund(world, world.admin, charge))["code"] == "more_than_charged"

    assert (balance(student), balance(world.group)) == (74, 93)
    assert set(charge.refunds.values_list("group_id", "reference")) == {(world.group.pk, charge.reference)}
    world.assert_sound()


def test_a_lead_cannot_refund_more_than_the_group_has(world, lead, dean, charge):
    act(world, dean, world.organization, "take-back", everyone=True)
    assert refund(world, lead, charge).status_code == 402


def test_the_systems_refund_returns_to_the_shares_that_paid_last_first(world, student, robotics, charge):
    refund(world, world.admin, charge, amount="2")
    assert (left(student, robotics), left(student, world.group), balance(world.group)) == (70, 1, 97)
    assert balance(student) == 72
    world.assert_sound()


def test_time_that_an_admin_refunded_is_not_refunded_again(world, lead, student, charge):
    refund(world, lead, charge)
    world.lab.crash(student.sessions.get(), at=timezone.now() - timedelta(minutes=30))
    world.advance(seconds=15)

    assert student.sessions.get().runs.get().charged_micros == micros(2)
    assert balance(student) == 74
    world.assert_sound()


def test_what_a_group_paid_is_refunded_from_above(world, lead, dean):
    payer, period = credits.wallet_of(world.group).pk, {"start": START, "end": START + timedelta(hours=1)}
    credits.charge_rent(payer, "vol_data", micros(5), group_id=world.group.pk, note="Data", **period)
    act(world, world.admin, world.organization, "fund", amount="5")
    rent = Transfer.objects.get(kind="charge")
    page, button = reverse("manage_ledger", args=[world.group.pk]), reverse("refund_charge", args=[rent.pk])

    assert [button in world.signed_in(admin).get(page).text for admin in (lead, dean)] == [False, True]
    assert [refund(world, admin, rent).status_code for admin in (lead, dean)] == [403, 200]
    assert (balance(world.organization), balance(world.group)) == (0, 100)
    world.assert_sound()
