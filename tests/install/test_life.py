"""One installation, from `helm install` to a reinstall. `tests/install/images/build` makes its images."""

import re
from contextlib import contextmanager, suppress
from threading import Event, Thread

import psycopg
import pytest
import requests

from tests.install.images.slow_migration import LOCK
from tests.install.release import NAME, NAMESPACE, URL, Release
from tests.support import needs
from tests.support.cluster import cluster_under_test
from tests.support.jupyter import execute
from tests.support.lab import STATE, LabCluster
from tests.support.server import ADMIN
from tests.support.visiting import Browser, link_to, visit
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.soak, pytest.mark.cluster]

IMAGE = "kubelab.test/chart-gshare"
WAIT = ("--wait", "--wait-for-jobs", "--timeout=10m")
REPLICAS = {"web": 2, "worker": 1, "beat": 1, "tenant-metrics": 1}
NOTE = {"type": "file", "format": "text", "content": "A week's work"}


@pytest.fixture
def release(tmp_path):
    lab = LabCluster(1)
    if not (STATE / "images/kubelab.test_chart-gshare_2.tar").exists():
        needs.missing("needs its images: run `make soak-install`")
    values = {
        "image": {"repository": IMAGE, "tag": "1"},
        "publicUrl": URL,
        "ingress": {"className": "traefik"},
        "localCluster": {"sessionDomain": "*.sessions.lab1.test"},
        "sessions": {"image": cluster_under_test().image},
        "postgresql": {"image": "kubelab.test/chart-postgres:1"},
        "redis": {"image": "kubelab.test/chart-redis:1"},
        "worker": {"replicas": 1, "concurrency": 2},
        "tenantMetrics": {"replicas": 1},
        "agent": {"enabled": True},
        "devicePlugin": {"enabled": True},
    }
    release = Release(lab, values, tmp_path)
    release.namespaces = [NAMESPACE]
    yield release
    print(release.story())
    release.helm("uninstall", NAME, "--ignore-not-found")
    lab.kubectl("delete", "namespace", "--ignore-not-found", "--wait=false", *release.namespaces)


@contextmanager
def second_cluster():
    """Made anew, so that it has this run's images and nothing of an earlier run."""
    second = LabCluster(2)
    try:
        second._kubelab("up", "1")
        yield second
    finally:
        second._kubelab("down")


def test_an_installation_keeps_people_s_work_through_its_whole_life(release):
    api = install(release)
    secrets = release.secret("secrets")
    session, browser = start_work(release, api)
    [pod] = release.lab.pods_of(session)

    with browser.kernel_socket() as kernel:
        execute(kernel, "answer = 42")
    upgrade(release, browser)
    with browser.kernel_socket(browser.kernel) as kernel:  # As JupyterLab connects again, to another replica.
        assert execute(kernel, "print(answer)") == "42\n"
    assert release.secret("secrets") == secrets
    assert [row["state"] for row in api.results("/sessions")] == ["running"]

    with second_cluster() as second:
        attach(release, api, second)
        api = restore(release, api, session)
        assert_well(release, api)
        api = reinstall(release, api)
        assert release.secret("secrets") == secrets
        assert_well(release, api)

    [same_pod] = release.lab.pods_of(session)
    assert same_pod["metadata"]["uid"] == pod["metadata"]["uid"]
    assert same_pod["status"]["containerStatuses"][0]["restartCount"] == 0
    api.post(f"/sessions/{session['id']}/pause")
    api.wait_until(session, "paused")
    api.post(f"/sessions/{session['id']}/resume")
    api.wait_until(session, "running")
    assert visit(api, session).call("GET", "api/contents/note.txt").json()["content"] == NOTE["content"]


def install(release):
    release.install(*WAIT)
    api = reachable_api(release)
    [cluster] = api.results("/clusters")
    assert (cluster["name"], cluster["state"], cluster["nodes"], cluster["gpus"]) == ("local", "connected", 2, 4)
    assert release.secret("operator")["GSHARE_CLUSTER_ID"] == cluster["id"]
    assert cluster["has_own_gateway"]
    await_operators(api)
    assert requests.get(f"{URL}/prometheus/api/v1/labels", timeout=60).status_code == 401
    assert release.secret("secrets")["admin-password"] not in release.story()
    return api


def start_work(release, api):
    [offering, _] = api.results("/offerings")
    session = api.post("/sessions", {"name": "thesis", "gpu": {"offering": offering["id"], "share": 0.25}})
    release.namespaces.append(api.get(f"/groups/{session['group']}")["namespace"])
    api.wait_until(session, "running")
    browser = visit(api, session)
    assert browser.call("PUT", "api/contents/note.txt", json=NOTE).ok
    link = link_to(api, session)
    assert [Browser().open(link).status_code for _ in range(2)] == [200, 403]

    console, sign_in = requests.Session(), f"{URL}/accounts/login/"
    csrf = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', console.get(sign_in, timeout=60).text)[1]
    password = release.secret("secrets")["admin-password"]
    console.post(sign_in, {"login": ADMIN, "password": password, "csrfmiddlewaretoken": csrf}, timeout=60)

    def agent_reports():
        return " CPU</strong>" in console.get(f"{URL}/sessions/{session['id']}/live/", timeout=60).text

    wait_for(agent_reports, interval=1)
    return session, browser


def upgrade(release, browser):
    """To a release with a migration, which is held up for as long as the test likes."""
    tokens = [release.secret(name) for name in ("gateway", "operator", "agent", "credential")]
    answers, done = [], Event()

    def keep_working():
        while not done.wait(0.5):
            try:
                answers.append(browser.call("GET", "api/status").status_code)
            except requests.RequestException as error:
                answers.append(repr(error))

    def new_pods():
        pods = [pod for component in REPLICAS for pod in release.pods(component)]
        return [pod for pod in pods if pod["spec"]["containers"][0]["image"] == f"{IMAGE}:2"]

    def all_wait():
        names = [pod["metadata"]["name"] for pod in new_pods()]
        logs = (release.lab.kubectl("logs", "-n", NAMESPACE, n, "-c", "await-migrations", check=False) for n in names)
        return len(names) == len(REPLICAS) and all("Waiting for 1 migration." in log for log in logs)

    def only_new_pods_are_left():
        return sum(len(release.pods(component)) for component in REPLICAS) == len(new_pods()) == sum(REPLICAS.values())

    worker = Thread(target=keep_working)
    worker.start()
    try:
        password = release.secret("secrets")["postgresql-password"]
        host = f"{NAME}-postgresql.{NAMESPACE}.svc"
        with psycopg.connect(host=host, user="gshare", password=password, autocommit=True) as database:
            database.execute("SELECT pg_advisory_lock(%s)", [LOCK])
            release.upgrade("--set-string=image.tag=2")
            blocked = f"SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND objid = {LOCK} AND NOT granted"
            wait_for(lambda: database.execute(blocked).fetchone(), timeout=300, interval=1, what="the migration")
            wait_for(all_wait, timeout=300, interval=2)
            assert {pod["status"]["phase"] for pod in new_pods()} == {"Pending"}
            assert requests.get(f"{URL}/readyz", timeout=60).ok
        wait_for(only_new_pods_are_left, timeout=600, interval=3)
        release.lab.kubectl("rollout", "status", "-n", NAMESPACE, f"deployment/{NAME}-gateway")
        release.lab.kubectl("wait", "-n", NAMESPACE, "jobs", "--all", "--for=condition=Complete", "--timeout=5m")
    finally:
        done.set()
        worker.join()
    print(f"{len(answers)} requests went through the gateway during the upgrade.")
    assert set(answers) == {200}
    assert [release.secret(name) for name in ("gateway", "operator", "agent", "credential")] == tokens


def attach(release, api, second):
    """From the web pod, so from the installed wheel and with neither helm nor kubectl."""

    def run(*flags):
        settings = ["--session-domain=*.lab2.test", "--session-scheme=http", "--ingress-class=traefik"]
        return release.gshare("attach_cluster", "second", "-", *settings, *flags, stdin=second.kubeconfig.read_bytes())

    def state():
        kinds = "namespaces,serviceaccounts,secrets,clusterroles,clusterrolebindings,roles,rolebindings,deployments"
        found = [item["metadata"] for item in second.get(kinds, "-A")["items"]]
        versions = {item["uid"]: item.get("generation", item["resourceVersion"]) for item in found}
        audited = [entry["id"] for entry in api.results("/audit-log") if entry["action"].startswith("cluster.")]
        return versions, [cluster["id"] for cluster in api.results("/clusters")], audited

    before = state()
    assert "Would register second" in run("--dry-run")
    assert state() == before

    assert "The operator reports" in run()
    attached = state()
    [cluster] = [cluster for cluster in api.results("/clusters") if cluster["name"] == "second"]
    assert run().splitlines() == [
        "The operator reports",
        "The gateway reports",
        f"second is attached, as {cluster['id']}.",
    ]
    assert state() == attached

    visitor = api.post("/sessions", {"name": "elsewhere", "cluster": cluster["id"]})
    api.wait_until(visitor, "running")
    anywhere = "http://ses-0.lab2.test/"
    wait_for(lambda: Browser().get(anywhere).status_code == 401, interval=1, what="the second cluster's gateway")
    browser = visit(api, visitor)
    assert (browser.base.endswith(".lab2.test/"), browser.call("GET", "api/status").ok) == (True, True)
    api.post(f"/sessions/{visitor['id']}/pause")
    api.wait_until(visitor, "paused")


def restore(release, api, session):
    backup = release.run("web", "gshare", "backup", "-").stdout
    newer = api.post("/sessions", {"name": "newer than the backup", "cluster": session["cluster"]})
    api.wait_until(newer, "running")
    [newer_pod] = release.lab.pods_of(newer)

    release.upgrade("--set=maintenance=true")
    wait_for(lambda: not any(map(release.pods, REPLICAS)), timeout=300, interval=2, what="gShare to stop")
    release.run("postgresql", "dropdb", "--force", "gshare")
    release.run("postgresql", "createdb", "--owner=gshare", "gshare")
    release.run("maintenance", "gshare", "restore", "-", stdin=backup)
    release.upgrade("--set=maintenance=false", *WAIT)

    old_api, api = api, reachable_api(release)
    assert requests.get(f"{api.url}/sessions", headers=old_api.headers, timeout=60).status_code == 401
    await_operators(api)  # Time enough for a sweep, if any were running.
    differences = release.gshare("confirm_restore")
    assert newer_pod["metadata"]["name"] in differences
    assert "deletionTimestamp" not in release.lab.pods_of(newer)[0]["metadata"]
    release.gshare("confirm_restore", "--code", re.search(r"--code[ =](\w+)", differences)[1])
    wait_for(lambda: not release.lab.pods_of(newer), timeout=180, interval=2, what="the unknown pod to be stopped")
    assert release.lab.get("pvc", "-A", "-l", f"gshare.io/session={newer['id']}")["items"]
    assert api.get(f"/sessions/{session['id']}")["state"] == "running"
    return api


def reinstall(release, api):
    def claims():
        found = [claim for space in release.namespaces for claim in release.lab.get("pvc", "-n", space)["items"]]
        return {c["metadata"]["uid"] for c in found if "deletionTimestamp" not in c["metadata"]}

    clusters, kept = [cluster["id"] for cluster in api.results("/clusters")], claims()
    release.helm("uninstall", NAME, "--wait")
    wait_for(lambda: not release.lab.get("pods", "-n", NAMESPACE)["items"], timeout=300, interval=2, what="no pods")
    assert (len(kept), claims()) == (3, kept)  # The database and two workspaces.

    secret = release.lab.get("secret", "-n", NAMESPACE, f"{NAME}-secrets")
    release.lab.kubectl("delete", "secret", "-n", NAMESPACE, f"{NAME}-secrets")
    assert "new secrets would not open" in release.install(check=False).stderr
    secret["metadata"] = {key: secret["metadata"][key] for key in ("name", "namespace", "labels", "annotations")}
    release.lab.kubectl("create", "-f", "-", manifest=secret)

    release.install("--set-string=image.tag=2", *WAIT)
    reachable_api(release)
    assert [cluster["id"] for cluster in api.results("/clusters")] == clusters  # With the token from before.
    return api


def assert_well(release, api):
    await_operators(api)

    def all_connected():
        return {cluster["state"] for cluster in api.results("/clusters")} == {"connected"}

    wait_for(all_connected, interval=1)
    print(release.gshare("doctor"))
    release.gshare("check_ledger")


def reachable_api(release):
    def console_answers():
        with suppress(requests.ConnectionError):
            return requests.get(f"{URL}/readyz", timeout=60).ok

    wait_for(console_answers, interval=1)
    return release.api()


def await_operators(api):
    def last_seen():
        return [cluster["operator_seen_at"] for cluster in api.results("/clusters")]

    def each_has_reported_since():
        return all(now != then for now, then in zip(last_seen(), before, strict=True))

    before = last_seen()
    wait_for(each_has_reported_since, timeout=180, interval=2)
