"""Real processes and whole databases, of both kinds. Each restore into an empty one runs every migration."""

import re
import subprocess

import pytest

from tests.support.server import Server

pytestmark = [pytest.mark.soak, pytest.mark.unmigrated]


def pipe(server, *arguments, given=None):
    result = subprocess.run(
        [*server.command, *arguments], env=server.env, input=given, capture_output=True, timeout=300
    )
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout


def test_a_running_installation_moves_to_sqlite_and_back(server, tmp_path_factory):
    server.env["GSHARE_BACKUP_PASSPHRASE"] = "correct horse"
    server.start(demo=True)
    backup, ledger = pipe(server, "backup", "-"), server.manage("check_ledger")
    server.kill()

    small = Server(tmp_path_factory.mktemp("small"))
    small.env |= {"DATABASE_URL": "", "REDIS_URL": "", "GSHARE_BACKUP_PASSPHRASE": "correct horse"}
    pipe(small, "restore", "-", given=backup)
    assert small.manage("check_ledger") == ledger
    small.manage("migrate", "core", "0001")  # Which makes its next backup an older version's.
    backup = pipe(small, "backup", "-")

    with Server(tmp_path_factory.mktemp("large")) as large:
        large.env["GSHARE_BACKUP_PASSPHRASE"] = "correct horse"
        large.manage("bootstrap")
        pipe(large, "restore", "--replace", "-", given=backup)
        large.manage("confirm_restore", "--code", re.search(r"--code (\w+)", large.manage("confirm_restore"))[1])
        assert large.manage("check_ledger") == ledger
        assert "intact" in large.manage("verify_audit_log")
        assert len(large.start(demo=True).api().results("/users")) == 5
