"""A real `gshare up` whose data folder is on a disk that a job keeps full."""

import json
import os
import re
import shutil
from datetime import UTC, datetime
from decimal import Decimal

import pytest
import requests

from gsharectl import Client, Failure
from tests.support.server import ADMIN, PASSWORD, Server
from tests.support.small_disk import small_disk
from tests.support.visiting import visit
from tests.support.waiting import wait_for

pytestmark = pytest.mark.embedded

GPU = {"offering": "Simulated A100 40GB", "share": 0.25}
# It takes whatever room is freed, within a hundredth of a second.
FILLER = """
import os, time
file = os.open("filling", os.O_WRONLY | os.O_CREAT)
while True:
    try:
        os.stat("go")
        os.write(file, bytes(2**20))
    except OSError:
        time.sleep(0.01)
"""
FINISHER = "echo begun; while [ $(stat -f -c %a .) != 0 ]; do sleep 0.1; done; seq 20000; echo result"


@pytest.fixture
def server(tmp_path, migrated):
    with small_disk(tmp_path / "data", mib=64), Server(tmp_path) as server:
        shutil.copytree(migrated.data_dir, server.data_dir, dirs_exist_ok=True)
        yield server


@pytest.mark.soak
def test_on_a_full_disk_work_ends_truthfully_starts_wait_and_its_owner_can_make_room(server):
    api, admin = server.start(demo=True).api("user1@example.org"), server.api()

    def job_when(job, *states):
        def now():
            return api.get(f"/jobs/{job['id']}")

        wait_for(lambda: now()["state"] in states, interval=0.3, what=lambda: f"{states}: {now()}")
        return now()

    def told():
        return [each["title"] for each in admin.results("/notifications") if each["title"].startswith("gShare's")]

    filler = job_when(api.post("/jobs", {"command": ["python", "-c", FILLER], "gpu": GPU}), "running")
    finisher = job_when(api.post("/jobs", {"command": ["sh", "-c", FINISHER], "requeue": True}), "running")
    behind = api.post("/jobs", {"command": ["true"], "session": finisher["session"]})
    home, session = server.data_dir / "local/workspaces" / filler["session"], {"id": filler["session"]}
    wait_for((server.data_dir / "audit_head").exists)
    (home / "go").touch()
    wait_for(lambda: os.statvfs(home).f_bavail == 0, what="the disk to be full")

    ended = job_when(finisher, "succeeded", "interrupted", "queued")
    assert (ended["state"], ended["exit_code"], ended["attempt"]) == ("succeeded", 0, 1)
    log = api.get(f"/jobs/{finisher['id']}/logs")["text"]
    assert re.fullmatch(r"begun\n.*the disk was full, so [\d,]+ bytes .*\n20000\nresult\n", log, re.DOTALL)
    assert "disk, which is full" in api.wait_until({"id": behind["session"]}, "queued")["reason"]
    for path, order in (("/sessions", {"name": "new"}), ("/jobs", {"command": ["true"]})):
        refused = requests.post(api.url + path, json=order, headers=api.headers, timeout=60)
        assert (refused.status_code, refused.json()["error"]["code"]) == (507, "disk_full")
    doctor = json.loads(server.run("doctor", "--json").stdout)["checks"]
    assert ["is full" in check["message"] for check in doctor if check["verdict"] == "failed"] == [True]
    for number in range(150):  # Several times what the log holds, and more than the database had unused.
        api.post("/variables", {"name": f"V{number % 20}", "value": f"{number:03}" * 1000})
    assert "disk is full" in home_page(server)
    wait_for(lambda: told() == ["gShare's disk is full"], interval=0.5, what="the admin to be told")

    server.processes[-1].terminate()
    server.processes[-1].wait()
    assert (server.data_dir / "gshare.sqlite3-wal").stat().st_size > 4 * 2**20
    (home / "go").rename(home / "wait")  # On opening the database, SQLite lets go of 32 KiB for a moment.
    server.start(demo=True)
    (home / "wait").rename(home / "go")
    api.post(f"/sessions/{session['id']}/pause")
    cost = api.wait_until(session, "paused")["cost"]
    paused_by = datetime.now(UTC)
    assert (job_when(filler, "cancelled")["exit_code"], Decimal(cost) > 0) == (None, True)

    with (home / "filling").open("ab", buffering=0) as filling, pytest.raises(OSError, match="No space"):  # noqa: PT012
        while True:
            filling.write(bytes(4096))
    files = Client(server.url, api.headers["Authorization"].removeprefix("Bearer ")).files
    assert files.download(f"{session['id']}:filling", server.folder).size_bytes == (home / "filling").stat().st_size
    with pytest.raises(Failure, match="The disk is full"):
        files.upload(server.folder / "filling", f"{session['id']}:again")
    api.post(f"/sessions/{session['id']}/resume")
    api.wait_until(session, "running")
    visit(api, session).call("DELETE", "api/contents/filling").raise_for_status()
    assert job_when(behind, "succeeded", "failed")["exit_code"] == 0
    assert "disk is full" not in home_page(server)
    [paused] = [run for run in api.results(f"/sessions/{session['id']}/runs") if run["job"]]
    assert (paused["charged"], datetime.fromisoformat(paused["billed_until"]) < paused_by) == (cost, True)
    server.manage("check_ledger")
    assert "Traceback" not in server.output()


def home_page(server):
    browser = requests.Session()
    form = browser.get(f"{server.url}/", timeout=60)
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', form.text)[1]
    page = browser.post(form.url, {"csrfmiddlewaretoken": token, "login": ADMIN, "password": PASSWORD}, timeout=60)
    assert (page.status_code, page.url) == (200, f"{server.url}/")
    return page.text
