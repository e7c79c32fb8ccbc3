"""Editing, checking and deregistering clusters."""

import pytest
from django.core.management import CommandError, call_command

from apps.audit.models import AuditEntry
from apps.clusters.services import cluster_reports
from apps.core import secret_store
from apps.core.models import StoredSecret
from apps.fleet import runtimes
from apps.fleet.models import Cluster, Device
from apps.runtimes.origins import SessionDomain
from apps.runtimes.protocol import Check, Verdict
from tests.support.fake_cluster import FakeCluster, node
from tests.support.kubeconfig import KUBECONFIG, TOKEN
from tests.support.world import fresh, state

pytestmark = pytest.mark.quick

ROTATED = KUBECONFIG.replace(TOKEN, "the-next-token")


@pytest.fixture
def api(world):
    Cluster.objects.update(kubeconfig_reference=secret_store.put(KUBECONFIG), api_server="https://127.0.0.1:6443")
    return world.api(world.admin)


@pytest.fixture
def path(world):
    return f"/api/v1/clusters/{world.cluster.pk}"


def stored_kubeconfig(world):
    return secret_store.get(fresh(world.cluster).kubeconfig_reference)


def test_a_credential_is_rotated_in_place_and_the_old_one_erased(world, api, path, django_capture_on_commit_callbacks):
    old = fresh(world.cluster).kubeconfig_reference
    world.lab.checks = (Check("HAMi", Verdict.FAILED, "An unrelated fault."),)
    with django_capture_on_commit_callbacks(execute=True):
        assert api.patch(path, {"kubeconfig": ROTATED}).json()["id"] == world.cluster.pk
    assert "the-next-token" in stored_kubeconfig(world)
    assert not StoredSecret.objects.filter(pk=old).exists()


def test_a_new_api_server_keeps_the_credential(world, api, path):
    assert api.patch(path, {"api_server": "https://localhost:7443"}).json()["api_server"] == "https://localhost:7443"
    assert all(part in stored_kubeconfig(world) for part in (TOKEN, "https://localhost:7443"))


@pytest.mark.parametrize("change", [{"kubeconfig": ROTATED}, {"api_server": "https://localhost:7443"}])
@pytest.mark.parametrize(
    ("fault", "code"), [("another cluster", "different_cluster"), ("too few rights", "probe_failed")]
)
def test_access_that_leads_elsewhere_or_cannot_work_changes_nothing(world, api, path, monkeypatch, change, fault, code):
    found = FakeCluster("uid-other" if fault == "another cluster" else world.lab.uid, [])
    found.checks = (Check("Permissions", Verdict.FAILED, "It may not create pods."),)
    monkeypatch.setattr(runtimes, "runtime_for", lambda *_, **__: found)
    assert api.patch(path, {"name": "renamed", **change}).json()["error"]["code"] == code
    assert (fresh(world.cluster).name, stored_kubeconfig(world)) == ("lab", KUBECONFIG)


@pytest.mark.parametrize(
    "change",
    [
        {"node_selector": "a=b c"},
        {"node_selector": "a=b&watch=1"},
        {"namespace_prefix": "kube-"},
        {"namespace_prefix": "Upper"},
        {"ingress_annotations": {"bad name": "x"}},
        {"ingress_annotations": {"a": {"nested": 1}}},
        {"ingress_annotations": ["a"]},
        {"tls_secret": "no-namespace"},
        {"tls_secret": "a/b", "tls_issuer": "c"},
        {"hami_monitor_url": "http://gshare/$request_uri;"},
        {"hami_monitor_url": "http://[[:"},
        {"session_domain": "*.example.org:99999"},
        {"kubeconfig_context": "alone"},
        {"role": "spare"},
    ],
)
def test_a_malformed_setting_is_refused(api, path, change):
    assert api.patch(path, change).status_code == 400


def test_the_probe_can_be_run_again(world, api, path):
    world.lab.checks = (Check("HAMi", Verdict.FAILED, "Install HAMi."), Check("Other", Verdict.WARNING, "Look."))
    probed = api.post(f"{path}/probe").json()
    assert (probed["state"], probed["warnings"][0]) == ("Install HAMi.", "Other: Look.")
    with pytest.raises(CommandError, match="A check failed"):
        call_command("cluster", "probe", "lab")
    world.lab.checks = ()
    assert api.post(f"{path}/probe").json()["state"] == "connected"


def test_a_standby_takes_only_what_no_primary_can(world, alice):
    world.add_cluster("spare", node("snug", cards=1), role="standby")
    assert [world.start(alice, count=1).cluster.name for _ in range(3)] == ["lab", "lab", "spare"]


def test_a_new_namespace_prefix_leaves_existing_workspaces_where_they_are(world, alice, api, path):
    old = world.ask("pause", world.start(alice))
    api.patch(path, {"namespace_prefix": "pilot-"})
    world.ask("resume", old)
    new = world.start(alice)
    namespaces = [world.lab.pod_of(session).spec.ref.workspace.namespace for session in (old, new)]
    assert namespaces == [world.group.namespace, world.group.namespace.replace("gshare-", "pilot-")]


@pytest.mark.parametrize("domain", ["gpu.example.org", "127.0.0.1:20000-20999"])
def test_sessions_share_an_origin_only_by_opting_in(world, alice, api, path, settings, domain):
    settings.SESSION_DOMAIN = SessionDomain.parse(domain, "http")
    session = world.create(alice)
    assert state(session) == "queued"
    assert "takes no sessions yet" in api.get(path).json()["warnings"][0]
    assert "act as another person" in api.patch(path, {"session_domain": "gpu.example.org"}).json()["error"]["message"]

    api.patch(path, {"session_domain": "gpu.example.org", "allow_shared_origin": True})
    world.settle()
    assert state(session) == "running"
    assert api.patch(path, {"session_domain": "*.gpu.example.org", "allow_shared_origin": False}).status_code == 200
    assert world.api(alice).post(f"/api/v1/sessions/{session.pk}/connect").json()["error"]["code"] == "no_address"


def test_a_wrong_session_domain_is_flagged_once_and_cleared_when_it_works(world, alice, api, path):
    world.route_problem = "It answers 404."
    sessions = [world.start(alice), world.start(alice)]
    assert "could not reach its address" in sessions[0].reason
    assert "Session domain: It answers 404." in api.get(path).json()["warnings"]
    assert world.admin.notifications.get().title == "Sessions on lab may not be reachable"

    world.route_problem = ""
    world.start(alice)
    assert "404" not in str(api.get(path).json()["warnings"])


def test_deregistering_lists_what_stands_in_the_way(world, alice, api, path):
    running, paused = world.start(alice, count=1), world.ask("pause", world.start(alice, name="thesis"))
    response = api.delete(path)
    error = response.json()["error"]
    assert response.status_code == 409
    assert "thesis (alice@example.org, paused)" in error["message"]
    assert set(error["details"]["workspaces"]) == {running.pk, paused.pk}
    assert [each["session"] for each in error["details"]["allocations"]] == [running.pk]


def test_a_deregistered_cluster_is_gone_but_its_history_stays(world, alice, api, path):
    session = world.start(alice, count=1)
    world.advance(minutes=15)
    world.ask("terminate", session)

    assert api.delete(f"{path}?erase_workspaces=true").status_code == 204
    world.run_task("tidy")
    world.outage(seconds=1)
    cluster_reports.take_in(world.cluster, world.lab.observe())

    assert [api.get(f"/api/v1/{rows}").json()["results"] for rows in ("clusters", "nodes", "capacity")] == [[], [], []]
    assert not Device.objects.filter(present=True).exists()
    assert (world.lab.workspaces, fresh(world.cluster).kubeconfig_reference) == ({}, "")
    assert world.api(alice).get(f"/api/v1/sessions/{session.pk}").json()["cost"] == "1.000000"
    again = api.post("/api/v1/clusters", {"name": "lab", "kubeconfig": KUBECONFIG})
    assert (again.status_code, again.json()["gpus"]) == (201, 2)
    world.assert_sound()


def test_a_cluster_that_is_gone_for_good_can_still_be_cleared(world, alice, api, path):
    session = world.start(alice, count=1)
    world.lab.unreachable = True
    world.advance(minutes=10)
    assert world.ask("terminate", session).state == "terminating"

    call_command("node", "delete", "node1")
    world.settle()
    call_command("cluster", "deregister", "lab", "--erase-workspaces")
    world.run_task("tidy")
    assert fresh(world.cluster).kubeconfig_reference
    world.outage(days=1)
    world.run_task("tidy")
    assert (state(session), fresh(world.cluster).kubeconfig_reference) == ("terminated", "")
    world.assert_sound()


def test_a_stray_pod_is_removed_and_audited_once(world, alice):
    session = world.start(alice)
    world.lab.strays.add("tenant/stray")
    world.advance(minutes=10)
    assert AuditEntry.objects.get(action="cluster.remove_stray").before == {"workload": "tenant/stray"}
    assert (world.lab.strays, state(session)) == (set(), "running")


def test_the_command_lists_and_edits(world, api, capsys):
    call_command("cluster", "edit", "lab", "--role", "standby", "--ingress-annotations", '{"a": "b"}')
    call_command("cluster", "list")
    row = capsys.readouterr().out.splitlines()[-1].split()
    assert row == ["lab", world.cluster.pk, "https://127.0.0.1:6443", "-", "1/2/0", "0", "s", "connected"]
    assert (fresh(world.cluster).role, fresh(world.cluster).ingress_annotations) == ("standby", {"a": "b"})
    with pytest.raises(CommandError, match="There is no cluster “other”"):
        call_command("cluster", "probe", "other")


def test_two_clusters_share_a_prometheus_only_with_a_matcher_each(world, api, path):
    store = {"prometheus_url": "https://thanos.test"}
    other = f"/api/v1/clusters/{world.add_cluster('east', **store)[0].pk}"

    assert "east has the same Prometheus" in api.patch(path, store).text
    assert api.patch(path, store | {"prometheus_matcher": 'cluster="lab"'}).status_code == 400
    assert api.patch(other, {"prometheus_matcher": 'cluster="east"'}).status_code == 200
    assert api.patch(path, store | {"prometheus_matcher": 'cluster="east"'}).status_code == 400
    assert api.patch(path, store | {"prometheus_matcher": 'cluster="lab"'}).status_code == 200
    for each in (path, other):
        own = {"prometheus_url": "http://prometheus.monitoring.svc:9090", "prometheus_matcher": ""}
        assert api.patch(each, own).status_code == 200
