"""MetricAccess resources, from being applied to being deleted."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from apps.fleet.models import Cluster
from apps.monitoring.delivery.models import Cursor, MetricAccess
from apps.monitoring.delivery.services import accesses, resources
from apps.monitoring.tenants.models import NamespaceBinding
from apps.runtimes.protocol import Unavailable
from tests.monitoring.delivery.definition import STATUS_SCHEMA, fields_unknown_to
from tests.monitoring.delivery.scene import SERVICE, spec, unreachable
from tests.runtimes.kubernetes.api_server import Reply, failure


def ready(status):
    return status["conditions"][0]["status"], status["conditions"][0]["reason"]


def test_the_status_is_written_back_and_only_when_it_changes(scene):
    scene.scrape("util", "power")
    scene.apply(spec("util", "powre") | {"source": "vision"})
    assert ready(scene.status()) == ("False", "Pending")
    scene.run()
    status = scene.status()
    assert ready(status) == ("True", "Delivering")
    assert status["validatedMetrics"] == ["util"]
    assert status["unmatchedMetrics"] == [{"pattern": "powre", "nearest": ["power"]}]
    replica = {"deliveredUntil": "2030-03-10T08:59:30Z", "series": 1}
    assert status["remoteWrite"] == {
        "active": True,
        "lastCollection": "2030-03-10T08:59:30Z",
        "metricsCollected": 1,
        "seriesDelivered": 1,
        "replicas": [{"name": "prometheus-0", **replica}, {"name": "prometheus-1", **replica}],
    }
    scene.world.outage(seconds=5)
    assert (scene.status(), scene.kubernetes.status_writes) == (status, 2)

    scene.set_replica(1, unreachable)
    scene.run(30)
    assert ready(status := scene.status()) == ("False", "Failing")
    assert fields_unknown_to(STATUS_SCHEMA, status) == []


@pytest.mark.embedded
def test_deleting_the_resource_stops_delivery(scene):
    scene.scrape("util")
    scene.apply(spec("util"))
    scene.run()
    del scene.kubernetes.objects["metricaccesses", scene.namespace, "ours"]
    scene.world.run_task("list_metric_access")
    scene.run(60)
    assert (len(scene.posts_to(0)), MetricAccess.objects.count(), Cursor.objects.count()) == (1, 0, 0)


@pytest.mark.embedded
@pytest.mark.parametrize("answer", [failure(503), failure(403), Reply(404, b"no such host"), Reply(200, b"<html>")])
def test_a_cluster_that_gives_no_listing_deletes_nothing(scene, answer):
    scene.apply(spec("util"))
    scene.kubernetes.answer_to_all = answer
    with pytest.raises(Unavailable):
        resources.sync(scene.world.cluster.pk)
    assert MetricAccess.objects.count() == 1


@pytest.mark.embedded
def test_deliveries_end_with_the_definition_but_not_while_it_is_merely_unserved(scene):
    definition = "customresourcedefinitions", None, "metricaccesses.gshare.io"
    scene.apply(spec("util"))
    scene.create(spec("util"), name="typed")
    scene.kubernetes.put(*definition)
    scene.kubernetes.has_definition = False
    resources.sync(scene.world.cluster.pk)
    assert MetricAccess.objects.count() == 2
    del scene.kubernetes.objects[definition]
    resources.sync(scene.world.cluster.pk)
    assert MetricAccess.objects.get().name == "typed"


@pytest.mark.embedded
def test_deliveries_end_with_their_cluster(scene):
    scene.create(spec("util"))
    Cluster.objects.update(retired_at=timezone.now())
    accesses.forget_retired_clusters()
    assert not MetricAccess.objects.exists()


@pytest.mark.embedded
def test_a_bad_edit_is_refused_in_the_status_and_its_repair_fills_the_gap(scene):
    scene.scrape("util")
    scene.apply(spec("util"))
    scene.run()
    scene.apply(spec("util", target={"type": "pushgateway"}, pushgateway={"serviceName": "gateway"}))
    scene.run(60)
    assert (ready(status := scene.status()), len(scene.posts_to(0))) == (("False", "Refused"), 1)
    assert "A Pushgateway refuses samples that have timestamps" in status["remoteWrite"]["lastError"]
    scene.apply(spec("util", target={"type": "prometheus", "prometheus": SERVICE}))
    scene.run()
    assert scene.held() == scene.in_source('namespace!=""', end=30)


@pytest.mark.embedded
def test_remote_write_can_be_off(scene):
    scene.scrape("util")
    scene.apply(spec("util", enabled=False))
    scene.run(30)
    assert (ready(scene.status()), scene.kubernetes.posts) == (("False", "Off"), [])


@pytest.mark.embedded
def test_two_resources_in_a_namespace_both_deliver_even_if_they_overlap(scene):
    scene.scrape("first", "shared", "second", ("shared", {"pod": "a"}))
    scene.apply(spec("first", 'shared{pod="a"}'), name="one")
    scene.apply(spec("second", "shared"), name="two")
    scene.run(60)
    assert scene.held() == scene.in_source('namespace!=""', end=30)


@pytest.mark.embedded
def test_a_resource_works_while_its_namespace_is_bound_and_gets_only_that_namespace(scene):
    world = scene.world
    scene.scrape("util", ("util", {"namespace": "legacy"}))
    scene.kubernetes.put_service("legacy")
    scene.kubernetes.put_pod("legacy", "prometheus-0", scene.replicas[0])
    scene.apply(spec("util"), namespace="legacy")
    assert "belongs to no group" in scene.status(namespace="legacy")["remoteWrite"]["lastError"]

    NamespaceBinding.objects.create(group=world.group, cluster=world.cluster, namespace="legacy", namespace_uid="seen")
    assert "lastError" not in scene.status(namespace="legacy")["remoteWrite"]
    scene.run()
    assert scene.values_of("namespace") == {"legacy"}

    NamespaceBinding.objects.update(ended_at=timezone.now())
    scene.run(30)
    assert (ready(scene.status(namespace="legacy")), len(scene.posts_to(0))) == (("False", "Refused"), 1)


@pytest.mark.embedded
def test_resources_past_the_limit_are_refused_and_a_listing_costs_the_same_however_many(scene, monkeypatch):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            resources.sync(scene.world.cluster.pk)
        return len(captured)

    monkeypatch.setattr(accesses, "MAX_PER_GROUP", 4)
    counts = []
    for number in range(7):
        scene.apply(spec("util"), name=f"number{number}")
        counts.append(queries())
    assert (len(set(counts[:4])), len(set(counts[4:])), MetricAccess.objects.count()) == (1, 1, 4)
    assert "may have 4 deliveries" in scene.status("number6")["remoteWrite"]["lastError"]
