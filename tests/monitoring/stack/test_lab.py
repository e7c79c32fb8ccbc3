"""`make deploy-monitoring` on the lab. Of the stack's programs only Prometheus runs, since no image can be pulled."""

import json
import os
import re
from urllib.parse import urlencode

import pytest

from apps.runtimes.protocol import HOST_USAGE_CHECK
from tests.end_to_end.journey import quarter_card
from tests.monitoring.stack import shipped
from tests.monitoring.stack.shipped import FOLDER
from tests.support.lab import LabCluster
from tests.support.lab_server import HOST, serving_pods_of
from tests.support.ports import free_port
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.cluster, pytest.mark.embedded]

TOKEN = "for-prometheus"
PROXY = "/api/v1/namespaces/monitoring/services/prometheus:9090/proxy"
PART_OF, STACK_NAME = "app.kubernetes.io/part-of", "gshare-monitoring"
OPERATORS_KINDS = {
    "CiliumNetworkPolicy": "cilium.io/v2",
    "PrometheusRule": "monitoring.coreos.com/v1",
    "ScrapeConfig": "monitoring.coreos.com/v1alpha1",
    "ServiceMonitor": "monitoring.coreos.com/v1",
    "VMRule": "operator.victoriametrics.com/v1beta1",
}


def listed(items):
    return {"apiVersion": "v1", "kind": "List", "items": items}


def write_overlay(folder):
    """The stack as a site would adapt it: other images, and here also a shorter interval."""
    program = {"name": "program", "hostPath": {"path": str(shipped.discovering_prometheus().parent)}}
    mount = {"name": "program", "mountPath": "/lab", "readOnly": True}
    container = {"name": "prometheus", "image": "kubelab.test/busybox:1", "command": ["/lab/prometheus"]}
    pod = {"containers": [container | {"volumeMounts": [mount]}], "volumes": [program]}
    patch = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "prometheus", "namespace": "monitoring"},
    }
    images = re.findall(r"image: (\S+):", (FOLDER / "monitoring-stack.yaml").read_text())
    hurried = {"name": "prometheus", "namespace": "monitoring", "behavior": "merge", "files": ["prometheus.yml"]}
    overlay = {
        "resources": [os.path.relpath(FOLDER, folder)],
        "images": [{"name": image, "newName": "kubelab.test/absent"} for image in images],
        "patches": [{"patch": json.dumps(patch | {"spec": {"template": {"spec": pod}}})}],
        "configMapGenerator": [hurried],
    }
    (folder / "kustomization.yaml").write_text(json.dumps(overlay))
    (folder / "prometheus.yml").write_text(
        re.sub(r"scrape_interval: \w+", "scrape_interval: 1s", shipped.config_text())
    )


def definition(kind, api_version):
    """Without a schema, since the operators' own definitions are not ours to ship."""
    (group, version), plural = api_version.split("/"), re.sub("y$", "ie", kind.lower()) + "s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}", "labels": {PART_OF: STACK_NAME}},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }


@pytest.fixture(scope="module")
def gshare_port():
    return free_port()


@pytest.fixture(scope="module")
def lab(gshare_port, tmp_path_factory):
    lab, overlay = LabCluster(1), tmp_path_factory.mktemp("overlay")
    write_overlay(overlay)
    lab.kubectl("delete", "namespace", "monitoring", "--ignore-not-found")  # An earlier run's may still be going.
    try:
        settings = [f"OVERLAY={overlay}", f"GSHARE_URL=http://{HOST}:{gshare_port}"]
        environment = os.environ | {"KUBECONFIG": str(lab.kubeconfig), "GSHARE_METRICS_TOKEN": TOKEN}
        assert TOKEN not in shipped.run("make", "deploy-monitoring", *settings, env=environment)
        # Now, since the API server holds back requests for a kind that is only seconds old.
        lab.kubectl("apply", "-f", "-", manifest=listed([definition(*each) for each in OPERATORS_KINDS.items()]))
        yield lab
    finally:
        kinds = "namespace,clusterrole,clusterrolebinding,crd"
        lab.kubectl("delete", kinds, "-l", f"{PART_OF}={STACK_NAME}", "--wait=false")


def test_the_api_server_alone_is_admitted_by_its_address(lab):
    policy = lab.get("-n", "monitoring", "networkpolicy/prometheus-from-api-server")["spec"]
    prometheus = lab.get("-n", "monitoring", "deployment/prometheus")["spec"]["selector"]

    assert policy["podSelector"] == prometheus
    assert [rule["from"] for rule in policy["ingress"]] == [[{"ipBlock": {"cidr": f"{HOST}/32"}}]]


@pytest.fixture
def api(lab, server, gshare_port):
    server.port, server.env["GSHARE_METRICS_TOKEN"] = gshare_port, TOKEN
    with serving_pods_of(lab, server) as api:
        yield api


def test_it_collects_a_real_sessions_series_and_gshare_reads_them(lab, api):
    def ask(query):
        answer = lab.kubectl("get", "--raw", f"{PROXY}/api/v1/query?{urlencode({'query': query})}", check=False)
        return json.loads(answer)["data"]["result"] if answer else []

    session = api.wait_until(quarter_card(api), "running")
    [pod] = lab.pods_of(session)
    place = {"namespace": pod["metadata"]["namespace"], "pod": pod["metadata"]["name"], "node": pod["spec"]["nodeName"]}
    matchers = ",".join(f'{label}="{value}"' for label, value in place.items())
    for name in ("container_cpu_usage_seconds_total", "container_memory_working_set_bytes"):
        query = f'{name}{{job="cadvisor",container="session",{matchers}}} > 0'
        wait_for(lambda query=query: ask(query), interval=0.5, what=lambda: f"cAdvisor's series: {ask('up')}")
    share = f'gshare_session_gpu_share{{job="gshare",{matchers}}} == 0.25'
    wait_for(lambda: ask(share), interval=0.5, what=lambda: f"gShare's series: {ask('up')}")

    cluster = f"/clusters/{session['cluster']}"
    api.patch(cluster, {"prometheus_url": "http://prometheus.monitoring.svc:9090"})
    checks = {check["name"]: check["message"] for check in api.post(f"{cluster}/probe")["metric_checks"]}
    assert checks[HOST_USAGE_CHECK] == "Prometheus has cAdvisor's series."
    daemons = lab.get("-n", "monitoring", "daemonsets")["items"]
    placed = {each["metadata"]["name"]: each["status"]["currentNumberScheduled"] for each in daemons}
    assert placed == dict.fromkeys(["dcgm-exporter", "node-exporter"], len(api.results("/nodes")))


def test_the_api_server_accepts_every_manifest(lab):
    # The other parts in stack/ are in monitoring-stack.yaml, with their namespace and labels filled in.
    paths = [path for path in sorted(FOLDER.rglob("*.yaml")) if path.parent.name != "stack"]
    paths.append(FOLDER / "stack/cilium-policy.yaml")
    manifests = [each for each in shipped.documents(*paths) if each.get("kind", "Kustomization") != "Kustomization"]
    manifests += shipped.dashboard_config_maps()
    lab.kubectl("wait", "--for=condition=Established", "crd", "-l", f"{PART_OF}={STACK_NAME}")

    flags = ["--dry-run=server", "--server-side", "--force-conflicts", "--validate=strict"]
    accepted = lab.kubectl("apply", *flags, "-n", "monitoring", "-o", "name", "-f", "-", manifest=listed(manifests))

    assert len(accepted.split()) == len(manifests)
    assert {each["kind"] for each in manifests} > set(OPERATORS_KINDS)
