"""Going back to a backup while a job runs on the local runtime, in both of the manual's ways."""

import re

import pytest

from tests.runtimes.local.support import wheel_with_a_script
from tests.support.server import Server
from tests.support.waiting import wait_for
from tests.upgrade.campus import ended, log_of, run, submit
from tests.upgrade.releases import RELEASES, export, running_code_of

pytestmark = [pytest.mark.soak, pytest.mark.embedded, pytest.mark.unmigrated]

WAITS = "echo begun; until test -e go; do sleep 0.2; done; echo over"


def confirm(server):
    listed = server.manage("confirm_restore")
    server.manage("confirm_restore", "--code", re.search(r"--code (\w+)", listed)[1])
    return listed


def test_a_job_goes_on_in_the_same_folder_is_listed_in_a_new_one_and_released_scripts_work(server, tmp_path_factory):
    backup, wheel = server.folder / "gshare.backup", wheel_with_a_script(server.folder / "wheels")
    with running_code_of(export(RELEASES[0], server.folder / "release"), server):
        api = server.start().api()
        installed = run(api, f"pip install -q --no-index --no-deps {wheel} && greet")
        assert log_of(api, installed).endswith("hello\n")
        spared, cut_short = (submit(api, WAITS, requeue=True) for _ in range(2))
        wait_for(lambda: log_of(api, spared) and log_of(api, cut_short), interval=0.3, what="both jobs")
        server.manage("backup", backup)

    for path in server.data_dir.glob("gshare.sqlite3*"):
        path.rename(server.folder / path.name)
    server.manage("restore", backup)
    assert "It agrees with every cluster" in confirm(server)
    (server.data_dir / "local/workspaces" / spared["session"] / "go").touch()
    api = server.start().api()
    assert (ended(api, spared)["exit_code"], log_of(api, spared)) == (0, "begun\nover\n")
    server.manage("backup", backup)
    server.kill()

    with Server(tmp_path_factory.mktemp("restored")) as restored:
        restored.data_dir.mkdir()
        (server.data_dir / "local").rename(restored.data_dir / "local")
        restored.manage("restore", backup)
        assert cut_short["id"] in confirm(restored)
        api = restored.start().api()
        assert [ended(api, cut_short)[name] for name in ("state", "attempt")] == ["cancelled", 1]
        assert log_of(api, run(api, "greet", session=installed["session"])).endswith("\nhello\n")
