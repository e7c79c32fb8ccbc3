from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.db import IntegrityError, connection
from django.db.models import F

from apps.audit.models import AuditEntry
from apps.core.models import AppendOnlyError
from apps.credits.models import SYSTEM_WALLET_ID, Entry, Hold, Transfer, Wallet
from apps.fleet.models import Device
from apps.sessions.models import Run
from tests.support.world import START, micros, wallet

pytestmark = pytest.mark.quick


@pytest.mark.parametrize("amount", ["0", "-1", "0.0000001", "1000000001", "1e999999", "NaN", "ten", None, True])
def test_an_amount_must_be_positive_bounded_and_in_whole_micros(world, alice, amount):
    response = world.api(world.admin).post(f"/api/v1/wallets/{wallet(alice).pk}/grant", {"amount": amount})
    assert response.json()["error"]["message"].startswith("amount: ")
    assert wallet(alice).balance_micros == micros(100)


def test_a_deduction_cannot_take_what_is_on_hold(world, alice):
    world.start(alice, count=1)
    api, path = world.api(world.admin), f"/api/v1/wallets/{wallet(alice).pk}"
    assert api.post(f"{path}/deduct", {"amount": "99.000001"}).status_code == 402
    assert api.post(f"{path}/deduct", {"amount": "99", "note": "End of term"}).json()["available"] == "0.000000"
    entries = api.get(f"{path}/entries").json()["results"]
    assert [(e["kind"], e["amount"], e["balance_after"], e["note"]) for e in entries] == [
        ("deduction", "-99.000000", "1.000000", "End of term"),
        ("grant", "100.000000", "100.000000", ""),
    ]


@pytest.mark.parametrize("change", [{"held_micros": micros(101)}, {"held_micros": -1}, {"balance_micros": -1}])
def test_the_database_keeps_holds_within_the_balance(alice, change):
    with pytest.raises(IntegrityError):
        Wallet.objects.filter(owner=alice).update(**change)


@pytest.mark.parametrize("model", [Entry, Transfer, AuditEntry])
def test_the_ledger_and_the_audit_log_cannot_be_edited(alice, model):
    rows = model.objects.all()
    for attempt in (rows.delete, rows.update, rows.first().save, rows.first().delete):
        with pytest.raises(AppendOnlyError):
            attempt()


@pytest.mark.postgres
@pytest.mark.parametrize(("model", "column"), [(Entry, "amount_micros"), (Transfer, "note"), (AuditEntry, "action")])
@pytest.mark.parametrize("statement", ["UPDATE {} SET {} = '7'", "DELETE FROM {}"])
def test_postgresql_itself_refuses_to_edit_them(alice, model, column, statement):
    with pytest.raises(IntegrityError, match="append-only"), connection.cursor() as cursor:
        cursor.execute(statement.format(model._meta.db_table, column))


def add_transfer(own, amount, *, other=None, balance_after=None, **fields):
    transfer = Transfer.objects.create(kind="grant", **fields)
    balance_after = own.balance_micros + amount if balance_after is None else balance_after
    Entry.objects.create(transfer=transfer, wallet=own, amount_micros=amount, balance_after_micros=balance_after)
    Entry.objects.create(transfer=transfer, wallet_id=SYSTEM_WALLET_ID, amount_micros=other or -amount)
    Wallet.objects.filter(pk=own.pk).update(balance_micros=F("balance_micros") + amount)


BREACHES = {
    "but its entries sum to": lambda own: Wallet.objects.filter(pk=own.pk).update(
        balance_micros=F("balance_micros") + 1
    ),
    "but its holds sum to": lambda own: Hold.objects.update(amount_micros=1),
    "All entries sum to 0.000001": lambda own: add_transfer(own, 2, other=-1),
    "has 0 entries": lambda own: Transfer.objects.create(kind="grant"),
    "running balance does not add up": lambda own: add_transfer(own, 1, balance_after=7),
    "but the ledger has": lambda own: add_transfer(own, -1, reference=Run.objects.get().pk),
    "no run of its own": lambda own: add_transfer(own, -1, reference="run_unknown"),
    "posted for time that costs": lambda own: Run.objects.update(posted_until=START),
    "not under way": lambda own: Hold.objects.create(reference="run_unknown", wallet=own, amount_micros=0),
    "without a hold": lambda own: Hold.objects.all().delete(),
    "but its runs have": lambda own: Device.objects.update(reserved_slots=0),
}


@pytest.mark.parametrize("finding", BREACHES)
def test_check_ledger_finds_each_kind_of_breach(world, alice, capsys, finding):
    world.start(alice, count=1)
    world.advance(minutes=70, step=timedelta(minutes=70))
    call_command("check_ledger")
    assert capsys.readouterr().out == "The ledger is sound: 3 wallets, 2 transfers, 1 run.\n"

    BREACHES[finding](wallet(alice))

    with pytest.raises(CommandError) as failure:
        call_command("check_ledger")
    assert failure.value.returncode == 1
    assert finding in capsys.readouterr().out
