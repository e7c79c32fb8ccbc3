from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from apps.accounts.models import Membership, Organization, Role, User
from apps.audit.models import AuditEntry
from apps.credits import services as credits
from apps.credits.models import Transfer
from apps.credits.services.refunds import refund_charge
from apps.sessions.models import Run
from apps.sessions.services import metering
from apps.storage.services import rent, volumes
from tests.pages.reading import count_queries, visit
from tests.reports.downloads import lines_of
from tests.sessions.usage.scene import readouts, run_for
from tests.support.world import START, fresh, micros

pytestmark = [pytest.mark.embedded, pytest.mark.quick]


@pytest.fixture
def lead(world):
    return world.person("lead", role=Role.GROUP_ADMIN)


def work(world, person, *, minutes=60, **options):
    session = world.start(person, **options)
    world.advance(minutes=minutes, step=timedelta(minutes=minutes))
    world.ask("pause", session)


def report(world, person, subject="me", **query):
    return world.api(person).get(f"/api/v1/reports/{subject}", query).json()


def page_of(world, person, scope, **query):
    return visit(world.signed_in(person), reverse("manage_reports", args=[scope.pk]), data=query)


def test_use_is_split_into_busy_idle_and_unmeasured_time_before_and_after_it_is_folded(world, alice, lead):
    session = world.start(alice, share=0.5)
    run_for(world, session, minutes=30, gpu=40)
    run_for(world, session, minutes=15, gpu=1)
    world.advance(minutes=15, step=timedelta(minutes=15))
    world.ask("pause", session)

    for _ in range(2):
        assert report(world, alice)["total"] == {
            "credits": "2.000000",
            "session_credits": "2.000000",
            "storage_credits": "0.000000",
            "booking_credits": "0.000000",
            "refunded_credits": "0.000000",
            "reimbursed_credits": "0.000000",
            "unposted_credits": "0.000000",
            "gpu_hours": 0.5,
            "unmeasured_gpu_hours": 0.125,
            "utilization_percent": pytest.approx((30 * 80 + 15 * 2) / 45),
            "idle_gpu_hours": 0.125,
            "idle_credits": "0.500000",
        }
        world.run_task("fold_usage")
    page = page_of(world, lead, world.group)
    assert "alice@example.org 0.50 measured 75% of the time: 54% 0.50 2.00" in page
    assert "Busy 0.25. Idle 0.12. Not measured 0.12. " in page.values_of("aria-label")


def test_time_without_data_is_unknown_and_never_idle(world, alice, lead):
    work(world, alice, count=1)
    total = report(world, alice)["total"]
    assert (total["utilization_percent"], total["idle_gpu_hours"], total["idle_credits"]) == (None, None, None)
    assert "Utilization Unknown Idle cost Unknown" in page_of(world, lead, world.group)
    [line] = lines_of(world.signed_in(lead).get(reverse("export_summary", args=[world.group.pk])))
    assert (line["gpu_hours"], line["utilization_percent"], line["idle_credits"]) == ("1.0000", "", "")


def test_a_moment_without_data_is_not_called_zero_hours(world, alice, lead):
    work(world, alice, share=0.25, minutes=1)
    assert "There is no data on less than 0.01 GPU-hours" in page_of(world, lead, world.group)


def test_a_running_sessions_unposted_cost_stands_apart_from_the_ledgers(world, alice, lead):
    world.start(alice, count=1)
    world.advance(minutes=90, step=timedelta(minutes=90))
    total = report(world, alice)["total"]
    assert (total["credits"], total["unposted_credits"], total["gpu_hours"]) == ("4.000000", "2.000000", 1.5)
    assert "Running sessions have used another 2.00" in page_of(world, lead, world.group)


def test_written_off_time_counts_as_hours_but_not_as_paid(world):
    short = world.person("short", balance=2)
    session = world.start(short, count=1)
    run_for(world, session, minutes=120)
    world.ask("pause", session)
    total = report(world, short)["total"]
    assert (total["gpu_hours"], total["credits"], total["idle_credits"]) == (2, "2.000000", "2.000000")


def test_time_refunded_for_a_fault_is_neither_paid_nor_an_idle_cost(world, alice):
    session = world.start(alice, count=1)
    run_for(world, session, minutes=30)
    metering.excuse(Run.objects.get(), START, START + timedelta(minutes=30))
    world.ask("pause", session)
    total = report(world, alice)["total"]
    assert (total["credits"], total["refunded_credits"], total["idle_credits"]) == ("0.000000", "2.000000", "0.000000")


def test_a_super_admins_refund_lowers_the_bill_and_a_leads_is_shown_beside_it(world, alice, lead):
    work(world, alice, count=1)
    credits.grant([credits.wallet_of(world.group)], micros(10), actor=world.admin)
    charge = Transfer.objects.get(kind="charge")
    refund_charge(charge, micros(1), actor=world.admin)
    refund_charge(charge, micros(2), actor=lead)

    for person, subject in [(lead, world.group.pk), (alice, "me")]:
        total = report(world, person, subject)["total"]
        assert [micros(total[name]) for name in ("credits", "refunded_credits", "reimbursed_credits")] == [
            micros(amount) for amount in (3, 1, 2)
        ]
    assert "Admins reimbursed 2.00" in page_of(world, lead, world.group)
    bill = lines_of(world.signed_in(lead).get(reverse("export_bill", args=[world.group.pk])))
    assert [(line["kind"], line["email"], line["credits"], line["reimbursed_credits"]) for line in bill] == [
        ("charge", alice.email, "4.000000", "0.000000"),
        ("refund", alice.email, "-1.000000", "0.000000"),
        ("reimbursement", alice.email, "0.000000", "2.000000"),
    ]


def test_a_volumes_rent_is_billed_in_the_month_that_it_is_for(world, lead):
    Organization.objects.update(time_zone="Europe/Berlin")
    world.clock.move_to(datetime(2030, 2, 28, 23, tzinfo=UTC))
    credits.grant([credits.wallet_of(world.group)], micros(100), actor=world.admin)
    storage_class = world.cluster.storage_classes.create(name="fast", monthly_rate_micros=micros(1), enabled=True)
    group = fresh(world.group)
    volumes.create(name="data", size_gib=7, storage_class=storage_class, group=group, personal=False, actor=lead)
    world.outage(days=33)
    rent.charge_due()

    [row] = report(world, lead, group.pk, first="2030-03")["results"]
    assert (row["name"], row["figures"]["storage_credits"]) == ("Group volumes", "7.000000")
    months = {"first": "2030-02", "last": "2030-03", "by": "month"}
    summary = lines_of(world.signed_in(lead).get(reverse("export_summary", args=[group.pk]), months))
    assert [(line["month"], line["credits"]) for line in summary] == [("2030-02", "0.000000"), ("2030-03", "7.000000")]


def test_a_run_is_split_where_the_organizations_month_ends(world, alice, lead):
    Organization.objects.update(time_zone="Europe/Berlin")
    world.clock.move_to(datetime(2030, 3, 31, 21, 30, tzinfo=UTC))
    world.run_task("poll_clusters")
    work(world, alice, count=1, minutes=120)

    page = page_of(world, lead, world.group, first="2030-02", last="2030-04", by="month")
    credits, hours = readouts(page)
    assert credits == {
        "titles": ["Feb 2030", "Mar 2030", "Apr 2030"],
        "Paid": ["0", "2", "6"],
        "Idle cost": ["0", None, None],
    }
    assert hours["Held"] == ["0", "0.5", "1.5"]
    assert "April 2030 Download the month's bill Credits 6.00" in page_of(world, lead, world.group)


def test_a_lead_sees_nothing_of_a_members_use_elsewhere_and_keeps_those_who_left(world, alice, lead):
    other = world.new_group("Speech", world.organization)
    Membership.objects.create(user=alice, group=other)
    work(world, alice, count=1, group=world.group)
    work(world, alice, count=2, group=other, name="secret")
    alice.memberships.filter(group=world.group).delete()

    page = page_of(world, lead, world.group)
    assert "Credits 4.00 GPU-hours 1.00" in page
    assert alice.email in page
    assert "Speech" not in page_of(world, lead, world.group, by="group")
    [line] = lines_of(world.signed_in(lead).get(reverse("export_bill", args=[world.group.pk])))
    assert (line["credits"], line["email"], line["group"]) == ("4.000000", alice.email, "Vision")
    assert "Credits 12.00 GPU-hours 3.00" in visit(world.signed_in(alice), reverse("my_reports"))
    assert "Nothing was used or charged" in visit(world.signed_in(lead), reverse("my_reports"))


def test_the_bill_keeps_peoples_words_as_text_and_its_export_is_recorded(world, alice, lead):
    User.objects.filter(pk=alice.pk).update(name="@Größe")
    work(world, fresh(alice), count=1, name="=1+1")
    response = world.signed_in(lead).get(reverse("export_bill", args=[world.group.pk]))
    assert response["Content-Disposition"] == 'attachment; filename="vision-bill-2030-03.csv"'
    [line] = lines_of(response)
    assert (line["name"], line["description"][:5], line["posted_at"]) == (
        "'@Größe",
        "'=1+1",
        "2030-03-10T10:00:00+00:00",
    )
    entry = AuditEntry.objects.get(action="report.export")
    assert (entry.actor_id, entry.group_id, entry.after["first"]) == (lead.pk, world.group.pk, "2030-03")


def test_more_people_cost_no_more_queries_and_the_api_pages_through_them(world, alice):
    client = world.signed_in(world.admin)

    def queries():
        with CaptureQueriesContext(connection) as of_bill:
            lines_of(client.get(reverse("export_bill", args=["site"])))
        return len(of_bill), count_queries(client, reverse("site_reports") + "?by=person")

    work(world, alice, count=1)
    few = queries()
    for name in ("second", "third"):
        work(world, world.person(name, group=world.new_group(name, world.organization)), share=0.5)
    assert queries() == few

    first = report(world, world.admin, "site", by="person", limit=2)
    second = world.api(world.admin).get(first["next"]).json()
    assert len({row["name"] for row in first["results"] + second["results"]}) == 3
    assert (second["next"], second["total"]["credits"]) == (None, "8.000000")


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"first": "2030-13"}, "Give a year and a month"),
        ({"first": "2030-03", "last": "2030-02"}, "This is before the first month."),
        ({"first": "2028-03", "last": "2030-03"}, "A report covers at most 24 months."),
        ({"by": "colour"}, "Select a valid choice."),
    ],
)
def test_a_bad_question_is_explained(world, lead, query, message):
    assert message in page_of(world, lead, world.group, **query)
    assert message in report(world, lead, **query)["error"]["message"]
    assert world.signed_in(lead).get(reverse("export_bill", args=["me"]), query).status_code == 400
