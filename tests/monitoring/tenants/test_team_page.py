from datetime import timedelta

import pytest
from django.utils import timezone
from prometheus_client import CollectorRegistry, generate_latest

from apps.accounts.models import Role
from apps.catalog.models import Preset
from apps.monitoring.exporter import GshareCollector
from apps.monitoring.rules import groups
from apps.monitoring.rules.builders import Site
from apps.monitoring.tenants import answers, series, throttle
from apps.sessions.models import Run
from apps.sessions.usage.models import UsageReading
from apps.sessions.usage.services import history
from tests.pages.reading import count_queries, visit
from tests.support import exporters
from tests.support.fake_cluster import node
from tests.support.prometheus import Feed, running_prometheus
from tests.support.world import micros

GIB = 2**30
MINUTE = timedelta(minutes=1)


@pytest.fixture
def feed(world):
    return Feed(world.cluster, world.lab)


@pytest.fixture
def path(world):
    return f"/teams/{world.group.pk}/"


def usage(world, user, period="24h"):
    reply = world.api(user).get(f"/api/v1/groups/{world.group.pk}/gpu-usage", {"period": period})
    assert reply.status_code == 200
    return reply.json()


def findings(report):
    """Each question's values, or else its state."""
    return {
        each["key"]: [round(answer["value"], 2) for answer in each["answers"]]
        if each["state"] == "found"
        else each["state"]
        for each in report["questions"]
    }


def record(feed, namespace, *, minutes, ending=0, **values):
    """One pod's series, as the rules would have recorded them until `ending` minutes ago."""
    labels = {"namespace": namespace, "pod": "train", "UUID": "GPU-1"}
    page = exporters.page((getattr(series, name.upper()), labels, value) for name, value in values.items())
    feed.push_each(page, [timezone.now() - back * MINUTE for back in reversed(range(ending, ending + minutes))])


def measure(world, session, *stretches):
    """Let a session run for each number of minutes, at each percent of a card. None is no data."""
    for minutes, percent in stretches:
        since = timezone.now()
        world.advance(minutes=minutes, step=timedelta(hours=1))
        UsageReading.objects.create(run=session.runs.first(), since=since, until=timezone.now(), gpu_percent=percent)


@pytest.fixture
def working_team(world, alice):
    """From the exporters' pages, through the rules. Alice's two quarters share a card with another team's half."""
    world.set_nodes(node("node1", cards=1))
    stranger = world.person("sam", group=world.new_group("Speech"))
    sessions = [(alice, "train", 0.25, 20, 8), (alice, "forgotten", 0.25, 0, 1), (stranger, "theirs", 0.5, 30, 20)]
    for owner, name, share, percent, gib in sessions:
        pod = world.lab.pod_of(world.start(owner, name=name, share=share))
        pod.gpu_percent, pod.gpu_memory_bytes = percent, gib * GIB
    registry = CollectorRegistry()
    registry.register(GshareCollector())
    shares = [line for line in generate_latest(registry).decode().splitlines() if "session_gpu" in line]
    with running_prometheus() as url:
        recorded = Feed(world.cluster, world.lab, url)
        recorded.jobs = {"hami", "dcgm"}
        page = "\n".join([*shares, "nginx_ingress_controller_build_info 1"])
        recorded.push_each(page, [timezone.now() + minutes * MINUTE for minutes in range(66)])
        world.clock.shift(65 * MINUTE)
        recorded.catch_up()
        recorded.evaluate(groups.tenant(Site()).rules)
        yield recorded


@pytest.mark.embedded
def test_the_six_questions_are_answered_from_the_exporters_series(world, alice, working_team, path):
    report = usage(world, alice)
    assert findings(report) == {
        "utilization": [40],
        "memory": [45],
        "power": [105],
        "idle": [1],
        "busy_without_traffic": "none",
        "traffic_without_use": "none",
    }
    assert report["notices"] == []
    assert report["questions"][0]["answers"][0]["history"][-4:] == [None, 40, 40, 40]
    assert findings(usage(world, alice, "28d")) == findings(report)
    assert usage(world, alice, "28d")["notices"] == []  # It is within the endpoint's caps.

    for question in report["questions"]:  # The text to copy gives the same at the endpoint.
        asked = {"query": question["promql"], "time": timezone.now().timestamp()}
        result = world.api(alice).get("/prometheus/api/v1/query", asked).json()["data"]["result"]
        assert [float(each["value"][1]) for each in result] == [each["value"] for each in question["answers"]]

    page = visit(world.signed_in(alice), path)
    assert "105 W now" in page
    assert "forgotten 0% busy" in page
    assert page.values_of("role").count("img") == 3
    assert "forgotten" not in visit(world.signed_in(world.person("peer")), path)


@pytest.mark.embedded
@pytest.mark.parametrize(
    ("percent", "requests", "expected"),
    [(90, 0.5, ([90], "none")), (2, 40, ("none", [40])), (90, None, ("no_data",) * 2), (None, 40, ("no_data",) * 2)],
)
def test_use_is_set_against_traffic_only_where_both_are_known(world, alice, feed, percent, requests, expected):
    record(feed, world.group.namespace, minutes=1, utilization=percent, requests=requests)
    found = findings(usage(world, alice))
    assert (found["busy_without_traffic"], found["traffic_without_use"]) == expected


@pytest.mark.embedded
@pytest.mark.parametrize(
    ("percent", "minutes", "ending", "expected"),
    [(4, 60, 0, [1]), (5, 60, 0, "none"), (0, 20, 0, "no_data"), (0, 60, 10, "no_data")],
    ids=["idle", "in use", "just started", "given back"],
)
def test_a_gpu_is_idle_only_after_an_hour_of_data(world, alice, feed, percent, minutes, ending, expected):
    record(feed, world.group.namespace, minutes=minutes, ending=ending, utilization=percent)
    assert findings(usage(world, alice))["idle"] == expected


@pytest.mark.embedded
def test_each_cluster_is_named_and_one_that_is_down_is_mentioned(world, alice, feed, path):
    east, down = (Feed(*world.add_cluster(name, node(name))) for name in ("east", "down"))
    down.set_url("http://127.0.0.1:1")
    for each, watts in [(feed, 100), (east, 250)]:
        record(each, world.group.namespace, minutes=1, power=watts, memory_used=watts, memory_reserved=1000)
    page, namespace = visit(world.signed_in(alice), path), world.group.namespace
    assert f"{namespace} on east 250 W {namespace} on lab 100 W" in page
    assert f"{namespace} on east 25% {namespace} on lab 10%" in page
    [notice] = usage(world, alice)["notices"]
    assert "down" in notice


@pytest.mark.embedded
def test_it_says_what_is_missing(world, alice, path):
    client = world.signed_in(alice)
    assert "No cluster has a Prometheus" in visit(client, path)
    assert set(findings(usage(world, alice)).values()) == {"no_data"}

    other = Feed(*world.add_cluster("other", node("other1", cards=0)))
    assert "No GPU is recorded for the team just now" in visit(client, path)
    world.start(alice, share=0.5, cluster=world.cluster)
    world.advance(minutes=5)
    assert "The cluster lab has no Prometheus" in visit(client, path)
    own = Feed(world.cluster, world.lab)
    assert "An admin has to load gShare's recording rules" in visit(client, path)

    for each in (own, other):
        each.set_url("http://127.0.0.1:1")
    assert set(findings(usage(world, alice)).values()) == {"failed"}
    assert "recording rules" not in visit(client, path)


@pytest.mark.embedded
def test_the_page_keeps_to_the_teams_limit_on_queries_at_once(world, alice, feed, settings, monkeypatch):
    settings.TENANT_QUERIES_AT_ONCE = 1
    monkeypatch.setattr(throttle, "WAIT_SECONDS", 0)
    with throttle.throttle().turn_of(world.group.pk):
        assert "queries at once" in usage(world, alice)["notices"][0]
    world.clock.shift(MINUTE)
    assert "failed" not in findings(usage(world, alice)).values()


@pytest.mark.embedded
def test_reloading_the_page_does_not_ask_prometheus_again(world, alice, feed, path):
    record(feed, world.group.namespace, minutes=1, power=100)
    assert findings(usage(world, alice))["power"] == [100]
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(answers, "instant")
        assert "100 W" in visit(world.signed_in(alice), path)
    world.clock.shift(MINUTE)
    record(feed, world.group.namespace, minutes=1, power=200)
    assert findings(usage(world, alice))["power"] == [200]


def test_idle_time_costs_the_gpus_rate_and_time_without_data_is_kept_apart(world, alice, path):
    Preset.objects.update(hourly_rate_micros=micros(1))
    session = world.start(alice, name="notebook", share=0.5)  # The GPU costs 2 credits an hour, and is idle under 2.5%.
    measure(world, session, (60, 2.4), (30, None), (30, 2.6), (30, 0))
    history.fold_old_readings()
    measure(world, session, (30, 50))
    world.ask("pause", session)
    world.clock.shift(30 * MINUTE)

    expected = {"gpu_hours": 1.5, "idle_gpu_hours": 0.75, "unmeasured_gpu_hours": 0.25}
    expected |= {"credits": "6", "idle_credits": "3", "unmeasured_credits": "1"}
    report = usage(world, alice)
    assert {name: float(value) for name, value in report["spending"].items()} == {
        name: float(value) for name, value in expected.items()
    }
    assert report["idle_sessions"] == [{"session": session.pk, **report["spending"]}]
    assert "Idle 0.75 GPU-hours 3.00 credits" in visit(world.signed_in(alice), path)

    last_hour = usage(world, alice, "1h")["spending"]
    assert (float(last_hour["credits"]), float(last_hour["idle_credits"])) == (1, 0)


@pytest.mark.embedded
def test_what_was_written_off_cost_nobody_anything(world, alice):
    session = world.start(alice, count=2)
    measure(world, session, (60, 0))
    Run.objects.update(written_off_micros=micros(2))
    spending = usage(world, alice)["spending"]
    assert (float(spending["idle_credits"]), spending["idle_gpu_hours"]) == (6, 2)


@pytest.mark.embedded
def test_members_see_the_teams_total_but_only_their_own_sessions(world, alice, path):
    elsewhere = world.start(world.person("sam", group=world.new_group("Speech")), share=0.5)
    session = world.start(alice, name="notebook", share=0.5)
    measure(world, elsewhere, (30, 0))
    assert "Idle Nothing was measured Unknown" in visit(world.signed_in(alice), path)
    measure(world, session, (30, 0))
    for role, sees_it in [(Role.MEMBER, False), (Role.GROUP_ADMIN, True)]:
        page = visit(world.signed_in(world.person(role, role=role)), path)
        assert ("Idle 0.25 GPU-hours 1.00 credits" in page, "notebook" in page) == (True, sees_it)


@pytest.mark.embedded
def test_the_page_takes_no_more_queries_for_more_sessions(world, alice, path):
    client, counts = world.signed_in(alice), []
    for number in (1, 3):
        for index in range(number):
            measure(world, world.start(alice, name=f"s{number}{index}", share=0.25), (1, 0))
        counts.append(count_queries(client, path))
    assert counts[0] == counts[1]


@pytest.mark.embedded
def test_metrics_leads_to_ones_team_or_to_a_choice(world, alice, path):
    assert world.signed_in(alice).get("/teams/").url == path
    world.new_group("Speech")
    assert path in visit(world.signed_in(world.admin), "/teams/").values_of("href")
    assert "you are in none yet" in visit(world.signed_in(world.person("nobody", role=None)), "/teams/")


@pytest.mark.embedded
def test_an_unknown_period_is_refused_by_the_api_and_ignored_by_the_page(world, alice, path):
    reply = world.api(alice).get(f"/api/v1/groups/{world.group.pk}/gpu-usage", {"period": "1y"})
    assert (reply.status_code, list(reply.json()["error"]["details"])) == (400, ["period"])
    assert "in the last 24 hours" in visit(world.signed_in(alice), f"{path}?period=1y")
