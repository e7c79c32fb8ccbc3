import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from apps.accounts.models import Group
from apps.core.limits import PEOPLE_PER_PAGE
from apps.credits import services as credits
from apps.credits.models import Budget, Refill, Transfer
from tests.credits.helpers import balance, enrol, give, left


def url(name, row):
    return reverse(name, args=[row.pk])


def test_the_overview_and_the_ledger_show_only_this_groups_money(world, lead, student, robotics):
    give(world, lead, world.group, student, 12)
    world.start(student, count=1, group=robotics, name="elsewhere")
    world.start(student, count=1, group=world.group, name="<b>here</b>")
    world.advance(hours=1, step=timedelta(hours=1))
    client = world.signed_in(lead)

    overview, ledger = (client.get(url(name, world.group)).text for name in ("manage_credits", "manage_ledger"))

    assert 'class="number">8.00<' in overview
    assert "&lt;b&gt;here" in ledger
    assert not [secret for secret in ("Robotics", "elsewhere", "66.00", "74.00") if secret in overview + ledger]


@pytest.mark.embedded
def test_the_overview_costs_the_same_for_any_number_of_people(world, lead, django_assert_max_num_queries):
    client, page = world.signed_in(lead), url("manage_credits", world.group)
    with CaptureQueriesContext(connection) as few:
        client.get(page)
    most = len(few)
    enrol(world.group, 30)
    with django_assert_max_num_queries(most):
        client.get(page)
    assert client.get(page, {"q": "STUDENT29"}).text.count('name="to" value') == 1


@pytest.mark.embedded
def test_a_lead_grants_to_those_ticked_once_and_takes_it_back(world, lead, student):
    client, page = world.signed_in(lead), url("grant_credits", world.group)
    assert "student@example.org</textarea>" in client.post(page, {"to": student.pk}).text
    form = {"who": "chosen", "chosen": "student@example.org", "amount_micros": "7", "submission_key": "once"}

    refused = client.post(page, form | {"amount_micros": "101", "note": "Kept"}).text
    assert "only 100.00 are available" in refused
    assert 'value="Kept"' in refused
    assert "Empty this list" in client.post(page, form | {"who": "everyone"}).text
    assert [client.post(page, form).status_code for _ in range(2)] == [302, 302]
    assert balance(student) == 7

    page = url("take_back_credits", world.group)
    assert client.post(page, {"to": ""}).context["form"].initial == {"chosen": ""}
    assert '<option value="chosen">Only those listed below</option>' in client.get(page).text.split("everyone")[0]
    assert "List at least one" in client.post(page, {"who": "chosen"}).text
    for sweeping in [{"who": "everyone", "amount_micros": "2"}, {"who": "chosen", "chosen": student.email}]:
        asked = client.post(page, sweeping)
        assert f"Up to {sweeping.get('amount_micros', 7)}.00 credits go back to Vision." in asked.text
    assert balance(student) == 7
    client.post(page, {"who": "everyone", "confirmed": "1"})
    assert balance(student) == 0


@pytest.mark.embedded
def test_a_whole_class_is_on_one_page_and_all_its_ticks_arrive(world, lead):
    enrol(world.group, PEOPLE_PER_PAGE + 20)
    client = world.signed_in(lead)
    pages = [client.get(url("manage_credits", world.group), {"recipients": number}).text for number in (1, 2)]
    here, elsewhere = (re.findall(r'name="to" value="(\w+)"', page) for page in pages)
    form = client.post(url("grant_credits", world.group), {"to": [*here, " ".join(elsewhere)]}).context["form"]
    assert (len(here), len(form.initial["chosen"].split())) == (PEOPLE_PER_PAGE, PEOPLE_PER_PAGE + 21)


@pytest.mark.embedded
@pytest.mark.parametrize(("button", "granted"), [({}, 3), ({"decline": "", "amount_micros": "0"}, 0)])
def test_a_person_asks_on_the_wallet_page_and_a_lead_answers(world, lead, student, button, granted):
    own = world.signed_in(student)
    own.post("/wallet/", {"group": world.group.pk, "amount_micros": "5", "reason": "Thesis"})
    page, client = url("answer_credit_request", student.credit_requests.get()), world.signed_in(lead)
    assert page in client.get(url("manage_credits", world.group)).text
    assert page in world.signed_in(world.admin).get("/admin/credits/creditrequest/").text

    client.post(page, {"amount_micros": "3", "note": "That is all", **button})

    assert balance(student) == granted
    assert "That is all" in own.get("/wallet/").text


@pytest.mark.embedded
def test_a_lead_refunds_a_charge(world, lead, alice):
    world.start(alice, count=1)
    world.advance(hours=1, step=timedelta(hours=1))
    world.signed_in(lead).post(url("refund_charge", Transfer.objects.get(kind="charge")), {"amount_micros": "4"})
    assert (balance(alice), left(alice, world.group)) == (100, 4)


@pytest.mark.embedded
@pytest.mark.parametrize(("name", "model", "mode"), [("set_refill", Refill, "reset"), ("set_budget", Budget, "block")])
def test_a_rule_from_above_is_shown_to_a_lead_and_changed_only_from_above(world, lead, dean, name, model, mode):
    page, above, below = f"{url(name, world.group)}?from_above", world.signed_in(dean), world.signed_in(lead)
    above.post(page, {"amount_micros": "321", "mode": mode})

    assert "321.00" in below.get(url("manage_credits", world.group)).text
    assert below.post(page, {"remove": ""}).status_code == 403
    above.post(page, {"remove": ""})
    assert not model.objects.exists()


@pytest.mark.embedded
def test_a_super_admin_funds_on_the_page_and_in_the_admin(world):
    client, page = world.signed_in(world.admin), url("fund_scope", world.organization)
    client.post(page, {"amount_micros": "50"})
    client.post(page, {"amount_micros": "20", "deduct": ""})
    assert "Vision" in client.get("/admin/credits/wallet/").text
    chosen = {"action": "grant", "_selected_action": credits.wallet_of(world.group).pk}
    client.post("/admin/credits/wallet/", {**chosen, "answered": "1", "amount": "9", "key": "once"})
    assert (balance(world.organization), balance(world.group)) == (30, 9)


@pytest.mark.embedded
def test_an_unused_wallet_does_not_keep_its_group_from_being_deleted(world):
    credits.wallet_of(group := world.new_group("Mistake"))
    world.signed_in(world.admin).post(url("admin:accounts_group_delete", group), {"post": "yes"})
    assert not Group.objects.filter(pk=group.pk).exists()
