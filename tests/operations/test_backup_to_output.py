import stat
import sys
from io import StringIO

import pytest
from django.core.management import call_command

from apps.operations.services import restoring


@pytest.mark.embedded
def test_a_file_that_the_shell_made_for_a_backup_is_private(db, tmp_path, monkeypatch):
    path = tmp_path / "gshare.backup"
    with path.open("w") as file, monkeypatch.context() as patch:
        path.chmod(0o644)
        patch.setattr(sys, "stdout", file)
        call_command("backup", "-", stderr=StringIO())

    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    with path.open("rb") as file:
        assert restoring.check(file).row_count
