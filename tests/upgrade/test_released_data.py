"""What people stored with a release opens whole with the present code, on SQLite and on PostgreSQL."""

import re
import shutil

import pytest
import requests

from tests.support.mail_server import MailServer
from tests.support.server import ADMIN, PASSWORD, Server
from tests.support.waiting import wait_for
from tests.upgrade import stored
from tests.upgrade.campus import FIRST_PASSWORD, GPU, MEMBER, Campus, ended, log_of, run, signs_in, submit
from tests.upgrade.releases import RELEASES, export, running_code_of

pytestmark = pytest.mark.unmigrated

# A migration that rewrites or moves released values names them here, as `table.column`, with its reason. The checks
# of what people see, below, still hold for them.
REWRITTEN_BY_MIGRATIONS = {
    # These three chose among the ingress controllers' gates, which the gateway has replaced.
    "fleet_cluster.gate",
    "fleet_cluster.gate_url",
    "gpu_sessions_run.gate",
    "gpu_sessions_run.url",  # Of a run's own address, a live run keeps the path, in `base_path`.
}
CHANGED_BY_A_RESTORE = {
    "accounts_apitoken.revoked_at",
    "tenant_metrics_metricstoken.revoked_at",
    "accounts_user.last_login",
    "accounts_user.password",  # Only of those who have none.
    "onboarding_invitation.digest",
    "onboarding_invitation.expires_at",
    "onboarding_invitation.email_due_at",
    "storage_volume.rent_until",  # Rent since the backup is waived.
}
SEEN_BY_THE_MEMBER = ["/variables", "/ssh-keys", "/volumes", "/volume-shares", "/credit-requests", "/memberships"]


@pytest.mark.parametrize("commit", RELEASES, ids=lambda commit: commit[:7])
def test_a_released_data_folder_and_backup_open_whole(commit, server, tmp_path_factory):
    """One test, since making the data takes longer than either half."""
    backup, release = server.folder / "gshare.backup", export(commit, server.folder / "release")
    with MailServer() as mail, running_code_of(release, server):
        server.env["GSHARE_EMAIL_URL"] = f"smtp://127.0.0.1:{mail.port}"
        campus = Campus(server.start(demo=True), mail)
        unfinished = submit(campus.member, "echo begun; until test -e go; do sleep 0.2; done; echo over", gpu=GPU)
        wait_for(lambda: "begun" in log_of(campus.member, unfinished), interval=0.3, what="the last job")
        wait_for(lambda: stored.rows(server)["audit_seal"], interval=0.5, what="a seal")
        seen = {path: campus.member.results(path) for path in SEEN_BY_THE_MEMBER}
        server.kill()
        server.manage("backup", backup)
    del server.env["GSHARE_EMAIL_URL"]
    rows = stored.rows(server)
    del rows["django_migrations"]
    released_files = shutil.copytree(server.data_dir / "local", server.folder / "local", symlinks=True)

    server.manage("migrate")
    groups = stored.rows(server)["accounts_group"]
    assert [groups[each["id"]]["qualifier"] for each in (campus.group, campus.namesake)] == ["", "Campus"]
    assert stored.losses(rows, stored.rows(server)) <= REWRITTEN_BY_MIGRATIONS
    member = campus.member_at(server.start(demo=True))
    assert_files_are_kept(released_files, server)
    (server.data_dir / "local/workspaces" / unfinished["session"] / "go").touch()
    assert (ended(member, unfinished)["exit_code"], log_of(member, unfinished)) == (0, "begun\nover\n")
    assert requests.get(server.url + campus.invitation_path, timeout=60).status_code == 200
    assert [reads_metrics(server, token) for token in (campus.metrics_token, campus.leavers_token)] == [True, False]
    assert_usable(server, member, campus, seen)
    server.kill()
    server.data_dir.rename(server.folder / "gone")  # So that no stale path can lead there.

    with Server(tmp_path_factory.mktemp("restored")) as restored:
        assert "The ledger is sound and the audit log is intact" in restored.manage("restore", backup)
        assert stored.losses(rows, stored.rows(restored)) <= REWRITTEN_BY_MIGRATIONS | CHANGED_BY_A_RESTORE
        shutil.copytree(released_files, restored.data_dir / "local", symlinks=True, dirs_exist_ok=True)
        restored.manage("confirm_restore", "--code", re.search(r"--code (\w+)", restored.manage("confirm_restore"))[1])
        member = restored.start(demo=True).api(MEMBER)
        assert_files_are_kept(released_files, restored)
        assert not reads_metrics(restored, campus.metrics_token)
        assert_usable(restored, member, campus, seen)


def assert_files_are_kept(released_files, server):
    for kind in ("workspaces", "volumes"):
        theirs = {path: digest for path, digest in stored.files(released_files / kind).items() if "/." not in path}
        assert theirs
        assert theirs.items() <= stored.files(server.data_dir / "local" / kind).items()


def assert_usable(server, member, campus, seen):
    assert signs_in(server, ADMIN, PASSWORD)
    assert signs_in(server, MEMBER, FIRST_PASSWORD)
    for path, rows in seen.items():
        assert {row["id"] for row in rows} == {row["id"] for row in member.results(path)} != set(), path
    for job, log in [(campus.job, "written\n"), (campus.failed_job, "diverged\n")]:
        now = member.get(f"/jobs/{job['id']}")
        assert [now[name] for name in ("state", "exit_code", "cost")] == [job["state"], job["exit_code"], job["cost"]]
        assert log_of(member, job) == log

    read = "cat thesis/one.txt volumes/course-data/set.csv; echo $HF_TOKEN"
    job = run(member, read, session=campus.session["id"])
    printed = [line for line in log_of(member, job).splitlines() if not line.startswith("gShare: ")]
    assert printed == ["draft", "rows", "hf_0123456789"]
    assert "The ledger is sound" in server.manage("check_ledger")
    assert "intact" in server.manage("verify_audit_log")
    assert "Traceback" not in server.output()


def reads_metrics(server, token):
    headers = {"Authorization": f"Bearer {token['token']}"}
    answer = requests.get(f"{server.url}/prometheus/api/v1/status/buildinfo", headers=headers, timeout=60)
    assert answer.status_code == 401 or "has a Prometheus" in answer.text  # There is none to ask.
    return answer.status_code != 401


def test_a_lost_row_column_or_value_is_noticed():
    before = {"a": {1: {"x": None, "y": 2, "z": 3}}, "b": {1: {}}, "c": {1: {}}}
    after = {"a": {1: {"y": 0, "z": 3, "new": 4}, 2: {}}, "b": {}}

    assert stored.losses(before, after) == {"a.x", "a.y", "b", "c"}
