import errno
from datetime import timedelta
from io import BytesIO, StringIO

import pytest
from allauth.account.forms import default_token_generator as reset_links
from django.core.management import CommandError, call_command
from django.db import IntegrityError, connection, transaction
from django.db.migrations.executor import MigrationExecutor

from apps.accounts.models import User
from apps.audit import head, marks
from apps.audit.models import AuditEntry, Seal
from apps.audit.services.sealing import seal_new_entries
from apps.audit.verification import Verification
from apps.core import secret_store
from apps.core.errors import Refusal
from apps.core.ids import new_id
from apps.core.models import StoredSecret
from apps.core.suspension import is_suspended
from apps.credits.models import SYSTEM_WALLET_ID, Entry, Wallet
from apps.monitoring.tenants.services import tokens as metrics_tokens
from apps.operations.backups import archive, export, rows, schema, target
from apps.operations.services import suspension
from apps.operations.services.bootstrap import bootstrap
from apps.people.models import Invitation
from apps.people.services import invitations
from apps.personal.services.variables import environment_of, set_variable
from apps.sessions.models import Event
from tests.operations.backups import back_up, go_back_to, lose_the_database, restore
from tests.sessions.projects.sending import project_of
from tests.support.world import PASSWORD, fresh

pytestmark = pytest.mark.quick


@pytest.fixture(autouse=True)
def _own_data_folder(settings, tmp_path, monkeypatch):
    settings.DATA_DIR, settings.SECRET_KEY = tmp_path, "the first key"
    monkeypatch.delenv("GSHARE_SECRET_KEY", raising=False)


def everything():
    tables = schema.tables_after(schema.known())
    return {table: list(model._base_manager.order_by("pk").values()) for table, model in tables.items()}


def test_every_row_comes_back_exactly(world, alice, monkeypatch):
    world.clock.shift(timedelta(microseconds=123_457))
    session = world.start(alice, share=0.5, name="naïve\t\\N “work”")
    world.advance(hours=1, microseconds=7, step=timedelta(hours=2))
    world.ask("pause", session)
    set_variable(alice, name="HF_TOKEN", value="geheim")
    project_of(alice, {"weights": bytes(range(256))})
    seal_new_entries()
    before = everything()

    with monkeypatch.context() as patch:
        patch.setattr(suspension, "begin", lambda **_: None)  # Which changes rows on purpose.
        patch.setattr(rows, "_BATCH_CHARACTERS", 1000)
        assert go_back_to(back_up()).problems == []
    assert everything() == before

    Event.objects.create(session=session, state="paused", reason="Its number follows the restored ones.")
    assert Event.objects.order_by("pk").last().reason.startswith("Its number")
    if connection.vendor == "postgresql":
        for model in (Entry, AuditEntry, Seal):
            with pytest.raises(IntegrityError, match="append-only"), transaction.atomic():
                connection.cursor().execute(f"DELETE FROM {model._meta.db_table}")


@pytest.mark.embedded
def test_a_restore_ends_peoples_ways_in(world, alice):
    browser, api = world.signed_in(alice), world.api(alice)
    _, metrics_secret = metrics_tokens.issue(world.group, name="ours", actor=world.admin)
    draft = Invitation(email="new@example.org", group=world.group, created_by=world.admin)
    invitation = invitations.invite(draft, actor=world.admin)
    Invitation.objects.update(digest="a" * 64)
    people = [fresh(alice), world.person("never-signed-in"), fresh(world.admin)]
    links = {person: reset_links.make_token(person) for person in people}

    def ways_in():
        return [
            browser.get("/variables/").status_code == 200,
            api.get("/api/v1/sessions").status_code == 200,
            metrics_tokens.use(metrics_secret) is not None,
            fresh(invitation).state != "expired",
            *(reset_links.check_token(fresh(person), link) for person, link in links.items()),
        ]

    assert ways_in() == [True] * 7
    go_back_to(back_up())
    assert ways_in() == [False] * 7
    assert fresh(alice).check_password(PASSWORD)
    assert invitations.is_unclaimed(fresh(people[1])) is False


def test_only_an_unused_database_is_replaced_and_only_on_request(world, alice, settings):
    settings.LOCAL_RUNTIME = "off"
    backup = back_up()
    with pytest.raises(Refusal, match="in use: it has people"):
        restore(backup)
    lose_the_database()
    Wallet.objects.create(pk=SYSTEM_WALLET_ID)
    bootstrap()
    with pytest.raises(Refusal, match="--replace"):
        restore(backup, replace=False)
    assert not is_suspended()
    restore(backup)
    assert (is_suspended(), User.objects.filter(pk=alice.pk).exists()) == (True, True)


@pytest.mark.embedded
def test_a_backup_that_does_not_verify_changes_nothing_unless_accepted(world, alice, settings, tmp_path):
    Wallet.objects.filter(owner=alice).update(balance_micros=1)
    backup = back_up()
    lose_the_database()
    User.objects.create(email="first@example.org")
    settings.SECRET_KEY, before = "another key", everything()

    with pytest.raises(Refusal, match="nothing was restored"):
        restore(backup)
    assert (everything(), settings.SECRET_KEY) == (before, "another key")
    assert restore(backup, accept_problems=True).problems
    assert (tmp_path / "secret_key").read_text() == "the first key"


@pytest.mark.embedded
def test_another_key_in_the_environment_is_refused_with_the_way_out(world, settings, monkeypatch, tmp_path):
    call_command("backup", path := tmp_path / "backup", stdout=StringIO())
    assert path.stat().st_mode & 0o777 == 0o600
    settings.SECRET_KEY = "another key"
    monkeypatch.setenv("GSHARE_SECRET_KEY", "another key")
    with pytest.raises(CommandError, match="--print-key"):
        call_command("restore", path, "--replace")
    call_command("restore", path, "--print-key", stdout=(printed := StringIO()))
    assert printed.getvalue() == "the first key\n"


@pytest.mark.embedded
def test_a_backup_that_fails_leaves_the_last_one_and_other_files_alone(world, monkeypatch, tmp_path):
    def full_disk(_model):
        raise OSError(errno.ENOSPC, "No space left on device")

    (other := tmp_path / "gshare.sqlite3").write_text("SQLite format 3")
    with pytest.raises(CommandError, match="not a backup"):
        call_command("backup", other)
    (path := tmp_path / "backup").write_bytes(last := back_up())
    monkeypatch.setattr(rows, "dump", full_disk)
    with pytest.raises(CommandError, match="No space"):
        call_command("backup", path)
    assert (path.read_bytes(), set(tmp_path.iterdir())) == (last, {path, other})


@pytest.mark.embedded
def test_a_newer_versions_backup_is_refused(world):
    manifest, *rest = archive.read(BytesIO(back_up()))
    manifest["migrations"].append(["core", "9999_future"])
    archive.write(newer := BytesIO(), [manifest, *rest])
    with pytest.raises(Refusal, match=r"newer gShare.*core\.9999_future"):
        restore(newer.getvalue())


@pytest.mark.embedded
def test_the_chain_goes_on_from_the_restored_end_and_not_from_the_kept_head(world):
    seal_new_entries()
    backup = back_up()
    for name in "ab":
        world.new_group(name)
        seal_new_entries()
    go_back_to(backup)
    seal_new_entries()
    kept = head.kept(since_restore=marks.latest_restore())
    assert (kept.number, list(Verification([kept]).problems())) == (2, [])


def test_a_released_backup_can_hold_a_secret_outside_its_tables(world, monkeypatch):
    record, records = {"secret": new_id("sec"), "ciphertext": secret_store.encrypt("a")}, export._records
    monkeypatch.setattr(export, "_records", lambda manifest: (each for each in [*records(manifest), record]))
    go_back_to(back_up())
    assert secret_store.get(record["secret"]) == "a"


@pytest.mark.postgres  # SQLite changes no table inside a test's transaction. `test_backup_commands` covers it.
def test_an_older_versions_backup_is_migrated(world, alice, settings, tmp_path):
    set_variable(alice, name="A", value="old")
    reference = StoredSecret.objects.get().pk
    connection.check_constraints()
    MigrationExecutor(connection).migrate([("core", "0001_initial"), ("audit", "0004_seals")])
    assert (tmp_path / "secrets" / reference).exists()
    backup = back_up()
    with transaction.atomic():  # An upgrade in place.
        schema.migrate_to(schema.known())
        assert StoredSecret.objects.get().pk == reference
        transaction.set_rollback(True)

    target.prepare(schema.applied())
    restore(backup)
    assert (schema.applied(), StoredSecret.objects.get().pk) == (schema.known(), reference)
    assert environment_of(alice.pk) == {"A": "old"}
