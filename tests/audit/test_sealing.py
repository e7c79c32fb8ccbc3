import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from io import StringIO
from threading import Barrier
from zoneinfo import ZoneInfo

import pytest
from django.core.cache import cache
from django.core.management import CommandError, call_command
from django.db import IntegrityError, connection, transaction
from django.db.migrations.loader import MigrationLoader

from apps.audit import head, signatures
from apps.audit import services as audit
from apps.audit.models import AuditEntry, Seal
from apps.audit.services import sealing
from apps.audit.services.sealing import seal_new_entries
from apps.core.management.base import ServiceCommand
from tests.audit.tampering import as_the_databases_owner
from tests.support.races import at_once

THING = AuditEntry(id="ses_thing", action="A", target="thing")  # Any row will do as a target.
ENTRIES, SEALS = AuditEntry._base_manager, Seal._base_manager  # These do not refuse changes.

pytestmark = [pytest.mark.django_db, pytest.mark.quick]


@pytest.fixture(autouse=True)
def _migrations_unchecked(monkeypatch):
    monkeypatch.setattr(ServiceCommand, "needs_migrated_database", False)  # The check takes longer than a test.


def write(*actions, **options):
    audit.record_all(audit.entry(action, THING, actor=None, **options) for action in actions)


def verify(*arguments):
    output = StringIO()
    call_command("verify_audit_log", *arguments, stdout=output, stderr=output)
    return output.getvalue()


def problems(*arguments):
    output = StringIO()
    with pytest.raises(CommandError, match="Found") as failure:
        call_command("verify_audit_log", *arguments, stdout=output)
    assert failure.value.returncode == 1
    return re.sub(r" of \d+ \w+ \d+, [\d:]+ UTC|'aud_\w+' ", "", output.getvalue()).splitlines()


def cut_off_after(number):
    ENTRIES.filter(seal_number__gt=number).delete()
    SEALS.filter(number__gt=number).delete()


@pytest.fixture
def chain():
    """Three seals of two entries each, and one entry that is not sealed yet."""
    for batch in "abc":
        write(f"{batch}.1", f"{batch}.2", after={"balance": "1"})
        seal_new_entries()
    write("d.1")
    as_the_databases_owner()


def test_an_untouched_log_verifies_and_its_head_is_printed(chain):
    printed = verify()
    assert "intact. Seals: 3. Sealed entries: 6. Not sealed yet: 1." in printed
    assert printed.endswith(f"Head: {head.path().read_text()}")


def swap_two_seals():
    for old, new in [(1, 9), (2, 1), (9, 2)]:
        SEALS.filter(number=old).update(number=new)
        ENTRIES.filter(seal_number=old).update(seal_number=new)


def slip_in(**columns):
    like = ENTRIES.filter(action="a.1").values().get()  # With its time, and its signature.
    ENTRIES.create(**like | {"id": like["id"][:-10] + "0" * 10, "action": "x.1"} | columns)


def edit(action, /, **columns):
    return lambda: ENTRIES.filter(action=action).update(**columns)


def changed(action):
    return f"Entry ('{action}') was changed, or was not written by gShare."


def forged(number):
    return f"The signature of seal {number} is wrong: it was forged, changed or moved, or made with another key."


NOT_THOSE = "The entries of seal 2 are not those that were sealed."
ONE_FEWER = "Entries were removed from seal 2: it has 1, and had 2."
TAMPERING = {
    "edited": (edit("b.1", after={"balance": "2"}), [changed("b.1"), NOT_THOSE]),
    "edited before its seal": (edit("d.1", actor="admin@example.org"), [changed("d.1")]),
    "back-dated": (edit("b.1", created_at=datetime(2020, 1, 1, tzinfo=UTC)), [changed("b.1"), NOT_THOSE]),
    "hidden from its group": (edit("b.1", group_id="grp_other"), [changed("b.1"), NOT_THOSE]),
    "deleted": (lambda: ENTRIES.filter(action="b.1").delete(), [ONE_FEWER]),
    "inserted into a seal": (slip_in, [changed("x.1"), "Entries were added to seal 1: it has 3, and had 2."]),
    "inserted as a late commit": (lambda: slip_in(seal_number=None), [changed("x.1")]),
    "marked to escape sealing": (edit("d.1", seal_number=99), ["Entry names seal 99, which is not in the chain."]),
    "inserted ahead of the chain": (
        lambda: (slip_in(seal_number=0), SEALS.create(**SEALS.values().get(number=1) | {"number": 0})),
        ["Entry names seal 0, which is not in the chain."],
    ),
    "unmarked": (edit("b.1", seal_number=None), [ONE_FEWER]),
    "seal removed": (
        lambda: (ENTRIES.filter(seal_number=1).delete(), SEALS.filter(number=1).delete()),
        ["Seal 1 is missing, before seal 2."],
    ),
    "seals reordered": (swap_two_seals, [forged(1), forged(2)]),
    "seal adjusted to a deletion": (
        lambda: (ENTRIES.filter(action="b.1").delete(), SEALS.filter(number=2).update(entry_count=1)),
        [forged(2)],
    ),
    "seal forged": (
        lambda: SEALS.create(**SEALS.values().get(number=3) | {"number": 4, "previous": head.kept().signature}),
        [forged(4)],
    ),
    "end cut off": (
        lambda: cut_off_after(1),
        ["Seals 2 to 3 are missing: the log was cut short, or restored from a backup."],
    ),
}


@pytest.mark.parametrize(("tamper", "expected"), TAMPERING.values(), ids=TAMPERING)
def test_tampering_is_named_and_no_later_seal_covers_it_up(chain, tamper, expected):
    tamper()
    assert set(expected) <= set(problems())

    write("e.1")
    seal_new_entries()
    assert problems()


def test_a_restored_log_keeps_its_gap_and_verifies_on_both_sides_of_it(chain):
    cut_off_after(1)
    seal_new_entries()
    head.path().unlink()

    assert problems() == ["Seals 2 to 3 are missing, before seal 4."]
    assert "intact. Seals: 1." in verify("--last", "1")
    assert "intact. Seals: 1." in verify("--first", "4")


def test_a_head_kept_by_an_operator_catches_a_cut_that_the_data_folder_shared(chain):
    kept = verify().split()[-1]
    cut_off_after(2)
    head.path().unlink()
    cache.clear()
    assert "a cut-off end would not show" in verify()
    assert problems("--head", kept) == ["Seal 3 is missing: the log was cut short, or restored from a backup."]

    seal_new_entries()
    assert problems("--head", kept) == ["The chain was replaced: seal 3 is not the head that was kept."]


def test_a_genuine_seal_from_another_history_breaks_the_chain(chain):
    other = Seal.objects.get(number=2)
    other.created_at += timedelta(seconds=1)
    SEALS.filter(number=2).update(created_at=other.created_at, signature=other.expected_signature)
    assert problems() == ["The chain is broken: seal 3 was not made after the seal that stands before it."]


def test_the_database_alone_cannot_make_a_seal(chain, settings):
    settings.SECRET_KEY = "another key"
    assert {forged(1), forged(2), forged(3)} <= set(problems())


@pytest.mark.parametrize(
    "arguments", [["--head", "3"], ["--first", "0"], ["--first", "2"], ["--last", "1", "--head", f"2:{'0' * 64}"]]
)
def test_arguments_that_would_check_nothing_are_refused(arguments):
    with pytest.raises(CommandError, match=r"head|numbered|no seal was checked"):
        verify(*arguments)


def test_both_databases_sign_json_and_times_as_they_were_first_signed(settings):
    settings.SECRET_KEY = "a fixed key"
    moment = datetime(2030, 7, 1, 12, 0, 0, 123456, ZoneInfo("Europe/Berlin"))
    values = {
        "numbers": [1e22, 1e-7, -0.0, 1.0, 0.1, 2**70, True, None, Decimal("1.50")],
        "é": {"bb": "日本 😀", 3: (), "a": ""},
        "times": [moment, timedelta(hours=1)],
    }
    audit.record_all([AuditEntry(id="aud_1", created_at=moment, action="a", actor="b", target="c", after=values)])
    seal_new_entries()

    assert "intact" in verify()
    assert AuditEntry.objects.get().signature == "bd873980dc9f91e7eb974123bceed02b0a6aef4d66e86fb74c10960a6ecab497"


@pytest.mark.parametrize("from_the_url", ["grp" + " " * 100, "x" * 100, "\0"], ids=["padded", "long", "NUL"])
def test_a_denial_of_something_that_is_no_id_raises_no_alarm(from_the_url):
    audit.record_denial(actor=None, target="group", target_id=from_the_url, attempt="GET /")
    assert "intact. Seals: 0. Sealed entries: 0. Not sealed yet: 1." in verify()


def test_a_sweep_that_died_before_it_kept_the_head_raises_no_alarm_and_is_made_up_for(chain):
    head.path().write_text(str(Seal.objects.get(number=2).head))
    assert "intact. Seals: 3." in verify()
    seal_new_entries()
    assert "intact. Seals: 4." in verify()
    assert head.kept().number == 4


def test_every_column_is_signed():
    columns = {field.attname for field in AuditEntry._meta.concrete_fields}
    assert columns - set(signatures.SIGNED_FIELDS) == {"signature", "seal_number"}


def test_a_new_column_can_be_signed_without_breaking_old_signatures(chain, monkeypatch):
    monkeypatch.setattr(signatures, "SIGNED_FIELDS", (*signatures.SIGNED_FIELDS, "address"))
    old = AuditEntry.objects.values().first()
    assert signatures.of_entry(old | {"address": ""}) == old["signature"]
    assert signatures.of_entry(old | {"address": "127.0.0.1"}) != old["signature"]


@pytest.mark.django_db(transaction=True)
def test_entries_from_before_there_were_seals_are_signed_by_the_migration():
    write("old.1", after={"rate": 2.0})
    loader = MigrationLoader(None)
    migration = loader.get_migration("audit", "0004_seals")
    before = loader.project_state(migration.dependencies[0])
    for step in (migration.unapply, migration.apply):
        with connection.schema_editor() as editor:
            step(before.clone(), editor)
    seal_new_entries()
    assert "intact. Seals: 1. Sealed entries: 1." in verify()


def test_a_backlog_is_sealed_in_batches_and_an_idle_sweep_adds_nothing(monkeypatch):
    monkeypatch.setattr(sealing, "BATCH_SIZE", 2)
    write(*"abcde")
    audit.record_denial(actor=None, target="home", target_id="", attempt="GET /")
    audit.record("f", THING, actor=None)
    seal_new_entries()
    seal_new_entries()
    assert [seal.entry_count for seal in Seal.objects.all()] == [1, 2, 2, 2]
    assert "Not sealed yet: 0." in verify()


def test_unsealed_entries_are_found_by_their_index(chain):
    if connection.vendor == "postgresql":  # For so few rows, it would rather read them all.
        connection.cursor().execute("SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off")
    plan = AuditEntry.objects.unsealed()[:10].explain()
    assert re.search(r"audit_entries_by_seal.*(seal_number=\?|Index Cond: \(seal_number IS NULL)", plan, re.DOTALL)
    assert not re.search("Sort|TEMP B-TREE", plan)


@pytest.mark.postgres
def test_postgresql_lets_an_entry_be_sealed_once_and_refuses_every_other_change():
    write("sealed")
    seal_new_entries()
    write("new")
    for change in [
        edit("new", seal_number=1, actor="other"),
        edit("sealed", seal_number=2),
        ENTRIES.all().delete,
        SEALS.all().delete,
    ]:
        with pytest.raises(IntegrityError, match="append-only"), transaction.atomic():
            change()


@pytest.mark.postgres
@pytest.mark.django_db(transaction=True)
def test_an_entry_that_commits_late_holds_nobody_up_and_is_sealed_later():
    with ThreadPoolExecutor(1) as other_connection, transaction.atomic():
        audit.record_all([AuditEntry(id="aud_" + "0" * 26, created_at=datetime(2020, 1, 1, tzinfo=UTC), action="late")])
        other_connection.submit(at_once, lambda: (write("prompt"), seal_new_entries())).result(timeout=60)
    assert "Sealed entries: 1. Not sealed yet: 1." in verify()

    seal_new_entries()
    assert list(AuditEntry.objects.order_by("pk").values_list("action", "seal_number")) == [("late", 2), ("prompt", 1)]
    assert "intact. Seals: 2." in verify()


@pytest.mark.django_db(transaction=True)
def test_two_sealers_that_read_the_same_entries_make_one_chain(monkeypatch):
    write("a", "b")
    both_have_read, of_batch = Barrier(2), signatures.of_batch
    with monkeypatch.context() as patch:
        patch.setattr(signatures, "of_batch", lambda found: (both_have_read.wait(timeout=60), of_batch(found))[1])
        at_once(seal_new_entries, seal_new_entries)
    assert "intact. Seals: 1. Sealed entries: 2." in verify()
    assert head.kept() == Seal.objects.get().head
