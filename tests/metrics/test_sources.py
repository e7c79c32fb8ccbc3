"""Setting a cluster's sources, and what admins are told of them."""

import json
from types import SimpleNamespace

import pytest
from django.core.management import CommandError, call_command
from django.urls import reverse

from apps.audit.models import AuditEntry
from apps.core import http, secret_store
from apps.core.models import IdempotencyKey, StoredSecret
from apps.fleet import prometheus_credentials, runtimes
from apps.fleet.models import Cluster
from apps.fleet.prometheus_credentials import Credentials
from apps.fleet.services import clusters
from apps.metrics import services
from apps.runtimes.kubernetes.addresses import ServiceUrl
from apps.runtimes.protocol import HOST_USAGE_CHECK, Check, Verdict
from tests.runtimes.kubernetes.credentials import SERVER
from tests.support.fake_cluster import FakeCluster, node
from tests.support.kubeconfig import KUBECONFIG
from tests.support.web_server import web_server
from tests.support.world import fresh

pytestmark = [pytest.mark.embedded, pytest.mark.quick]

DOWN, SERVICE = "https://127.0.0.1:1", "http://prometheus.monitoring.svc:9090"
SECRETS = {"token": "the-bearer-token", "headers": {"X-Scope-OrgID": "the-tenant-key"}}


@pytest.fixture
def api(world):
    return world.api(world.admin)


@pytest.fixture
def path(world):
    return f"/api/v1/clusters/{world.cluster.pk}"


def stored(world):
    return prometheus_credentials.load(fresh(world.cluster))


def findings(api, path):
    probed = api.post(f"{path}/probe").json()
    return probed["metric_source"], [(check["verdict"], check["message"]) for check in probed["metric_checks"]]


@pytest.mark.parametrize(("has_monitor", "source"), [(True, "hami"), (False, "none")])
def test_registration_discovers_the_monitor(world, tmp_path, capsys, has_monitor, source):
    world.fakes["new"] = FakeCluster("uid-new", [node("gpu1", cards=1)])
    world.fakes["new"].has_monitor = has_monitor
    (tmp_path / "config").write_text(KUBECONFIG)

    call_command("register_cluster", "new", tmp_path / "config")

    assert Cluster.objects.get(name="new").metric_source == source
    assert ("idle reclamation of GPU sessions is off" in capsys.readouterr().err) is not has_monitor


def test_the_admin_says_that_reclamation_is_off_until_a_monitor_turns_up(world):
    def page():
        services.check_sources_if_due(fresh(world.cluster))
        url = reverse("admin:fleet_cluster_change", args=[world.cluster.pk])
        return world.signed_in(world.admin).get(url).content.decode()

    assert "idle reclamation of GPU sessions is off" in page()
    world.lab.has_monitor = True
    assert "idle reclamation of GPU sessions is off" in page()
    world.clock.shift(services.CHECK_EVERY)
    assert "monitor measures 2 of 2 cards." in page()


def test_the_probe_says_what_prometheus_lacks(world, feed, alice, api, path):
    world.start(alice)
    world.lab.usage_checks = (Check(HOST_USAGE_CHECK, Verdict.WARNING, "No kubelet answers."),)
    source, [(verdict, message), cpu] = findings(api, path)
    assert (source, verdict, cpu) == ("prometheus", "warning", ("warning", "No kubelet answers."))
    assert "measures 0 of 2 cards" in message

    feed.jobs = {"dcgm"}
    feed.catch_up()
    assert "cannot tell sessions apart" in findings(api, path)[1][0][1]

    feed.jobs = {"hami", "cadvisor"}
    world.outage(seconds=15)
    feed.catch_up()
    assert findings(api, path)[1] == [
        ("ok", "Prometheus measures 2 of 2 cards."),
        ("ok", "Prometheus has cAdvisor's series."),
    ]

    assert api.patch(path, {"prometheus_url": DOWN}).json()["metric_checks"] == []
    assert "does not accept connections" in findings(api, path)[1][0][1]
    assert api.get(path).json()["state"] == "connected"


def test_a_service_is_reached_through_the_api_server(world, feed, api, path, monkeypatch):
    def relay(target, headers, **_):
        assert headers == SECRETS["headers"]
        return http.request(target.replace(ServiceUrl.parse(SERVICE).proxy_path, feed.url))

    monkeypatch.setattr(runtimes, "client_for", lambda cluster, **_: SimpleNamespace(relay=relay))
    feed.catch_up()
    api.patch(path, {"prometheus_url": SERVICE, "prometheus_credentials": {"headers": SECRETS["headers"]}})
    assert findings(api, path) == ("prometheus", [("ok", "Prometheus measures 2 of 2 cards.")])


def test_credentials_reach_prometheus_and_are_nowhere_else_in_plain_text(world, api, caplog):
    world.fakes["new"] = FakeCluster("uid-new", [])
    echo = json.dumps({"status": "error", "error": f"Unknown: {SECRETS}"})
    with web_server(lambda _: (403, echo, {})) as server:
        body = {"name": "new", "kubeconfig": KUBECONFIG, "prometheus_url": server.url}
        created = api.post("/api/v1/clusters", body | {"prometheus_credentials": SECRETS}, HTTP_IDEMPOTENCY_KEY="k")
        probed = api.post(f"/api/v1/clusters/{created.json()['id']}/probe").json()

    assert [headers["Authorization"] for _, headers in server.requests] == ["Bearer the-bearer-token"] * 2
    assert probed["has_prometheus_credentials"]
    page = world.signed_in(world.admin).get(reverse("admin:fleet_cluster_change", args=[probed["id"]])).content
    rows = [row for model in (Cluster, AuditEntry, IdempotencyKey, StoredSecret) for row in model.objects.values()]
    everything = str([created.json(), probed, page, rows, caplog.text])
    assert "the-bearer-token" not in everything
    assert "the-tenant-key" not in everything


def test_credentials_do_not_follow_the_url_to_another_server(world, api, path, django_capture_on_commit_callbacks):
    api.patch(path, {"prometheus_url": DOWN, "prometheus_credentials": SECRETS})
    reference = fresh(world.cluster).prometheus_credentials_reference

    for url in ("https://127.0.0.1:2", "http://127.0.0.1:1", "https://localhost:1"):
        assert "given for another server" in api.patch(path, {"prometheus_url": url}).json()["error"]["message"]
    assert api.patch(path, {"prometheus_url": f"{DOWN}/thanos"}).status_code == 200
    assert stored(world) == Credentials(**SECRETS)

    with django_capture_on_commit_callbacks(execute=True):
        api.patch(path, {"prometheus_url": "https://127.0.0.1:2", "prometheus_credentials": {"token": "next"}})
    assert stored(world) == Credentials("next")
    assert not StoredSecret.objects.filter(pk=reference).exists()
    assert not api.patch(path, {"prometheus_url": ""}).json()["has_prometheus_credentials"]


def test_every_secret_of_a_cluster_can_be_erased(world, api, path, django_capture_on_commit_callbacks):
    api.patch(path, {"prometheus_url": DOWN, "prometheus_credentials": SECRETS})
    cluster = fresh(world.cluster)
    with django_capture_on_commit_callbacks(execute=True):
        clusters.forget_secrets(cluster)

    assert not fresh(cluster).has_prometheus_credentials
    with pytest.raises(secret_store.SecretUnreadable):
        prometheus_credentials.load(cluster)


def test_a_secret_that_cannot_be_read_is_a_warning(world, api, path):
    Cluster.objects.update(prometheus_url=DOWN, prometheus_credentials_reference="sec_lost")
    assert "A stored secret cannot be read" in findings(api, path)[1][0][1]


def test_malformed_settings_are_refused(world, api, path):
    def with_credentials(url=DOWN, **credentials):
        return {"prometheus_url": url, "prometheus_credentials": credentials}

    for change in [
        {"prometheus_url": "http://me:hunter2@127.0.0.1"},
        {"prometheus_matcher": "cluster=lab"},
        {"prometheus_matcher": 'a="b"} or {c="d"'},
        {"prometheus_matcher": 'a="b\\"'},
        {"hami_monitor_url": "ftp://{node}"},
        {"hami_monitor_url": "http://{pod}:9394"},
        with_credentials("", token="hunter2"),
        with_credentials(SERVICE, token="hunter2"),
        with_credentials(token="hunter2", username="me"),
        with_credentials(token="hunter2\r\nX-More: 1"),
        with_credentials(token="hunter2" * 3000),
        with_credentials(password="hunter2"),
        with_credentials(username="a:b"),
        with_credentials(ca="hunter2"),
        with_credentials(ca="é"),
        with_credentials("http://127.0.0.1:1", ca=SERVER.certificate),
        with_credentials(headers={"Impersonate-User": "hunter2"}),
        with_credentials(headers={"host": "hunter2"}),
        with_credentials(headers={"bad name": "hunter2"}),
        with_credentials(headers={f"X-{number}": "hunter2" for number in range(21)}),
        with_credentials(tokn="hunter2"),
    ]:
        answer = api.patch(path, change)
        assert (answer.status_code, b"hunter2" in answer.content) == (400, False), change
    assert (fresh(world.cluster).prometheus_url, bool(stored(world))) == ("", False)


def test_the_admin_page_stores_keeps_and_forgets_credentials(world):
    def save(**answers):
        form = {
            "name": "lab",
            "role": "primary",
            "namespace_prefix": "gshare-",
            "session_scheme": "https",
            "scratch_gib": 30,
        }
        form |= {"prometheus_url": DOWN, "nodes-TOTAL_FORMS": 0, "nodes-INITIAL_FORMS": 0}
        url = reverse("admin:fleet_cluster_change", args=[world.cluster.pk])
        return world.signed_in(world.admin).post(url, form | answers).content.decode()

    save(prometheus_username="me", prometheus_password=" pw ", prometheus_headers="X-A: b: c\r\n\r\nX-D:e")
    save(role="standby")
    assert stored(world) == Credentials(username="me", password=" pw ", headers={"X-A": "b: c", "X-D": "e"})
    assert "given for another server" in save(prometheus_url="https://127.0.0.1:2")
    save(forget_credentials="on")
    assert not stored(world)


def test_the_command_takes_credentials_from_a_file(world, tmp_path):
    def edit(content, *flags):
        (tmp_path / "secrets.json").write_text(content)
        call_command("cluster", "edit", "lab", "--prometheus-credentials", tmp_path / "secrets.json", *flags)

    edit(json.dumps(SECRETS), "--prometheus-url", SERVICE, "--prometheus-direct", "--prometheus-matcher", 'a="b"')
    assert stored(world) == Credentials(**SECRETS)
    for bad in ("token", "[]", '{"token": 1}', '{"headers": []}', '{"key": "a"}'):
        with pytest.raises(CommandError, match=r"is not JSON|Give"):
            edit(bad)
    edit("{}")
    assert not stored(world)


def test_the_local_runtime_takes_a_prometheus_for_teams_and_is_still_measured_by_nvml(world, alice, api, path, feed):
    feed.push(f'util{{namespace="{world.group.namespace}"}} 7')
    Cluster.objects.update(kind=Cluster.Kind.LOCAL, prometheus_url="")
    world.lab.has_monitor = True

    assert api.patch(path, {"prometheus_url": feed.url}).status_code == 200
    assert (
        "has only a name and role, allow_shared_origin, prometheus_url"
        in api.patch(path, {"storage_class": "fast"}).text
    )

    services.check_sources_if_due(fresh(world.cluster))
    assert fresh(world.cluster).metric_source == "nvml"
    [series] = world.api(alice).get("/prometheus/api/v1/query", {"query": "util"}).json()["data"]["result"]
    assert series["value"][1] == "7"
