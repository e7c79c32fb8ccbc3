"""What a real Prometheus stores and records, with the stack's configuration and with the ServiceMonitors."""

import json
import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import timedelta

import pytest
import requests
import yaml
from django.utils import timezone

from apps.fleet.models import Cluster
from apps.metrics import backends, sources
from apps.metrics.prometheus import Prometheus
from apps.monitoring.console import host_queries
from apps.monitoring.console.card_queries import CardQueries
from apps.monitoring.console.pod_queries import PodQueries
from apps.monitoring.tenants import series
from apps.runtimes import exporters
from apps.runtimes.series import Window
from tests.monitoring.stack import shipped
from tests.monitoring.stack.fleet import ANNA, ANNAS_OTHER, BEN, GIB, MALLORY, NODES, Fleet
from tests.support.prometheus import running_prometheus
from tests.support.waiting import wait_for

pytestmark = pytest.mark.embedded

HURRIED = {"scrape_interval": "500ms"}
TOKEN = "for-prometheus"
MINUTE = timedelta(minutes=1)
BOTH_WAYS = pytest.mark.parametrize("way", ["stack", "monitors"])


def stack_config(fleet, folder):
    """As shipped, but for the pace, and for where the API server and the pod's files are."""
    (folder / "token").write_text(TOKEN)
    (folder / "targets.yaml").write_text(json.dumps([{"targets": [f"{fleet.of('gshare')[0].server.url}/"]}]))
    text = re.sub("/etc/gshare|/var/run/secrets/kubernetes.io/serviceaccount", str(folder), shipped.config_text())
    config = yaml.safe_load(text)
    for job in [*config["scrape_configs"], *config["alerting"]["alertmanagers"]]:
        for discovery in job.get("kubernetes_sd_configs", []):
            discovery["api_server"] = fleet.api.url
    return config | {"scrape_configs": [job | HURRIED for job in config["scrape_configs"]]}


def monitors_config(fleet):
    """Each target starts with the labels that the Prometheus Operator gives it, which name the exporter."""

    def group(target):
        labels = {"namespace": "monitoring", "service": "exporter", "endpoint": "metrics", "job": "exporter"}
        if target.pod:
            labels |= {"pod": "exporter-0", "container": "exporter", "__meta_kubernetes_pod_node_name": target.node}
        elif target.node:
            labels["node"] = target.node
        else:
            labels = {}  # A ScrapeConfig's gets none.
        return {"targets": [target.address], "labels": labels}

    jobs = {job["job_name"]: job for job in map(shipped.as_job, shipped.MONITORS)}
    found = [job | HURRIED | {"static_configs": list(map(group, fleet.of(name)))} for name, job in jobs.items()]
    return {"scrape_configs": found}


class Store(Prometheus):
    """Read at one moment, since on a busy machine any later scrape may time out and end its target's series."""

    def __init__(self, url):
        super().__init__(backends.Store(Cluster(prometheus_url=url)))
        self.url, self.moment = url, timezone.now()

    def values(self, query, *labels, at=None):
        found = self.instant(query, at=at or self.moment)
        return {tuple(each.labels.get(label, "") for label in labels): each.samples[0].value for each in found}

    def api(self, path):
        return requests.get(f"{self.url}/api/v1/{path}", timeout=10).json()["data"]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    shipped.discovering_prometheus()  # Only Linux, where that is, answers at every loopback address.
    with Fleet(tmp_path_factory.mktemp("fleet")) as fleet:
        yield fleet


@pytest.fixture(scope="module")
def stores(fleet, tmp_path_factory):
    """Both at once, since Prometheus takes five seconds to start on its targets."""
    folder = tmp_path_factory.mktemp("prometheus")
    rules = yaml.safe_load(shipped.in_stack("ConfigMap", "prometheus")["data"]["rules.yaml"])
    (folder / "rules.yaml").write_text(json.dumps({"groups": [each | {"interval": "1s"} for each in rules["groups"]]}))
    configs = {"stack": stack_config(fleet, folder), "monitors": monitors_config(fleet)}

    def start(config):
        config = config | {"rule_files": [str(folder / "rules.yaml")]}
        store = Store(stack.enter_context(running_prometheus(program=shipped.discovering_prometheus(), **config)))

        def has_recorded():
            store.moment = timezone.now() - timedelta(seconds=0.6)
            everyone = f">= {len(fleet.targets)}"
            # A target's scrapes come one after another, so a later sample means that none before it is under way.
            is_over = f"count(timestamp(up) > {store.moment.timestamp()}) {everyone}"
            # The rules last ran when every target had been read, and none has failed since.
            is_whole = f"count(min_over_time(up[1700ms]) == 1 and up offset 1200ms == 1) {everyone}"
            is_recorded = f"count(timestamp({series.POWER}) > time() - 1) >= 4 and count({series.REQUESTS} > 0) == 2"
            return store.values(is_over, at=timezone.now()) and store.values(f"{is_whole} and {is_recorded}")

        wait_for(has_recorded, timeout=90, what=lambda: f"scrapes and rules: {store.values('up', 'job', 'instance')}")
        return store

    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        yield dict(zip(configs, pool.map(start, configs.values()), strict=True))


@pytest.fixture
def store(stores, way):
    return stores[way]


@BOTH_WAYS
def test_namespace_pod_and_node_name_the_workload(store):
    def on_their_nodes(*pods):
        return {(*pod, NODES[pod]) for pod in pods}

    by_job = defaultdict(set)
    for job, *workload in store.values('{job!="", pod!=""}', "job", "namespace", "pod", "node"):
        by_job[job].add(tuple(workload))

    assert by_job == {
        "dcgm-exporter": on_their_nodes(MALLORY),
        "hami": on_their_nodes(ANNA, BEN, ANNAS_OTHER),
        "gshare": on_their_nodes(ANNA, BEN, ANNAS_OTHER),
        "cadvisor": on_their_nodes(*NODES),
        "kube-state-metrics": on_their_nodes(*NODES) | {(*pod, "") for pod in NODES},  # A phase has no node.
    }
    assert set(store.api("label/namespace/values")) == {pod.namespace for pod in NODES}


@BOTH_WAYS
def test_a_card_has_its_nodes_name_however_the_exporter_spells_it(store):
    assert store.values(exporters.DCGM_PERCENT, "UUID", "node", "Hostname", "hostname") == {
        ("GPU-1", "node1", "node1", ""): 50,
        ("GPU-2", "node2", "node2", ""): 10,
        ("GPU-3", "node2", "node2", ""): 99,
    }


@BOTH_WAYS
def test_a_tenants_pod_labels_cannot_pass_her_card_off_as_anothers(store):
    believed = {*exporters.NAMESPACE_LABELS, *exporters.POD_LABELS, *exporters.CONTAINER_LABELS, *exporters.NODE_LABELS}

    assert believed & set(store.api("labels")) == {"namespace", "pod", "container", "node", "Hostname"}
    assert store.values(f'{series.SHARE}{{UUID="GPU-3"}}', "namespace", "pod") == {MALLORY: 1}


def test_a_tenants_copy_of_an_exporter_is_never_asked_even_at_an_ended_exporters_address(fleet, stores):
    active = {target["discoveredLabels"]["__address__"] for target in stores["stack"].api("targets")["activeTargets"]}

    assert len(active) == len(fleet.targets)
    assert {impostor.job for impostor in fleet.impostors} == {target.job for target in fleet.targets if target.pod}
    assert [impostor.pod["metadata"] for impostor in fleet.impostors if impostor.server.requests] == []


@BOTH_WAYS
def test_series_that_would_only_fill_the_volume_are_dropped(store):
    assert not store.values('{__name__=~".+_bucket|Device_memory_desc_of_container"} or {job="cadvisor", id="/"}')


@BOTH_WAYS
def test_the_rules_give_each_tenant_its_own_figures(store):
    def of_pods(name):
        return store.values(name, "namespace", "pod")

    assert of_pods(series.SHARE) == {ANNA: 0.25, BEN: 0.5, ANNAS_OTHER: 0.125, MALLORY: 1}
    assert of_pods(series.CARD_UTILIZATION) == {ANNA: 20, BEN: 30, ANNAS_OTHER: 10, MALLORY: 99}
    assert of_pods(series.POWER)[BEN] == pytest.approx(0.5 * (55 + 50 * 3.1))
    # Anna's are ingress-nginx's, and Ben's are Traefik's.
    assert set(store.values(f"{series.REQUESTS} > 0", "namespace")) == {(ANNA.namespace,), (BEN.namespace,)}


@BOTH_WAYS
def test_gshares_own_queries_read_it(store):
    now = store.moment
    cards, hosts = sources.recorded_cards(store, Window(now, now)), sources.recorded_pods(store, Window(now, now))
    users = {(uuid, pod): use.percent for uuid, card in cards.items() for pod, use in card.users.items()}

    assert users == {("GPU-1", ANNA): 20, ("GPU-1", BEN): 30, ("GPU-2", ANNAS_OTHER): 10}
    assert {pod: use.memory_bytes for pod, use in hosts.items()} == dict.fromkeys(NODES, GIB)
    assert store.values(CardQueries(store, MINUTE).utilization(), "UUID")["GPU-3",] == 99
    assert store.values(PodQueries(store, MINUTE, "node1").by_phase(), "phase")["Running",] == 2
    assert host_queries.instances_of(store, "node2", at=now, within=MINUTE) == ["node2"]


def test_the_stack_sends_gshare_its_token_and_finds_an_alertmanager(fleet, stores):
    [gshare] = fleet.of("gshare")

    assert f"Bearer {TOKEN}" in {headers.get("Authorization") for _, headers in gshare.server.requests}
    found = wait_for(lambda: stores["stack"].api("alertmanagers")["activeAlertmanagers"], what="an Alertmanager")
    assert found == [{"url": f"{fleet.alertmanager.server.url}/api/v2/alerts"}]
