import os
from datetime import timedelta
from io import StringIO

import filelock
import pytest
from django.core.management import CommandError, call_command

from apps.operations.backups import snapshots, tree_copy
from apps.operations.doctor import upkeep
from apps.runtimes.protocol import Verdict
from tests.runtimes.kubernetes.credentials import self_signed
from tests.support import needs

pytestmark = pytest.mark.embedded

HOME = "local/workspaces/ses_A"


@pytest.fixture
def data(settings, tmp_path):
    needs.program("rsync")
    settings.DATA_DIR, settings.SNAPSHOT_DIR = tmp_path / "data", str(tmp_path / "snapshots")
    for name in (f"{HOME}/thesis.tex", "local/volumes/vol_A/set.csv", "local/places/all", "local/runs/run_A/log"):
        (settings.DATA_DIR / name).parent.mkdir(parents=True)
        (settings.DATA_DIR / name).write_text("first")
    return settings.DATA_DIR


@pytest.fixture
def take(world, data, tmp_path):
    def take():
        world.clock.shift(timedelta(days=1))
        call_command("snapshot", stdout=StringIO())
        return snapshots.listed(tmp_path / "snapshots")[-1].path

    return take


def verdict(checks):
    [check] = checks
    return check.verdict


def test_each_has_the_database_and_the_files_of_its_time_and_shares_what_did_not_change(data, take):
    (data / HOME / "link").symlink_to(data / "local/volumes")
    (data / HOME / "gone.txt").write_text("gone")
    os.mkfifo(data / HOME / "pipe")
    first = take()
    (data / HOME / "thesis.tex").write_text("again")  # The same size, and within the same second.
    (data / HOME / "gone.txt").unlink()

    second = take()

    assert [(each / HOME / "thesis.tex").read_text() for each in (first, second)] == ["first", "again"]
    assert [(each / HOME / "gone.txt").exists() for each in (first, second)] == [True, False]
    assert (first / "local/volumes/vol_A/set.csv").samefile(second / "local/volumes/vol_A/set.csv")
    assert (second / HOME / "link").is_symlink()
    assert sorted(path.name for path in (second / "local").iterdir()) == ["places", "volumes", "workspaces"]
    assert second.stat().st_mode & 0o777 == 0o700
    call_command("restore", "--check", second / "gshare.backup", stdout=(said := StringIO()))
    assert "The file is whole" in said.getvalue()


def test_a_workspace_that_does_not_fit_is_named_and_costs_nobody_a_copy(data, take, settings, tmp_path):
    settings.SNAPSHOTS_KEPT = 1
    (tmp_path / "snapshots/2020-mine").mkdir(parents=True)
    oldest, whole = take(), take()
    with (data / HOME / "huge").open("w") as file:
        file.truncate(2 * os.statvfs(data).f_bavail * os.statvfs(data).f_frsize)
    (data / "local/volumes/vol_A/set.csv").write_text("changed")

    for _ in range(2):
        with pytest.raises(CommandError, match=f"{HOME}: It needs"):
            take()

    kept, last = snapshots.listed(tmp_path / "snapshots")
    assert (kept.path, oldest.exists(), (tmp_path / "snapshots/2020-mine").exists()) == (whole, False, True)
    assert (last.path / HOME / "thesis.tex").read_text() == "first"
    assert (last.path / "local/volumes/vol_A/set.csv").read_text() == "changed"
    assert verdict(upkeep.last_snapshot()) is Verdict.WARNING


def test_rsync_sees_no_other_files_than_those_that_it_copies(data, take, monkeypatch):
    """Following links stands for the moment at which a folder is swapped for one."""
    if not tree_copy._bubblewrap():
        needs.missing("bubblewrap does not work here")
    (data / HOME / "link").symlink_to(data / "local/volumes")
    monkeypatch.setattr(tree_copy, "_RSYNC", (*tree_copy._RSYNC, "--copy-dirlinks"))

    assert (take() / HOME / "link").is_symlink()


def test_a_folder_that_cannot_serve_is_refused(world, data, tmp_path):
    for folder, complaint in ((data / "inside", "lost with it"), (tmp_path / "unmounted/gshare", "Cannot write to")):
        with pytest.raises(CommandError, match=complaint):
            call_command("snapshot", str(folder))
    with filelock.FileLock(tmp_path / "snapshots/.lock"), pytest.raises(CommandError, match="Another snapshot"):
        call_command("snapshot")


def test_doctor_notices_that_the_timer_has_stopped(world, take):
    assert verdict(upkeep.last_snapshot()) is Verdict.WARNING
    take()
    assert verdict(upkeep.last_snapshot()) is Verdict.OK
    world.clock.shift(timedelta(days=3))
    assert verdict(upkeep.last_snapshot()) is Verdict.WARNING


@pytest.mark.parametrize(
    ("days_left", "issuer", "expected"),
    [(60, "CA", "valid until"), (5, "CA", "It expires"), (-1, "CA", "It expired"), (60, None, "signed by itself")],
)
def test_doctor_notices_a_certificate_that_is_not_being_renewed(settings, tmp_path, days_left, issuer, expected):
    settings.TLS_CERTIFICATE = tmp_path / "fullchain.pem"
    settings.TLS_CERTIFICATE.write_text(self_signed("gpu.test", days_left=days_left, issuer=issuer).certificate)

    [check] = upkeep.certificate()

    assert expected in check.message
