"""What is kept outside the database: the key, and the chain's head."""

import pytest
from django.core.management import CommandError, call_command
from django.db import connection

from apps.audit.models import Seal
from apps.audit.services import sealing


@pytest.mark.parametrize("command", [["bootstrap"], ["await_database", "--migrated"]])
def test_gshare_starts_under_another_key_only_once_that_is_accepted(world, settings, command):
    settings.LOCAL_RUNTIME, own = "off", settings.SECRET_KEY
    sealing.seal_new_entries()

    settings.SECRET_KEY = "another " * 8
    with pytest.raises(CommandError, match="not the one that this database was written with"):
        call_command(*command)
    settings.SECRET_KEY = own
    call_command(*command)

    settings.SECRET_KEY = "another " * 8
    call_command("accept_new_key")
    call_command(*command)
    settings.SECRET_KEY = "a third " * 8
    with pytest.raises(CommandError, match="accept_new_key"):
        call_command(*command)


@pytest.mark.postgres
def test_a_cut_shows_in_a_pod_that_has_never_sealed(world, settings, tmp_path_factory):
    sealing.seal_new_entries()
    world.person("late")
    sealing.seal_new_entries()
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL session_replication_role = replica")  # Turns the triggers off.
        cursor.execute("DELETE FROM audit_auditentry WHERE seal_number = 2")
        cursor.execute("DELETE FROM audit_seal WHERE number = 2")
    settings.DATA_DIR = tmp_path_factory.mktemp("another-pod")

    assert Seal.objects.count() == 1
    with pytest.raises(CommandError, match="Found 1 problem"):
        call_command("verify_audit_log")
