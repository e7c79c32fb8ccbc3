"""What ends up in the tenant's Prometheus."""

import math
from datetime import timedelta

import pytest

from apps.monitoring.delivery import remote_write
from apps.monitoring.delivery.services import accesses
from apps.monitoring.tenants.models import NamespaceBinding
from apps.monitoring.tenants.series import DEFAULT_GPU_SET
from tests.monitoring.delivery.scene import SERVICE, receiver, spec
from tests.support import remote_write as feeding
from tests.support.world import START, fresh

pytestmark = pytest.mark.embedded

THEIRS = {"namespace": "neighbour"}


def test_both_replicas_get_the_stored_samples_of_the_tenant_and_nothing_foreign(scene):
    scene.scrape(("util", {"pod": "a"}), ("util", {"pod": 'é\n"'}), ("util", THEIRS), ("util", {"namespace": ""}))
    access = scene.create(spec("util", 'util{namespace="neighbour"}', '{namespace=~".*",__name__!=""}'))
    scene.run(90)

    expected = scene.in_source(f'namespace="{scene.namespace}"', end=60)
    assert [len(samples) for samples in expected.values()] == [12, 12]
    assert scene.held(0) == scene.held(1) == expected
    assert (fresh(access).state, fresh(access).series_delivered) == ("delivering", 2)


def test_names_regular_expressions_and_selectors_mix(scene):
    wanted = ["exact", "gpu_07", "disk_read", ("http", {"code": "503", "path": "a,b=c"})]
    near_misses = ["exact_not", "gpu_007", "my_disk_read", ("http", {"code": "200"})]
    scene.scrape(*wanted, *near_misses)
    scene.create(spec("exact", "gpu_[0-9]{2}", "disk_.*", 'http{code=~"5..",path="a,b=c",code!="500"}', "exact|none"))
    scene.run()
    assert sorted(dict(labels)["__name__"] for labels in scene.held()) == ["disk_read", "exact", "gpu_07", "http"]
    assert scene.values_of("code") == {None, "503"}


def test_label_selectors_hold_even_if_they_leave_nothing(scene):
    scene.scrape(("util", {"job": "train"}), ("util", {"job": "serve"}), ("power", {"job": "serve"}))
    access = scene.create(spec("util", "power", '{job=~".+"}') | {"labelSelectors": {"job": "train"}})
    scene.run()
    assert scene.values_of("job") == {"train"}
    assert [miss["pattern"] for miss in fresh(access).unmatched] == ["power"]


def test_no_list_of_metrics_is_the_default_gpu_set(scene):
    scene.scrape(*DEFAULT_GPU_SET, "other")
    scene.create({"remoteWrite": {"prometheus": SERVICE}})
    scene.run()
    assert scene.values_of("__name__") == set(DEFAULT_GPU_SET)


def test_a_pattern_that_matches_nothing_gets_the_nearest_of_the_tenants_own_names(scene):
    scene.scrape(*DEFAULT_GPU_SET, ("gpu_utilization_secret", THEIRS))
    access = scene.create(spec("gpu_utilization", "tenant:gpu_pwoer:watts", 'gpu_memory_used{a="b"}', "zzz", "cont.*"))
    scene.run()
    nearest = {miss["pattern"]: miss["nearest"][:1] for miss in fresh(access).unmatched}
    assert nearest == {
        "gpu_utilization": ["tenant:gpu_utilization:percent"],
        "tenant:gpu_pwoer:watts": ["tenant:gpu_power:watts"],
        'gpu_memory_used{a="b"}': ["tenant:gpu_memory_used:bytes"],
        "zzz": [],
    }
    assert "secret" not in str(fresh(access).unmatched)
    assert fresh(access).matched == ["cont.*"]


def test_a_series_that_ends_gets_a_stale_marker_and_can_come_back(scene):
    scene.scrape("steady")
    scene.scrape("brief", end=10, is_ended=True)
    scene.scrape("brief", start=70)
    scene.create(spec("steady", "brief"))
    scene.run(120)
    assert [scene.alive_at(second) for second in (5, 31, 75)] == [{"steady", "brief"}, {"steady"}, {"steady", "brief"}]


def test_nan_and_infinity_are_values(scene):
    labels = {"__name__": "odd", "cluster": scene.feed.label, "namespace": scene.namespace}
    at = int(START.timestamp() - 50) * 1000
    feeding.send(scene.feed.url, {tuple(labels.items()): [(at, math.nan), (at + 1, -math.inf), (at + 2, 1e-300)]})
    scene.create(spec("odd"))
    scene.run()
    assert [[value for _at, value in samples] for samples in scene.held().values()] == [["NaN", "-Inf", "1e-300"]]


def test_a_series_that_a_new_spec_leaves_out_is_ended(scene):
    scene.scrape("kept", "dropped")
    access = scene.create(spec("kept", "dropped"))
    scene.run(30)
    accesses.change(access, name="ours", document=spec("kept"), actor=scene.lead)
    scene.run(30)
    assert (scene.alive_at(0), scene.alive_at(1)) == ({"kept", "dropped"}, {"kept"})


def test_series_that_relabelling_makes_alike_are_sent_once_and_the_status_says_so(scene):
    scene.scrape(("util", {"pod": "a"}), ("util", {"pod": "b"}))
    rules = [{"action": "labeldrop", "regex": "pod"}]
    access = scene.create(spec("util", extraLabels={"team": "vision"}, metricRelabelings=rules))
    scene.run()
    assert list(scene.held().values()) == list(scene.in_source('pod="a"', end=-30).values())
    assert (scene.values_of("team"), scene.values_of("pod")) == ({"vision"}, {None})
    assert "Relabelling gave 1 series the labels of another" in fresh(access).last_error


def test_a_large_batch_goes_in_several_requests(scene, monkeypatch):
    monkeypatch.setattr(remote_write, "MAX_REQUEST_BYTES", 1000)
    scene.scrape(*[("util", {"pod": str(number)}) for number in range(20)], end=0)
    scene.create(spec("util"))
    scene.run()
    assert len(scene.posts_to(0)) > 3
    assert scene.held() == scene.in_source('pod!=""', end=-30)


def test_only_a_super_admin_lifts_isolation_and_a_change_of_spec_brings_it_back(scene):
    scene.scrape("util", ("util", THEIRS), "power", ("power", THEIRS))
    scene.apply(spec("util") | {"metricIsolation": False})
    scene.run()
    assert scene.values_of("namespace") == {scene.namespace}
    assert scene.status()["conditions"][1]["reason"] == "NotApproved"

    access = scene.world.group.metric_accesses.get()
    accesses.grant(access, {"isolation_lifted": True}, revision=1, actor=scene.world.admin)
    scene.run(30)
    assert scene.values_of("namespace") == {scene.namespace, "neighbour"}

    scene.apply(spec("util", "power") | {"metricIsolation": False})
    scene.run(30)
    power = {dict(labels)["namespace"] for labels in scene.held() if ("__name__", "power") in labels}
    assert power == {scene.namespace}
    with pytest.raises(accesses.SpecChanged):
        accesses.grant(access, {"isolation_lifted": True}, revision=1, actor=scene.world.admin)


def test_a_lift_does_not_reach_back_to_the_spec_that_a_replica_last_had(scene):
    scene.scrape("util", ("util", THEIRS), ("secret", THEIRS))
    access = scene.create(spec(".*"))
    scene.run()
    accesses.change(access, name="ours", document=spec("util") | {"metricIsolation": False}, actor=scene.lead)
    accesses.grant(fresh(access), {"isolation_lifted": True}, revision=None, actor=scene.world.admin)
    scene.run(30)
    assert "neighbour" in scene.values_of("namespace")
    assert not any(b"secret" in body for body in scene.posts_to(0))


def test_series_that_were_over_the_cap_get_no_stale_markers_either(scene, settings):
    settings.DELIVERY_MAX_SERIES = 1
    scene.scrape("util", "surplus")
    access = scene.create(spec(".*"))
    scene.run()
    accesses.change(access, name="ours", document=spec("util"), actor=scene.lead)
    scene.run(30)
    assert scene.values_of("__name__") == {"util"}
    assert not any(b"surplus" in body for body in scene.posts_to(0))


def test_a_bound_namespace_is_delivered_but_not_what_its_previous_owner_left(scene):
    world, bound = scene.world, {"namespace": "inherited"}
    scene.scrape(("util", bound))
    scene.scrape(("old", bound), end=-20, is_ended=True)
    NamespaceBinding.objects.create(
        group=world.group, cluster=world.cluster, namespace="inherited", history_from=START - timedelta(seconds=10)
    )
    scene.create(spec(".*"))
    scene.run(60)
    assert scene.held() == scene.in_source('__name__="util"', start=-10, end=30)
    assert not any(b"old" in body for body in scene.posts_to(0))


def test_the_cap_is_the_groups_and_a_super_admin_can_allow_more(scene, settings):
    settings.DELIVERY_MAX_SERIES = 3
    scene.scrape("a1", "a2", "b1", "b2")
    first = scene.create(spec("a."), name="first")
    scene.run()
    second = scene.create(spec("b."), name="second")
    scene.run(60)
    assert scene.values_of("__name__") == {"a1", "a2"}
    assert "It has 2 series, and the group's cap leaves room for 1." in fresh(second).last_error

    accesses.grant(second, {"extra_series": 1}, revision=None, actor=scene.world.admin)
    scene.run(30)
    assert (fresh(first).state, fresh(second).state, len(scene.held())) == ("delivering", "delivering", 4)
    assert "may lack samples" in fresh(second).last_gap


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ((502, "Bad gateway", {}), "cannot be reached"),
        ((200, '{"status":"success","data":{"result":[]},"warnings":["a store is down"]}', {}), "partial answer"),
    ],
)
def test_nothing_is_lost_while_the_source_fails(scene, answer, words):
    scene.scrape("util")
    access = scene.create(spec("util"))
    with receiver(lambda _path: answer) as broken:
        scene.feed.set_url(broken.url)
        scene.run(60)
    assert words in fresh(access).last_error
    scene.feed.set_url(scene.feed.url)
    scene.run(30)
    assert scene.held() == scene.in_source('__name__="util"', end=60) != {}
