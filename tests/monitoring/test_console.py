"""The admin's monitoring page, with its queries run on a real Prometheus."""

import threading
from dataclasses import replace
from datetime import timedelta
from urllib.parse import urlencode

import pytest
from django.utils import timezone

from apps.fleet.models import Cluster, Device, Node
from apps.monitoring.console import plotting
from apps.monitoring.console.panels import PANELS
from apps.runtimes.usage import CardUsage, PodName
from tests.pages.reading import count_queries, visit
from tests.sessions.usage.scene import GIB, readouts
from tests.support import exporters
from tests.support.fake_cluster import node
from tests.support.ports import free_port
from tests.support.prometheus import Feed
from tests.support.web_server import web_server

pytestmark = [pytest.mark.embedded, pytest.mark.quick]

PAGE = "/admin/monitoring/"
ODD_NAME = 'a.b"} or vector(1) #'


@pytest.fixture
def client(world):
    return world.signed_in(world.admin)


def node_id(name):
    return Node.objects.get(name=name).pk


def lines(client, panel, **filters):
    [chart] = readouts(visit(client, f"{PAGE}panels/{panel}/?{urlencode(filters)}"))
    return {label: values for label, values in chart.items() if label != "titles"}


def latest(client, panel, **filters):
    return {label: values[-1] for label, values in lines(client, panel, **filters).items()}


def work(world, user, *, percent, gib=1, **size):
    session = world.start(user, **size)
    vars(world.lab.pod_of(session)).update(gpu_percent=percent, gpu_memory_bytes=gib * GIB)
    return session


def scrape(world, feed, minutes=4):
    world.clock.shift(timedelta(minutes=minutes))
    feed.catch_up()


def push_traffic(feed, megabytes_received_a_second):
    for minute in range(5):
        received = {pod: rate * 60e6 * (minute + 10) for pod, rate in megabytes_received_a_second.items()}
        feed.push(
            exporters.cadvisor_traffic(received), at=timezone.now() - timedelta(minutes=4 - minute), instance="kubelet"
        )


def test_a_node_of_two_models_is_headed_with_both_and_each_card_names_its_own(world, client):
    a100s, t4s = node("node1", cards=1), node("node1", cards=3, model="Tesla T4")
    world.set_nodes(replace(a100s, devices=a100s.devices + t4s.devices[1:]))

    page = visit(client, f"{PAGE}cards/")
    assert f"node1 1 × {world.a100}, 2 × Tesla T4" in page
    assert (page.text.count(str(world.a100)), page.text.count("Tesla T4")) == (2, 3)


def test_of_many_pods_the_busiest_have_lines(client, feed):
    push_traffic(feed, {PodName("team", f"p{number:02}"): number for number in range(1, 13)})

    assert latest(client, "pod-network") == {f"team/p{number:02}": f"{3 * number} MB/s" for number in range(5, 13)}


def test_every_panel_shows_what_the_exporters_said(world, alice, client, feed):
    world.set_nodes(node("node1", cards=2), node("node2"))
    session = work(world, alice, count=1, percent=50, gib=6)
    busy = session.runs.get().devices.get().index
    feed.jobs.add("node")
    scrape(world, feed)
    pods = {PodName("a", "1"): ("node1", "Running"), PodName("b", "1"): ("node2", "Running")}
    pods[PodName("a", "2")] = ("", "Pending")
    for replica in "ab":  # The scrape's own labels push the pods' aside.
        state, times = (
            exporters.kube_state(pods, {PodName("a", "1"): 3}),
            [timezone.now() - timedelta(minutes=1), timezone.now()],
        )
        feed.push_each(state, times, instance=replica, namespace="monitoring", pod=replica, node="node2")
    push_traffic(feed, {PodName("a", "1"): 1, PodName("b", "1"): 2})

    def cards(of_busy, of_free):
        return {f"Card {busy}": of_busy, f"Card {1 - busy}": of_free}

    no_pods = dict.fromkeys(["Failed", "Pending", "Succeeded", "Unknown"], "0")
    assert {name: latest(client, name, node=node_id("node1")) for name in PANELS} == {
        "gpu-utilization": cards("50%", "0%"),
        "gpu-memory": cards("6 GiB", "0 MiB"),
        "gpu-temperature": cards("51 °C", "31 °C"),
        "gpu-power": cards("210 W", "55 W"),
        "gpu-sm-clock": cards("1,410 MHz", "210 MHz"),
        "gpu-memory-clock": cards("1,215 MHz", "1,215 MHz"),
        "gpu-xids": {"Any Xid": "0"},
        "host-cpu": {"node1": "25%"},
        "host-memory": {"node1": "50%"},
        "host-disk": {"node1": "40%"},
        "host-disk-traffic": {"Read": "2 MB/s", "Written": "1 MB/s"},
        "host-network": {"Received": "1 MB/s", "Sent": "500 kB/s"},
        "pods": no_pods | {"Running": "1"},
        "pod-restarts": {"All pods": "3", "a/1": "3"},
        "pod-network": {"a/1": "3 MB/s"},
        "pod-disk-traffic": {"a/1": "7 MB/s"},
    }
    assert latest(client, "gpu-power") == {f"node1 #{busy}": "210 W", f"node1 #{1 - busy}": "55 W"}
    assert latest(client, "host-cpu") == {"Mean": "25%", "Highest host": "25%", "Lowest host": "25%"}
    assert latest(client, "host-network") == {"Received": "2 MB/s", "Sent": "1 MB/s"}
    assert latest(client, "pods") == no_pods | {"Running": "2", "Pending": "1"}
    assert latest(client, "host-memory", range="30d")["Mean"] == "50%"
    assert "No data in this range" in visit(client, f"{PAGE}panels/gpu-power/?node={node_id('node2')}")


def test_a_large_fleet_has_three_lines_and_another_clusters_cards_are_not_in_them(world, client, feed, monkeypatch):
    world.set_nodes(*(node(f"node{number}", cards=4) for number in range(5)))
    world.lab.card_percent = {"GPU-node3-1": 100, "GPU-node4-0": 60}
    other = Feed(*world.add_cluster("other", node("elsewhere", cards=1)))
    scrape(world, feed, minutes=1)
    other.catch_up()
    assert latest(client, "gpu-utilization") == {"Mean": "8%", "Highest card": "100%", "Lowest card": "0%"}
    assert latest(client, "gpu-utilization", node=node_id("node4"))["Card 0"] == "60%"
    monkeypatch.setattr(plotting, "MOST_CARD_COLUMNS", 20 * 30)
    assert lines(client, "gpu-utilization")["Mean"] == [None] * 29 + ["8%"]


@pytest.mark.parametrize(
    "scraping",
    [
        {"jobs": {"hami"}},
        {"jobs": {"hami"}, "hami_names": "old"},
        {"jobs": {"dcgm"}, "hostname_label": "hostname"},
    ],
)
def test_either_exporter_alone_gives_use_and_memory(world, alice, client, feed, scraping):
    world.set_nodes(node("node1", cards=1))
    work(world, alice, count=1, percent=70, gib=3)
    vars(feed).update(scraping)
    scrape(world, feed, minutes=1)
    assert latest(client, "gpu-utilization", node=node_id("node1")) == {"Card 0": "70%"}
    assert latest(client, "gpu-memory") == {"node1 #0": "3 GiB"}
    assert "70% busy 3 of 40 GiB" in visit(client, f"{PAGE}cards/")
    needs_dcgm = "Prometheus has to scrape dcgm-exporter." in visit(client, f"{PAGE}panels/gpu-xids/")
    assert needs_dcgm == (scraping["jobs"] == {"hami"})


def test_duplicates_count_once_and_mig_instances_add_up_their_memory(world, client, feed):
    plain, split = {"GPU-node1-0": CardUsage(40, 2 * GIB)}, {"GPU-node1-1": CardUsage(80, 3 * GIB)}
    for pod in ("one", "another"):
        feed.push(exporters.dcgm(plain, node="x", pod=pod) + exporters.dcgm(split, node="x", mig=True, pod=pod))
    feed.push(exporters.hami({"GPU-node1-1": CardUsage(0, 0)}))
    assert latest(client, "gpu-utilization") == {"node1 #0": "40%", "node1 #1": "80%"}
    assert latest(client, "gpu-memory") == {"node1 #0": "2 GiB", "node1 #1": "6 GiB"}
    assert latest(client, "gpu-power") == {"node1 #0": "179 W", "node1 #1": "303 W"}


def test_a_false_zero_and_a_drivers_code_for_no_value_are_not_drawn(client, feed):
    under_mig = exporters.dcgm({"GPU-node1-0": CardUsage(80, GIB)}, node="node1", mig=True).splitlines()
    feed.push("\n".join(line for line in under_mig if "ENGINE_ACTIVE" not in line))
    feed.push(exporters.hami({"GPU-node1-0": CardUsage(0, 0), "GPU-node1-1": CardUsage(2147483634, 0)}))
    assert "No data in this range" in visit(client, f"{PAGE}panels/gpu-utilization/")


def test_a_gap_in_the_scrapes_is_a_gap_in_the_line(world, client, feed):
    scrape(world, feed, minutes=1)
    world.clock.shift(timedelta(minutes=4))
    feed.skip()
    scrape(world, feed, minutes=1)
    assert lines(client, "gpu-power")["node1 #0"][-8:] == ["55 W"] + [None] * 5 + ["55 W"] * 2


@pytest.mark.parametrize(
    ("own_name", "target"),
    [
        (ODD_NAME, {"instance": "10.0.0.7:9100"}),
        ("other", {"node": ODD_NAME}),
        ("other", {"instance": f"{ODD_NAME}:9100"}),
    ],
)
def test_a_host_is_found_by_its_name_whatever_that_holds(world, client, feed, own_name, target):
    name = ODD_NAME
    world.set_nodes(node(name, cards=1), node("aXb"))
    feed.push(exporters.node_exporter(node=own_name, uptime_seconds=1000), **target)
    feed.push(exporters.dcgm({f"GPU-{name}-0": CardUsage(0, 0)}, node=name))
    assert latest(client, "host-memory", node=node_id(name)) == {name: "50%"}
    assert latest(client, "gpu-power", node=node_id(name)) == {"Card 0": "55 W"}
    for panel in ("host-memory", "pods"):
        assert "No data in this range" in visit(client, f"{PAGE}panels/{panel}/?node={node_id('aXb')}")


def test_the_map_says_who_holds_each_card_how_busy_it_is_and_how_healthy(world, alice, client, feed):
    world.set_nodes(node("node1", cards=1))
    work(world, alice, share=0.25, percent=0, name="<i>thesis</i>")
    sick = node("node2", cards=1)
    world.set_nodes(node("node1", cards=1), replace(sick, devices=(replace(sick.devices[0], healthy=False),)))
    scrape(world, feed, minutes=1)
    feed.push(exporters.dcgm({"GPU-node2-0": CardUsage(0, 0)}, node="node2", xid=79))
    feed.push(exporters.dcgm({"GPU-node1-0": CardUsage(0, 0)}, node="node1", xid=31))  # No trouble of the card's.
    world.run_task("check_health")

    page = visit(client, f"{PAGE}cards/")
    assert "All 2 In trouble 1 Held but idle 1 Free 0" in page
    assert "Card 0 0% busy 1 of 40 GiB 31 °C <i>thesis</i> 25% alice@example.org" in page
    assert "Unhealthy Xid 79 Not held" in page
    assert "thesis" not in visit(client, f"{PAGE}cards/?show=troubled")
    assert latest(client, "gpu-xids") == {"Any Xid": "2", "Xid 31": "1", "Xid 79": "1"}


def test_without_prometheus_the_map_reads_the_monitor_and_the_charts_say_what_they_need(world, alice, client):
    work(world, alice, count=1, percent=70)
    assert "Nothing measures this cluster's cards" in visit(client, f"{PAGE}cards/")
    world.lab.has_monitor = True
    assert "70% busy" in visit(client, f"{PAGE}cards/")
    for path in (PAGE, f"{PAGE}panels/pods/"):
        assert "Charts need a Prometheus" in visit(client, path)


def test_a_prometheus_that_is_down_gives_a_message(world, alice, client):
    world.start(alice, count=1)
    Cluster.objects.update(prometheus_url=f"http://127.0.0.1:{free_port()}")
    for path in ("cards/", "panels/gpu-power/", f"panels/host-cpu/?node={node_id('node1')}"):
        assert "Prometheus cannot be reached" in visit(client, PAGE + path)
    page = visit(client, f"{PAGE}cards/")
    assert ("alice@example.org" in page, "No data" in page, "busy" in page) == (True, True, False)


def test_a_slow_prometheus_is_given_up_on_and_the_page_itself_never_asks_it(client, monkeypatch):
    monkeypatch.setattr(plotting, "PATIENCE_SECONDS", 0.1)
    is_over = threading.Event()
    with web_server(lambda _: (is_over.wait(30) and 200, "", {})) as slow:
        Cluster.objects.update(prometheus_url=slow.url)
        assert "GPU utilization" in visit(client, PAGE)
        assert slow.requests == []
        assert "did not answer in 0.1 s" in visit(client, f"{PAGE}panels/gpu-power/")
        is_over.set()


@pytest.mark.parametrize("query", ["range=5y", "node=node1%22%7D", "cluster=", "show=x", "page=0"])
def test_a_filter_that_names_nothing_is_refused(client, query):
    for path in ("", "cards/", "panels/pods/"):
        assert "This address has no valid" in visit(client, f"{PAGE}{path}?{query}", status=400)


def test_only_a_known_panel_can_be_asked_for(client):
    assert client.get(f"{PAGE}panels/up/").status_code == 404


def test_changing_the_cluster_forgets_the_node(world, client):
    other, _ = world.add_cluster("other", node("elsewhere", cards=1))
    assert Device.objects.get(node__cluster=other).pk in visit(
        client, f"{PAGE}?cluster={other.pk}&node={node_id('node1')}"
    ).values_of("id")


def test_the_map_is_paged_and_takes_no_more_queries_for_a_larger_fleet(world, alice, client):
    world.start(alice, share=0.1)
    few = count_queries(client, f"{PAGE}cards/")
    world.set_nodes(*(node(f"node{number}", cards=2) for number in range(1, 31)))
    for _ in range(3):
        world.start(alice, share=0.1)
    assert count_queries(client, f"{PAGE}cards/") == few
    assert "Nodes 25 to 30 of 30" in visit(client, f"{PAGE}?page=3")


def test_the_admins_index_leads_there_even_before_there_is_a_cluster(client):
    Cluster.objects.update(retired_at=timezone.now())
    assert PAGE in visit(client, "/admin/").values_of("href")
    assert "There is no cluster yet" in visit(client, PAGE)
