"""The shipped files on a real cluster, with gShare outside it and holding only the rights that they give it."""

import json
import re
import shutil
import subprocess
import time
import uuid
from datetime import datetime
from urllib.parse import urlencode

import pytest
import yaml

from tests.monitoring.delivery import busy_cluster
from tests.monitoring.delivery.definition import FOLDER
from tests.monitoring.delivery.scene import STALE, stored
from tests.runtimes.kubernetes.manual import documented_role
from tests.support import needs, remote_write
from tests.support.lab import STATE, LabCluster
from tests.support.prometheus import running_prometheus
from tests.support.server import CHECKOUT
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.cluster, pytest.mark.postgres]

IMAGE = "kubelab.test/prometheus:1"
EVERYTHING = '{__name__!=""}'
PODS = ["team-prometheus-0", "team-prometheus-1"]


def build_image(folder):
    """This machine's Prometheus, and the libraries that it is linked with."""
    if (STATE / "images/kubelab.test_prometheus_1.tar").exists():
        return
    program = needs.program("prometheus")
    linked = re.findall(r"/\S+", subprocess.run(["ldd", program], capture_output=True, text=True).stdout)
    for path in [program, *linked]:
        (copy := folder / "root" / path.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    (folder / "Dockerfile").write_text(f'FROM scratch\nCOPY root /\nENTRYPOINT ["{program}"]\n')
    subprocess.run([CHECKOUT / "tests/kubelab/kubelab", "build", IMAGE, "--quiet", folder], check=True)


class Team:
    def __init__(self, lab, folder):
        self.lab, self.folder, self.namespace = lab, folder, f"team-{uuid.uuid4().hex[:8]}"

    def kubectl(self, *arguments, **options):
        return self.lab.kubectl("-n", self.namespace, *arguments, **options)

    def gshares_kubeconfig(self):
        """With the manual's role, bound here, and the definition's, whose binding is pointed at this account."""
        *shipped, binding = yaml.safe_load_all((FOLDER / "crd.yaml").read_text())
        binding["subjects"][0]["namespace"] = self.namespace
        name = {"metadata": {"name": self.namespace}}
        usual = [documented_role() | name, binding | name | {"roleRef": binding["roleRef"] | name["metadata"]}]
        account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "gshare"}}
        restricted = {"name": self.namespace, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
        namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": restricted}
        self.made = {"apiVersion": "v1", "kind": "List", "items": [namespace, account, *shipped, binding, *usual]}
        self.kubectl("apply", "-f", "-", manifest=self.made)
        self.kubectl("wait", "--for=condition=Established", "crd/metricaccesses.gshare.io")
        document = json.loads(self.kubectl("config", "view", "--minify", "--flatten", "-o", "json"))
        document["users"][0]["user"] = {"token": self.kubectl("create", "token", "gshare").strip()}
        (path := self.folder / "gshare.json").write_text(json.dumps(document))
        return path

    def apply_example(self):
        """As shipped, but for the image, a shorter interval, and all of the team's metrics."""
        text = re.sub("image: .*", f"image: {IMAGE}", (FOLDER / "tenant-prometheus.yaml").read_text())
        text = text.replace("    interval: 30s", "    interval: 5s").replace("# metrics:", "metrics: ['.+']")
        (path := self.folder / "team.yaml").write_text(text)
        self.kubectl("apply", "-f", path)

    def delivery(self):
        return (
            self.lab.get("-n", self.namespace, "metricaccess/team-prometheus").get("status", {}).get("remoteWrite", {})
        )

    def wait_for_both(self, until):
        def have_arrived():
            replicas = (status := self.delivery()).get("replicas", [])
            reached = [datetime.fromisoformat(each["deliveredUntil"]).timestamp() >= until for each in replicas]
            return reached == [True, True] and "lastError" not in status and status

        return wait_for(have_arrived, timeout=150, interval=1, what=lambda: f"delivery: {self.delivery()}")

    def ask(self, pod, query, at):
        proxy = f"/api/v1/namespaces/{self.namespace}/pods/{pod}:9090/proxy"
        answer = self.kubectl("get", "--raw", f"{proxy}/api/v1/query?{urlencode({'query': query, 'time': at})}")
        results = json.loads(answer)["data"]["result"]
        return {tuple(sorted(each["metric"].items())): each.get("values") for each in results}


@pytest.fixture
def team(tmp_path):
    team = Team(LabCluster(1), tmp_path)
    build_image(tmp_path)
    team.kubeconfig = team.gshares_kubeconfig()
    yield team
    team.kubectl("delete", "--wait=false", "-f", "-", manifest=team.made)


@pytest.mark.parametrize(("outage_seconds", "neighbours"), [(5, 2), pytest.param(60, 24, marks=pytest.mark.soak)])
def test_one_file_fills_two_replicas_and_one_that_was_stopped_catches_up(server, team, outage_seconds, neighbours):
    server.env["GSHARE_DELIVERY_LAG_SECONDS"] = "0"  # The samples are stored ahead of their time.
    labelled = busy_cluster.label_sets([team.namespace, *(f"neighbour-{number}" for number in range(neighbours))])
    ours = [labels for labels in labelled if ("namespace", team.namespace) in labels]
    with running_prometheus() as source:
        team.apply_example()  # First, so that its pods start while gShare does.
        began = int(time.time())
        busy_cluster.record(source, labelled, [began + 0.123 + second for second in range(0, 400, 5)])
        api = server.start().api()
        kubeconfig = team.kubeconfig.read_text()
        cluster = api.post("/clusters", {"name": "lab", "kubeconfig": kubeconfig, "prometheus_url": source})
        group = api.post("/groups", {"name": "Vision"})
        binding = {"group": group["id"], "cluster": cluster["id"], "namespace": team.namespace}
        # The namespace is new, so its history would otherwise be too short for a query's lookback.
        api.post("/namespace-bindings", binding | {"history_from": "2020-01-01T00:00:00Z"})
        assert team.wait_for_both(until=began + 5)["seriesDelivered"] == len(ours)

        team.kubectl("scale", "statefulset/team-prometheus", "--replicas=1")
        team.kubectl("wait", "--for=delete", f"pod/{PODS[1]}", "--timeout=90s")
        stopped_at = int(time.time()) + 2
        brief = (("__name__", "brief"), ("namespace", team.namespace))
        remote_write.send(source, {brief: [(stopped_at * 1000 + 500, 1.0), (stopped_at * 1000 + 1500, STALE)]})
        time.sleep(outage_seconds)
        wait_for(lambda: PODS[1] in team.delivery().get("lastError", ""), interval=1, what="the status to tell")
        team.kubectl("scale", "statefulset/team-prometheus", "--replicas=2")
        end = stopped_at + outage_seconds + 2
        assert "lastGap" not in team.wait_for_both(until=end)
        team.kubectl("delete", "metricaccess/team-prometheus")

        # Delivery begins when gShare first sees the resource, which may be after the first scrapes.
        first, second = (team.ask(pod, f"{EVERYTHING}[1h]", at=end) for pod in PODS)
        since = min(samples[0][0] for samples in first.values())
        wanted = stored(source, f'{{namespace="{team.namespace}"}}', at=end, span=f"{int(end - since) + 1}s")
        assert (
            first == second == {tuple(sorted([*labels, ("cluster", "lab")])): each for labels, each in wanted.items()}
        )
        assert len(first) == len(ours) + 1
        for pod in PODS:
            assert [len(team.ask(pod, "brief", at=at)) for at in (stopped_at + 0.9, end)] == [1, 0]
        print(f"{len(labelled):,} series in the cluster, and {len(ours)} in each replica")

        wait_for(lambda: not api.results("/metric-access"), interval=0.5, what="the delivery to end")
    assert "Traceback" not in server.output()
