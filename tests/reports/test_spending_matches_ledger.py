"""Random months of real runs, rents and refunds, against a plain reading of the ledger."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from django.utils import timezone

from apps.accounts.models import Group, Membership, Organization
from apps.core import csv_export
from apps.core.ids import new_id
from apps.credits import services as credits
from apps.credits.models import SYSTEM_WALLET_ID, Entry
from apps.sessions.models import Run
from tests.reports.downloads import lines_of
from tests.support.fake_cluster import node
from tests.support.world import fresh, micros, wallet

# Berlin's clocks go forward on 31 March. April begins in Auckland at 11:00 UTC, in Berlin at 22:00, and then in UTC.
BEGINNING = datetime(2030, 3, 31, 0, 20, tzinfo=UTC)
STOPS = [timedelta(hours=hours) for hours in (0, 10, 21, 23)]  # Each is followed by over an hour of work.


def live(world, dice):
    Organization.objects.update(time_zone="Europe/Berlin")
    company = Organization.objects.create(name="Company", time_zone="Pacific/Auckland")
    groups = [fresh(world.group), world.new_group("Speech", fresh(world.organization))]
    groups += [world.new_group("Sales", company), world.new_group("Club")]
    world.set_nodes(node("node1", cards=4))
    type(world.a100).objects.update(hourly_rate_micros=dice.randrange(10**6, 10**7))
    type(world.preset).objects.update(hourly_rate_micros=dice.randrange(1, 10**6))
    people = [world.person(name, balance=1000, role=None) for name in ("first", "second")]
    Membership.objects.bulk_create(Membership(user=person, group=group) for person in people for group in groups)
    for group in groups:
        credits.grant([credits.wallet_of(group)], micros(100), actor=None)

    def pay_rent():
        group, start = dice.choice(groups), timezone.now() - timedelta(minutes=dice.randrange(1, 90))
        payer, reference = dice.choice([group, *people]), new_id(dice.choice(["vol", "ses"]))
        period = {"start": start, "end": start + timedelta(seconds=1)}
        credits.charge_rent(
            credits.wallet_of(payer).pk, reference, dice.randrange(1, 10**6), group_id=group.pk, note="Rent", **period
        )

    def refund():
        charge = dice.choice(list(billed().filter(transfer__kind="charge").order_by("pk")))
        transfer, amount = charge.transfer, dice.randint(1, -charge.amount_micros)
        credits.refund(charge.wallet_id, transfer.reference, amount, group_id=transfer.group_id, note="Sorry")

    for stop, crossing in zip(STOPS, [groups[0], groups[2], groups[1], groups[3]], strict=True):
        world.clock.move_to(BEGINNING + stop)
        world.run_task("poll_clusters")
        sessions = [
            world.start(dice.choice(people), group=crossing, **dice.choice([{"share": 0.25}, {"count": 2}])),
            world.start(dice.choice(people), group=dice.choice(groups)),
        ]
        world.advance(seconds=dice.randrange(3700, 6000), microseconds=dice.randrange(10**6), step=timedelta(hours=2))
        for session in sessions[stop == STOPS[-1] :]:  # The last one on a GPU is left running.
            world.ask("pause", session)
        for act in (pay_rent, pay_rent, refund):
            act()
    Membership.objects.filter(user=people[0]).delete()
    world.outage(days=32)
    for _ in range(3):
        refund()
    return groups, people


def billed():
    entries = Entry.objects.filter(transfer__kind__in=["charge", "refund"]).exclude(wallet=SYSTEM_WALLET_ID)
    return entries.select_related("transfer", "wallet")


def keys_of(entry):
    transfer = entry.transfer
    group, run = Group.objects.get(pk=transfer.group_id), Run.objects.filter(pk=transfer.reference).first()
    return {
        "person": entry.wallet.owner_id or "none",
        "group": group.pk,
        "organization": group.organization_id or "none",
        "model": "storage" if not run else run.offering.gpu_model if run.offering else "none",
        "month": f"{(transfer.period_start or transfer.created_at).astimezone(group.zone):%Y-%m}",
    }


@pytest.mark.parametrize("seed", [1, 2])
def test_every_breakdown_and_the_bill_equal_the_ledger_to_the_micro_credit(world, monkeypatch, seed):
    monkeypatch.setattr(csv_export, "BATCH_SIZE", 7)
    dice = random.Random(seed)
    groups, people = live(world, dice)
    ledger = [(entry, keys_of(entry)) for entry in billed()]
    assert {keys["month"] for _, keys in ledger} == {"2030-03", "2030-04", "2030-05"}
    assert {keys["model"] for _, keys in ledger} == {"storage", "none", world.a100.gpu_model}

    admin = world.api(world.admin)
    for api, subject, dimension, key in [
        (admin, "site", None, None),
        (admin, world.organization.pk, "organization", world.organization.pk),
        (admin, (group := dice.choice(groups)).pk, "group", group.pk),
        (world.api(people[0]), "me", "person", people[0].pk),
    ]:
        for first, last in [("2030-03", "2030-03"), ("2030-04", "2030-05")]:
            ours = [(e, keys) for e, keys in ledger if keys.get(dimension) == key and first <= keys["month"] <= last]
            months = {"first": first, "last": last}
            bill = lines_of(api.get(f"/api/v1/reports/{subject}/bill", months))
            assert sorted((line["transfer_id"], line["month"], micros(line["credits"])) for line in bill) == sorted(
                (entry.transfer_id, keys["month"], -entry.amount_micros) for entry, keys in ours
            )
            for by in ("person", "group", "organization", "model", "month"):
                expected = Counter()
                for entry, keys in ours:
                    expected[keys[by]] -= entry.amount_micros
                report = api.get(f"/api/v1/reports/{subject}", months | {"by": by}).json()
                assert Counter({row["key"]: micros(row["figures"]["credits"]) for row in report["results"]}) == expected
                assert micros(report["total"]["credits"]) == expected.total()

    everything = {"first": "2030-03", "last": "2030-05", "by": "person"}
    summary = {line["key"]: line for line in lines_of(admin.get("/api/v1/reports/site/summary", everything))}
    for person in people:
        assert micros(summary[person.pk]["credits"]) == micros(1000) - wallet(person).balance_micros
    hours = sum(run.gpu_milli / 1000 * (run.billable_time / timedelta(hours=1)) for run in Run.objects.all())
    assert float(sum(Decimal(line["gpu_hours"]) for line in summary.values())) == pytest.approx(hours, abs=0.003)
