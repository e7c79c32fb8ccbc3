"""gShare's side of the operator's calls."""

import asyncio
import json
from dataclasses import asdict, replace
from datetime import timedelta

import pytest
from django.core.serializers.json import DjangoJSONEncoder
from django.test import Client, TestCase
from django.utils import timezone

from apps.audit.models import AuditEntry
from apps.clusters.api import operator as api
from apps.clusters.services import cluster_reports
from apps.core.ids import new_id
from apps.core.limits import MAX_BODY_BYTES
from apps.fleet.models import Cluster
from apps.fleet.services import operators
from gshare_site.body_limit import MAX_REPORT_BYTES, limit_body
from tests.support.fake_cluster import node
from tests.support.world import fresh
from workers.operator import operator


@pytest.fixture
def token(world):
    world.outage(seconds=1)  # So that a report made now is newer than the first.
    return operators.issue_token(world.cluster, actor=world.admin)


@pytest.fixture
def call(world, token):
    def call(route, body=None, *, cluster_id=world.cluster.pk, token=token):
        return Client().generic(
            "GET" if body is None else "POST",
            f"/internal/operator/{cluster_id}/{route}",
            encode(body) if body else "",
            content_type="application/json",
            headers={"Authorization": f"Bearer {token}"},
        )

    return call


def encode(body):
    return json.dumps(body, cls=DjangoJSONEncoder, separators=(",", ":"))


def report(*nodes, **fields):
    return {"cluster_uid": "uid-lab", "observed_at": timezone.now(), "nodes": list(map(asdict, nodes))} | fields


def card(**facts):
    [device] = node("node2", cards=1).devices
    return node("node2", devices=(replace(device, **facts),))


def node_names(world):
    return [each.name for each in world.cluster.nodes.filter(present=True)]


def denials(**conditions):
    return AuditEntry.objects.filter(action="access.denied", **conditions)


def test_a_token_is_kept_only_as_a_hash_and_replaces_the_one_before(world, token, call):
    newer = operators.issue_token(world.cluster, actor=world.admin)

    assert call("settings").status_code == 401
    assert call("settings", token=newer).status_code == 200
    assert AuditEntry.objects.filter(action="cluster.issue_operator_token", actor_id=world.admin.pk).count() == 2
    assert newer not in str([*Cluster.objects.values(), *AuditEntry.objects.values()])


@pytest.mark.parametrize("fields", [{"kind": Cluster.Kind.LOCAL}, {"retired_at": timezone.now()}], ids=list)
def test_no_token_is_issued_where_no_operator_can_run(world, fields):
    with pytest.raises(operators.NoOperator):
        operators.issue_token(Cluster.objects.create(name="other", uid="other", **fields), actor=None)


def test_the_operator_is_told_the_node_selector(world, call):
    Cluster.objects.update(node_selector="pilot=yes")
    assert call("settings").json() == {"node_selector": "pilot=yes"}


def test_a_report_becomes_the_inventory(world, call):
    assert call("report", report(node("node1", cards=2), node("node2", cards=4))).status_code == 204
    assert world.cluster.nodes.get(name="node2").devices.count() == 4
    assert fresh(world.cluster).operator_seen_at == timezone.now()


def test_a_report_from_the_future_does_not_shut_out_later_ones(world, call):
    call("report", report(node("node2"), observed_at=timezone.now() + timedelta(days=1)))
    assert fresh(world.cluster).reported_at == timezone.now()
    world.advance(seconds=1)
    assert node_names(world) == ["node1"]


def test_a_hint_prompts_a_lookup_only_of_that_clusters_runs(world, alice, call, django_capture_on_commit_callbacks):
    run = world.start(alice).runs.get()
    other, _ = world.add_cluster("other")
    body = {"run_ids": [run.pk, new_id("run")]}

    with django_capture_on_commit_callbacks(execute=True):
        call("hints", body, cluster_id=other.pk, token=operators.issue_token(other, actor=None))
    assert world.messages == []
    with django_capture_on_commit_callbacks(execute=True):
        assert call("hints", body).status_code == 204
    assert world.messages == [("reconcile_run", run.pk)]


@pytest.mark.parametrize(
    ("pod", "silent_seconds", "looks"), [("seen", 0, 2), ("seen", 60, 20), ("being made", 0, 2), ("not made", 0, 20)]
)
def test_a_start_is_looked_at_less_often_while_an_operator_reports(world, alice, pod, silent_seconds, looks):
    now = timezone.now()
    marks = {"seen": {"seen_at": now}, "being made": {"lease_until": now + timedelta(seconds=30)}, "not made": {}}
    world.create(alice).runs.update(**marks[pod])
    Cluster.objects.update(operator_seen_at=timezone.now() - timedelta(seconds=silent_seconds))

    with TestCase.captureOnCommitCallbacks() as nudges:
        for _ in range(20):
            world.outage(seconds=1)
            cluster_reports.nudge_changing_runs()

    assert len(nudges) == looks


@pytest.mark.parametrize("route", ["settings", "report", "hints"])
def test_only_the_clusters_own_token_is_accepted(world, call, route):
    other, _ = world.add_cluster("other")
    body = {"report": report(), "hints": {"run_ids": []}}.get(route)
    assert call(route, body, cluster_id=other.pk, token="").status_code == 401  # It has no token yet.
    for wrong in ("", "wrong", "ü", operators.issue_token(other, actor=None)):
        assert call(route, body, token=wrong).status_code == 401
    assert node_names(world) == ["node1"]
    assert fresh(world.cluster).operator_seen_at is None


def test_a_wrong_token_is_audited_against_its_cluster_once_a_minute(world, call):
    for _ in range(2):
        call("settings", token="wrong")
        call("report", report(), token="wrong")
        world.outage(minutes=1)
    assert [entry.target for entry in denials(target_id=world.cluster.pk)] == ["lab", "lab"]


def test_invented_ids_are_audited_but_cannot_flood_the_log(call):
    for cluster_id in ("mistyped", new_id("clu"), new_id("clu")):
        assert call("settings", cluster_id=cluster_id).status_code == 401
    assert denials().get().after == {"attempt": "GET /internal/operator/mistyped/settings"}


def test_a_deregistered_cluster_is_refused(world, call):
    Cluster.objects.update(retired_at=timezone.now())
    assert call("report", report()).status_code == 401
    assert "deregistered" in denials(target_id=world.cluster.pk).get().after["attempt"]


def test_a_report_from_another_cluster_is_refused(world, call):
    response = call("report", report(node("elsewhere"), cluster_uid="another"))
    assert (response.status_code, response.json()["error"]["code"]) == (403, "wrong_cluster")
    assert node_names(world) == ["node1"]
    assert denials(target_id=world.cluster.pk).exists()


@pytest.mark.parametrize(
    ("nodes", "fields", "complaint"),
    [
        ([], {"observed_at": "2030-03-10T09:00:01"}, "offset from UTC"),
        ([], {"observed_at": "0001-01-01T00:00:00+23:00"}, "out of range"),
        ([], {"workloads": []}, "no such field"),
        ([], {"nodes": [None]}, "may not be null"),
        ([], {"nodes": [{}] * (api.MAX_NODES + 1)}, "no more than 2000"),
        ([node("twin"), node("twin")], {}, "same name"),
        ([node("n" * 254)], {}, "253 characters"),
        ([node("nul\0")], {}, "Null characters"),
        ([node("node2", cpu_millis=2**31)], {}, "cpu_millis"),
        ([node("node2", foreign_memory_mib=-1)], {}, "foreign_memory_mib"),
        ([node("node2", cuda_version="1" * 21)], {}, "cuda_version"),
        ([node("node2", cards=api.MAX_CARDS_PER_NODE + 1)], {}, "no more than 64"),
        ([card(index=2**15)], {}, "index"),
        ([card(uuid="u" * 101)], {}, "uuid"),
        ([card(model="m" * 101)], {}, "model"),
    ],
)
def test_a_malformed_report_changes_nothing(world, call, nodes, fields, complaint):
    response = call("report", report(*nodes) | fields)
    assert response.status_code == 400
    assert complaint in response.json()["error"]["message"]
    assert node_names(world) == ["node1"]


def test_hints_are_ids_and_no_more_than_the_operators_batch(call):
    batch = [new_id("run") for _ in range(operator.HINTS_PER_POST)]
    assert call("hints", {"run_ids": batch}).status_code == 204
    assert call("hints", {"run_ids": [*batch, new_id("run")]}).status_code == 400
    assert call("hints", {"run_ids": ["nonsense"]}).status_code == 400


@pytest.mark.postgres
def test_the_largest_report_fits_its_limit_and_is_read(call):
    [device] = card(uuid="GPU-" + "0" * 36, foreign_memory_mib=40960, foreign_cores_percent=100).devices
    facts = {"devices": (device,) * 8, "heartbeat_at": timezone.now(), "cuda_version": "12.8"}
    body = report(*(node(f"{number:063}", **facts) for number in range(api.MAX_NODES)), cluster_uid="another")

    assert MAX_BODY_BYTES < len(encode(body)) < MAX_REPORT_BYTES
    assert call("report", body).json()["error"]["code"] == "wrong_cluster"  # Found only after all of it is read.


@pytest.mark.parametrize(
    ("route", "size", "statuses"),
    [("report", MAX_REPORT_BYTES, []), ("report", MAX_REPORT_BYTES + 1, [413]), ("hints", MAX_BODY_BYTES + 1, [413])],
)
def test_only_a_report_may_be_larger_than_other_requests(route, size, statuses):
    sent = []

    async def application(scope, receive, send):
        await receive()

    async def receive():
        return {"type": "http.request", "body": bytes(size)}

    async def send(message):
        sent.append(message)

    scope = {"type": "http", "path": f"/internal/operator/{new_id('clu')}/{route}", "headers": []}
    asyncio.run(limit_body(application)(scope, receive, send))
    assert [message["status"] for message in sent if "status" in message] == statuses


def test_the_routes_are_not_in_the_public_schema(world):
    schema = Client().get("/api/v1/schema").content.decode()
    assert "/api/v1/clusters" in schema
    assert "/internal/" not in schema
