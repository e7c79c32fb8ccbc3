"""Which processes may share a data folder. `up` and a restore hold its lock as the release did."""

import pytest
from django.core.management import CommandError, call_command
from filelock import FileLock, Timeout

from gshare_site import folder_lock, serving
from gshare_site.management.commands import beat, worker

pytestmark = pytest.mark.embedded

REDIS = "redis://127.0.0.1:1"  # Never asked.


@pytest.fixture(autouse=True)
def folder(settings, tmp_path, monkeypatch):
    settings.DATA_DIR = tmp_path
    for module, name in [(serving, "listen"), (worker, "run"), (beat, "run")]:
        monkeypatch.setattr(module, name, lambda *_, **__: pytest.fail("It started."))
    return tmp_path


@pytest.mark.parametrize(("command", "redis"), [("web", ""), ("web", REDIS), ("worker", REDIS), ("beat", REDIS)])
def test_nothing_starts_beside_up_or_a_restore(settings, folder, command, redis):
    settings.REDIS_URL = redis
    with FileLock(folder / "up.lock"), pytest.raises(CommandError, match="already running on the data in"):
        call_command(command)


@pytest.mark.parametrize("redis", ["", REDIS])
def test_neither_up_nor_a_restore_starts_beside_a_part(settings, folder, redis):
    settings.REDIS_URL = redis
    with folder_lock.for_one_part():
        with pytest.raises(Timeout):
            FileLock(folder / "up.lock").acquire(timeout=0)
        with pytest.raises(CommandError, match="already running"):
            call_command("up")


def test_parts_run_side_by_side_only_if_redis_joins_them(settings):
    with folder_lock.for_one_part(), pytest.raises(CommandError, match="already running"):
        call_command("web")
    settings.REDIS_URL = REDIS
    with folder_lock.for_one_part(), folder_lock.for_one_part():
        pass
