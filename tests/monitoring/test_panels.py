"""Every panel's query on a real Prometheus, after 50 minutes of a simulated fleet."""

import math
from datetime import timedelta
from string import Template

import pytest
import requests
from django.utils import timezone
from prometheus_client import generate_latest

from apps.accounts.models import Membership, Role
from apps.metrics.prometheus import prometheus_for
from apps.monitoring import gaps
from apps.monitoring.exporter import GshareCollector
from apps.monitoring.needs import RULES
from apps.runtimes.usage import PodName
from tests.monitoring import shipped
from tests.monitoring.pages import dcgm_fields, kube_node, kube_pod
from tests.support import exporters
from tests.support.fake_cluster import node
from tests.support.prometheus import Feed, running_prometheus

pytestmark = pytest.mark.embedded

GIB = 2**30
MINUTES = 50  # A GPU is called idle only after 48.
NODES = ("node1", "node2")
WAITING = "batch-jobs"  # A namespace whose only pod is pending.


@pytest.fixture
def teams(world, alice):
    """Two nodes with a card each. Alice trains on one, and her other team's idle service shares the other."""
    world.set_nodes(*(node(name, cards=1) for name in NODES))
    serving, rivals = world.new_group("Serving"), world.new_group("Rivals")
    Membership.objects.create(user=alice, role=Role.MEMBER, group=serving)
    sam = world.person("sam", group=rivals)
    for owner, group, size, percent in [
        (alice, world.group, {"count": 1}, 90),
        (alice, serving, {"share": 0.25}, 0),
        (sam, rivals, {"share": 0.5}, 30),
    ]:
        pod = world.lab.pod_of(world.start(owner, name=group.name, group=group, **size))
        pod.gpu_percent, pod.gpu_memory_bytes = percent, GIB
    world.create(alice, name="queued", group=world.group, count=1)
    return world.group.namespace, serving.namespace, rivals.namespace


@pytest.fixture
def fleet(world, teams):
    with running_prometheus() as url:
        feed = Feed(world.cluster, world.lab, url)
        times = [timezone.now() + timedelta(minutes=minute) for minute in range(MINUTES)]
        feed.push_each(steady_pages(world), times)
        for minute, at in enumerate(times):
            feed.push(growing_pages(world, minute, asked_for=teams[1]), at=at, instance="counters")
        world.clock.move_to(times[-1])
        feed.push(pages_that_no_panel_reads(world), instance="others")
        feed.evaluate(RULES)
        yield feed


def steady_pages(world):
    more_fields = {
        "PROF_GR_ENGINE_ACTIVE": 0.5,
        "PROF_PIPE_TENSOR_ACTIVE": 0.3,
        "DEV_MEM_COPY_UTIL": 10,
        "DEV_POWER_MGMT_LIMIT": 400,
        "DEV_ECC_DBE_VOL_TOTAL": 0,
    }
    pages = [generate_latest(GshareCollector()).decode(), "nginx_ingress_controller_build_info 1\n"]
    for name in NODES:
        cards = world.lab.cards_on(name)
        pages += [exporters.hami(cards), exporters.dcgm(cards, node=name), kube_node(name, slots=10, healthy_slots=10)]
        pages += [dcgm_fields(uuid, more_fields) for uuid in cards]
    limits = {"gpu": 1, "gpumem": 10240, "gpucores": 25}
    pages += [kube_pod(pod.spec.ref.pod, "Running", limits, node=pod.spec.node) for pod in world.lab.pods.values()]
    return "".join([*pages, kube_pod(PodName(WAITING, "batch"), "Pending", {"gpu": 2})])


def growing_pages(world, minute, *, asked_for):
    """Each card uses 12 kJ a minute."""
    rates = {"DEV_TOTAL_ENERGY_CONSUMPTION": 12e6, "DEV_POWER_VIOLATION": 6e9, "DEV_THERMAL_VIOLATION": 0}
    counters = {name: rate * minute for name, rate in rates.items()}
    pages = [dcgm_fields(uuid, counters) for name in NODES for uuid in world.lab.cards_on(name)]
    requests_so_far = ("nginx_ingress_controller_requests", {"namespace": asked_for}, 1200 * minute)
    pods = [pod.spec.ref.pod for pod in world.lab.pods.values()]
    restarts = [
        ("kube_pod_container_status_restarts_total", {"namespace": p.namespace, "pod": p.name}, 2) for p in pods
    ]
    traffic = exporters.cadvisor_traffic(dict.fromkeys(pods, 60 * minute))
    return "".join([*pages, traffic, exporters.page([requests_so_far, *restarts])])


def pages_that_no_panel_reads(world):
    pods = {pod.spec.ref.pod: (1, GIB) for pod in world.lab.pods.values()}
    rest = exporters.page([("DCGM_EXP_XID_ERRORS_COUNT", {"UUID": "GPU-node1-0"}, 0), ("kube_service_info", {}, 1)])
    return exporters.node_exporter(node="node1", uptime_seconds=1) + exporters.cadvisor(pods) + rest


def answers(uid, ask, **chosen):
    """Ask as Grafana does, over the last half hour. Returns each panel's latest numbers, by title."""
    dashboard, now, found = shipped.dashboard(uid), timezone.now().timestamp(), {}
    variables = {each["name"]: each.get("allValue") for each in dashboard["templating"]["list"]} | chosen
    for title, target in shipped.targets(dashboard):
        query = Template(target["expr"]).substitute(variables, __range="1799s")
        if target["range"]:
            reply = ask("query_range", {"query": query, "start": now - 1800, "end": now, "step": 60})
        else:
            reply = ask("query", {"query": query, "time": now})
        assert reply.keys() == {"status", "data"}, (uid, title, reply)
        numbers = [float((each.get("value") or each["values"][-1])[1]) for each in reply["data"]["result"]]
        assert numbers, f"{uid}: {title} has no data for {query}"
        assert all(map(math.isfinite, numbers)), (uid, title)
        found.setdefault(title, []).extend(sorted(round(number, 3) for number in numbers))
    return found


def test_every_panel_has_data_and_a_teams_dashboard_has_only_its_own(world, alice, teams, fleet):
    with requests.Session() as http:

        def ask(path, parameters):
            return http.get(f"{fleet.url}/api/v1/{path}", params=parameters, timeout=10).json()

        shown = {uid: answers(uid, ask) for uid in shipped.ADMINS_UIDS}
        choices = {
            variable: ask(f"label/{label}/values", {"match[]": name})["data"]
            for uid in shipped.ADMINS_UIDS
            for variable, (name, label) in shipped.drop_downs(shipped.dashboard(uid)).items()
        }
        of_one_team = answers("gpu-tenants", ask, cluster=fleet.label, namespace=teams[2])
        of_one_node = answers("gpu-performance", ask, Hostname="node2")

    assert choices == {"cluster": [fleet.label], "Hostname": list(NODES), "namespace": sorted([*teams, WAITING])}
    assert [shown["gpu-fleet"][title] for title in ("Cards", "Allocated", "Free")] == [[2], [1.75], [0.25]]
    assert shown["gpu-tenants"]["GPU-hours by tenant"] == [0.125, 0.25, 0.5]
    assert shown["gpu-tenants"]["Energy by tenant"] == [0.025, 0.05, 0.1]
    assert shown["gpu-tenants"]["Utilization by tenant"] == [0, 60, 90]
    waiting = ("Requested of allocatable", "Pending pods", "Queued in gShare")
    assert [shown["gpu-quotas"][title] for title in waiting] == [[1.875], [1], [1]]
    assert (of_one_team["GPU-hours"], of_one_node["Cards"]) == ([0.25], [1])

    # With a second cluster, gShare warns of any query whose answers it cannot merge exactly.
    Feed(*world.add_cluster("east"), fleet.url)
    api = world.api(alice)
    ours = answers("gpu-team", lambda path, parameters: api.get(f"/prometheus/api/v1/{path}", parameters).json())
    assert [ours[title] for title in ("Cards held", "GPU-hours", "Energy")] == [[1.25], [0.625], [0.125]]
    assert ours["Restarts, network and disk"] == [2, 2, 1, 1, 2, 2, 3, 3, 4, 4]

    assert gaps.find(prometheus_for(world.cluster), has_gpus=True) == []
