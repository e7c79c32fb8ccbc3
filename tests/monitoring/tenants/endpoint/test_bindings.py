"""Namespaces that gShare did not make, and what their earlier owners left in the store."""

from datetime import timedelta

import pytest
from django.urls import reverse
from django.utils import timezone

from apps.audit.models import AuditEntry
from apps.fleet.models import Cluster
from apps.monitoring.tenants import identity
from apps.monitoring.tenants.models import NamespaceBinding
from apps.monitoring.tenants.scopes import group_of_namespace
from apps.monitoring.tenants.services import health
from tests.monitoring.tenants.endpoint.support import push_cards
from tests.support.world import START, fresh

BINDINGS = "/api/v1/namespace-bindings"


@pytest.fixture
def admin(world):
    return world.api(world.admin)


def bind(admin, group, namespace="training", cluster="lab", **more):
    return admin.post(BINDINGS, {"group": group.pk, "cluster": cluster, "namespace": namespace, **more})


@pytest.mark.embedded
def test_a_bound_namespace_is_read_with_its_history_in_its_own_cluster_until_it_is_unbound(
    world, cards, east, admin, source, api_servers
):
    push_cards(cards, "training", at=START - timedelta(hours=1), job=7)
    push_cards(east, "training", elsewhere=99)
    query = 'max_over_time(util{namespace="training"}[2h])'
    assert source.values(query) == {}

    binding = bind(admin, world.group).json()
    assert source.values(query) == {}
    api_servers["lab"].add("namespaces", "training", metadata={"uid": "1", "creationTimestamp": "2030-03-09T09:00:00Z"})
    health.check(world.cluster.pk)
    identity.forget()
    assert source.values(query.replace("2h", "2d")) == {}  # That reaches back to whoever had the name before.
    assert source.values(query, "pod", "cluster") == {"job lab": 7}
    assert group_of_namespace(world.cluster, "training") == world.group

    admin.delete(f"{BINDINGS}/{binding['id']}")
    assert (source.values(query), group_of_namespace(world.cluster, "training")) == ({}, None)
    actions = AuditEntry.objects.filter(target_id=binding["id"], group_id=world.group.pk).values_list("action")
    assert sorted(actions) == [("namespacebinding.create",), ("namespacebinding.update",)]


@pytest.mark.parametrize("namespace", ["kube-system", "monitoring", "observing"])
def test_a_namespace_whose_series_describe_every_team_is_refused(world, admin, namespace):
    Cluster.objects.update(prometheus_url="http://prometheus.observing.svc:9090")
    assert "describe every team" in bind(admin, world.group, namespace).text


def test_a_namespace_belongs_to_at_most_one_group(world, rivals, admin):
    first = bind(admin, world.group).json()
    assert "already bound" in bind(admin, rivals).text
    for name in (world.group.namespace, world.group.namespace.replace("gshare-", "other-")):
        assert "keeps for the group Vision" in bind(admin, rivals, name).text
    assert {bind(admin, rivals, name).status_code for name in ("a|b", ".*", "", "A", "a" * 64)} == {400}
    assert admin.patch(f"{BINDINGS}/{first['id']}", {"group": rivals.pk}).status_code == 400
    assert NamespaceBinding.objects.get().group == world.group


@pytest.mark.embedded
def test_the_next_owner_of_a_name_cannot_read_what_the_last_one_left(world, cards, rivals, admin, source):
    push_cards(cards, "training", secret=99)
    cards.push('secret_plans{namespace="training",secret_label="x"} 1')
    world.outage(minutes=1)
    admin.delete(f"{BINDINGS}/{bind(admin, rivals).json()['id']}")
    assert bind(admin, world.group).json()["history_from"] == "2030-03-10T09:01:00Z"
    push_cards(cards, "training", job=7)

    def answers():
        queries = ["util", "util[1h]", "util offset 10m", f"util @ {START.timestamp()}", "max_over_time(util[1h:10s])"]
        span = {"start": START.timestamp(), "end": timezone.now().timestamp()}
        return [
            *(source.get("query", query=query) for query in queries),
            source.get("query", query="util", time=START.timestamp()),
            source.get("query_range", query="util", step=30, **span),
            *(source.get(path) for path in ("series", "labels", "label/pod/values", "label/__name__/values")),
            source.get("label/pod/values", **span),
            source.get("/federate", "util"),
        ]

    for _ in ("while their last samples are still current", "and afterwards"):
        assert {(answer.status_code, "secret" in answer.text) for answer in answers()} == {(200, False)}
        world.outage(minutes=10)
    push_cards(cards, "training", job=7)
    assert (source.values('util{namespace="training"}', "pod"), source.warnings("util")) == ({"job": 7}, [])
    assert source.data("label/pod/values") == ["a", "b", "job"]
    assert source.values("max_over_time(util[1h])", "pod") == {"a": 10, "b": 30}
    assert "training on lab is left out" in source.warnings("max_over_time(util[1h])")[0]


@pytest.mark.embedded
def test_history_stays_closed_across_a_registration_unless_an_admin_opens_it(world, rivals, admin):
    bind(admin, rivals)
    Cluster.objects.update(retired_at=START)
    Cluster.objects.create(name="again", uid=world.cluster.uid)
    path = f"{BINDINGS}/{bind(admin, world.group, cluster='again').json()['id']}"
    assert admin.get(path).json()["history_from"] == "2030-03-10T09:00:00Z"
    assert admin.patch(path, {"history_from": "2030-01-01T00:00:00Z"}).json()["history_from"] == "2030-01-01T00:00:00Z"
    assert admin.patch(path, {"history_from": None}).json()["history_from"] == "2030-03-10T09:00:00Z"


@pytest.mark.parametrize(("name", "status"), [("kube-public", 400), ("kube-flannel", 400), ("kubeflow", 201)])
def test_no_namespace_of_kubernetes_own_can_be_bound(world, admin, name, status):
    assert bind(admin, world.group, name).status_code == status


def test_binding_a_namespace_again_keeps_its_earlier_history_closed(world, admin):
    first = bind(admin, world.group, history_from="2030-01-01T00:00:00Z").json()
    admin.delete(f"{BINDINGS}/{first['id']}")
    assert bind(admin, world.group).json()["history_from"] == "2030-01-01T00:00:00Z"


@pytest.mark.embedded
def test_a_binding_ends_when_its_namespace_is_made_anew(world, cards, admin, api_servers):
    bind(admin, world.group)
    binding, server = NamespaceBinding.objects.get(), api_servers["lab"]
    for uid, state in [(None, "active"), ("first", "active"), (None, "active"), ("second", "ended")]:
        server.objects.clear()
        if uid:
            server.add("namespaces", "training", metadata={"uid": uid, "creationTimestamp": START.isoformat()})
        health.check(world.cluster.pk)
        assert fresh(binding).state == state
    assert world.admin.notifications.filter(title__contains="no longer bound to Vision").count() == 1


@pytest.mark.embedded
def test_the_admin_binds_and_unbinds(world, rivals):
    browser, add = world.signed_in(world.admin), reverse("admin:tenant_metrics_namespacebinding_add")
    form = {"group": world.group.pk, "cluster": world.cluster.pk, "namespace": "training"}
    browser.post(add, form)
    assert "already bound" in browser.post(add, form | {"group": rivals.pk}).text
    binding = NamespaceBinding.objects.get(group=world.group)
    action = {"action": "unbind", "_selected_action": binding.pk, "answered": "yes"}
    browser.post(reverse("admin:tenant_metrics_namespacebinding_changelist"), action)
    assert fresh(binding).state == "ended"
