from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from apps.accounts.models import Role
from apps.audit.models import AuditEntry
from apps.credits import services as credits
from apps.credits.models import Share, Transfer
from apps.sessions.invariants import all_breaches
from tests.credits.helpers import act, balance, enrol, error, give, left, news
from tests.support.world import START, micros, wallet

pytestmark = [pytest.mark.embedded, pytest.mark.quick]


def test_credit_flows_down_and_no_level_hands_out_more_than_it_has(world, dean, student):
    lead = world.person("lead", balance=0, role=Role.GROUP_ADMIN)
    assert act(world, dean, world.organization, "fund", amount="50").status_code == 403
    assert act(world, world.admin, world.organization, "fund", amount="50").json()["balance"] == "50.000000"
    assert act(world, dean, world.organization, "grant", recipients=["Vision"], amount="50.000001").status_code == 402
    give(world, dean, world.organization, world.group, 30)
    assert act(world, lead, world.group, "grant", recipients=[student.pk], amount="31").status_code == 402
    give(world, lead, world.group, student, 10)

    assert [balance(holder) for holder in (world.organization, world.group, student)] == [20, 20, 10]
    assert world.api(student).get("/api/v1/wallets/me").json()["available"] == "10.000000"
    assert (news(lead), news(student)) == (["University granted 30.00 credits"], ["Vision granted 10.00 credits"])
    world.assert_sound()


def test_an_admin_hands_only_to_current_members_of_the_level_below(world, lead, dean, student):
    outsider = world.person("outsider", group=world.new_group("Sales"))
    guest, expired = world.person("guest", role=Role.GUEST), world.person("expired")
    expired.memberships.update(expires_at=START - timedelta(days=1))

    for name in (outsider.email, "nobody@example.org", guest.email, expired.email, world.group.pk):
        answer = act(world, lead, world.group, "grant", recipients=[student.email, name], amount="1")
        assert error(answer)["message"].endswith(f"not among the members of Vision: {name}.")
    assert act(world, dean, world.organization, "grant", recipients=[student.pk], amount="1").status_code == 400
    assert balance(student) == 0


@pytest.mark.parametrize(
    "body", [{}, {"recipients": []}, {"recipients": ["x"] * 5001}, {"recipients": ["x"], "everyone": True}]
)
def test_a_grant_must_say_clearly_whom_it_is_for(world, lead, body):
    assert act(world, lead, world.group, "grant", amount="1", **body).status_code == 400


def test_a_bulk_grant_is_all_or_nothing_and_takes_bulk_queries(world, lead):
    enrol(world.group, 199)
    assert act(world, lead, world.group, "grant", everyone=True, amount="0.500001").status_code == 402
    assert balance(world.group) == 100

    with CaptureQueriesContext(connection) as queries:
        answer = act(world, lead, world.group, "grant", everyone=True, amount="0.5")

    assert answer.json() == {"recipients": 200, "total": "100.000000"}
    assert len(queries) < 60
    assert act(world, lead, world.group, "take-back", everyone=True).json() == answer.json()
    world.assert_sound()


def test_a_grant_that_is_sent_twice_with_one_key_pays_once(world, lead, student):
    api, body = world.api(lead), {"recipients": ["Student@example.org", student.pk], "amount": "5"}
    for _ in range(2):
        api.post(f"/api/v1/credits/{world.group.pk}/grant", body, headers={"Idempotency-Key": "once"})
    assert balance(student) == 5


def test_a_lead_neither_sees_nor_takes_what_others_gave(world, lead, student, robotics):
    world.grant(student, 900)
    give(world, lead, world.group, student, 10)
    api = world.api(lead)

    recipients = api.get(f"/api/v1/credits/{world.group.pk}/recipients").json()["results"]
    too_much = act(world, lead, world.group, "take-back", recipients=[student.pk], amount="11")
    assert act(world, lead, world.group, "take-back", everyone=True).json()["total"] == "10.000000"

    assert {row["name"]: row["left"] for row in recipients}[student.email] == "10.000000"
    assert error(too_much)["details"] == {"needed": "11.000000", "available": "10.000000"}
    assert (balance(student), left(student, robotics)) == (970, 70)
    assert api.get(f"/api/v1/wallets/{wallet(student).pk}").status_code == 404
    seen = AuditEntry.objects.visible_to(lead).filter(target_id=wallet(student).pk).order_by("pk")
    assert [(entry.before, set(entry.after), entry.after["amount"]) for entry in seen] == [
        ({}, {"transfer", "amount"}, "10.000000"),
        ({}, {"transfer", "amount"}, "-10.000000"),
    ]


def test_a_lead_finds_the_organizations_grants_to_their_group_and_no_other_in_the_audit_log(world, lead, dean):
    other = world.new_group("Robotics", world.organization)
    act(world, dean, world.organization, "take-back", everyone=True)
    give(world, dean, world.organization, other, 5)

    def seen_by(admin):
        entries = AuditEntry.objects.visible_to(admin).filter(action__startswith="wallet.").order_by("pk")
        return list(entries.values_list("action", "target"))

    assert seen_by(lead) == [("wallet.grant", "Vision"), ("wallet.take_back", "Vision")]
    assert seen_by(dean) == [("wallet.grant", "University"), *seen_by(lead), ("wallet.grant", "Robotics")]


def test_what_is_on_hold_stays_and_the_rest_comes_back_even_from_someone_who_left(world, lead, student, robotics):
    give(world, lead, world.group, student, 10)
    world.start(student, count=1, group=world.group)
    student.memberships.filter(group=world.group).delete()

    assert act(world, lead, world.group, "take-back", recipients=[student.email]).json()["total"] == "9.000000"
    assert (left(student, world.group), balance(world.group)) == (1, 99)
    world.assert_sound()


def test_spending_draws_on_the_sessions_group_then_the_system_and_no_other(world, lead, student, robotics):
    give(world, lead, world.group, student, 5)
    world.grant(student, 4)
    world.start(student, count=1, group=world.group)

    seen = []
    for _ in range(3):
        world.advance(hours=1, step=timedelta(hours=1))
        seen.append((left(student, world.group), left(student, robotics), balance(student)))

    assert seen == [(1, 70, 75), (0, 70, 71), (0, 70, 70)]
    assert set(Transfer.objects.filter(kind="charge").values_list("group_id", flat=True)) == {world.group.pk}
    world.assert_sound()


def test_an_organization_takes_back_only_its_own_even_after_a_round_trip(world, lead, dean, student):
    act(world, world.admin, world.group, "fund", amount="50")
    give(world, lead, world.group, student, 120)
    assert act(world, dean, world.organization, "take-back", everyone=True).json()["total"] == "0.000000"

    act(world, lead, world.group, "take-back", everyone=True)

    assert act(world, dean, world.organization, "take-back", everyone=True).json()["total"] == "100.000000"
    assert balance(world.group) == 50
    world.assert_sound()


def test_rent_takes_what_is_available_and_no_more(world, lead):
    period = {"start": START, "end": timezone.now() + timedelta(hours=1)}
    source = credits.wallet_of(world.group).pk
    taken = credits.charge_rent(source, "vol_data", micros(130), group_id=world.group.pk, note="Data", **period)
    assert (taken, left(world.group, world.organization)) == (micros(100), 0)
    world.assert_sound()


def test_check_ledger_finds_a_share_that_its_entries_do_not_explain(world, lead):
    Share.objects.update(left_micros=micros(101))
    first, second = all_breaches()
    assert "has 101.00 left from" in first
    assert "more than its balance" in second
