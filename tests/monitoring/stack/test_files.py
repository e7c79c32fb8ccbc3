import csv
import json
import re
import subprocess

import pytest
import yaml

from apps.monitoring import scraped
from apps.monitoring.dashboards import DASHBOARDS
from apps.monitoring.needs import empty_panels, with_recorded
from apps.runtimes.kubernetes import manifests
from tests.monitoring.stack import shipped
from tests.monitoring.stack.shipped import FOLDER, STACK, in_stack
from tests.support import needs
from tests.support.server import CHECKOUT

pytestmark = pytest.mark.embedded

COUNTERS = (FOLDER / "dcgm-counters.csv").read_text()
NAMESPACE_NAME = "kubernetes.io/metadata.name"


def test_the_generated_files_are_up_to_date():
    [counters] = shipped.documents(FOLDER / "talos/dcgm-counters.yaml")

    assert shipped.kustomized(FOLDER) == STACK, "Run `make monitoring-manifests`."
    assert counters["data"] == {"dcgm-metrics.csv": COUNTERS}, "Run `make monitoring-manifests`."


def test_promtool_accepts_the_configuration_as_the_pod_mounts_it(tmp_path):
    files = in_stack("ConfigMap", "prometheus")["data"]
    volumes = in_stack("Deployment", "prometheus")["spec"]["template"]["spec"]["volumes"]
    for item in next(volume["configMap"]["items"] for volume in volumes if "configMap" in volume):
        (path := tmp_path / item["path"]).parent.mkdir(exist_ok=True)
        path.write_text(files[item["key"]])
    (tmp_path / "token").touch()
    config = yaml.safe_load(re.sub(r"/\S+/token", str(tmp_path / "token"), files["prometheus.yml"]))
    for job in [*config["scrape_configs"], *config["alerting"]["alertmanagers"]]:
        job.pop("kubernetes_sd_configs", None)  # Debian's promtool does not know it. test_scraping.py runs it.
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))

    said = shipped.run(needs.program("promtool"), "check", "config", tmp_path / "prometheus.yml")

    assert "1 rule files found" in said


def test_the_monitors_look_where_the_stack_does_and_keep_the_same():
    config = yaml.safe_load(shipped.config_text())
    defaults = {"scrape_interval": config["global"]["scrape_interval"], "metric_relabel_configs": []}
    jobs = {job["job_name"]: defaults | job for job in config["scrape_configs"]}

    assert {shipped.as_job(monitor)["job_name"] for monitor in shipped.MONITORS} == set(jobs)
    for monitor in shipped.MONITORS:
        job = jobs[(as_job := shipped.as_job(monitor))["job_name"]]
        assert {key: as_job[key] for key in defaults} == {key: job[key] for key in defaults}
        for discovery in job.get("kubernetes_sd_configs", []):
            namespaces = discovery["namespaces"]["names"] if discovery["role"] == "pod" else ["kube-system"]
            assert monitor["spec"]["namespaceSelector"] == {"matchNames": namespaces}


def test_the_manuals_overlay_builds(tmp_path):
    overlay = re.search(r"# my-site/.*?(?=```)", (CHECKOUT / "docs/operate/monitoring.md").read_text(), re.DOTALL)[0]
    (tmp_path / "my-site").mkdir()
    (tmp_path / "my-site/kustomization.yaml").write_text(overlay)
    (tmp_path / "deploy").symlink_to(FOLDER.parent)

    [changed] = [each for each in shipped.kustomized(tmp_path / "my-site") if each not in STACK]

    assert changed["spec"]["template"]["spec"]["runtimeClassName"] == "nvidia"


def test_dcgm_exporter_can_parse_its_counters():
    rows = list(csv.reader((line for line in COUNTERS.splitlines() if line[:1] not in "#"), skipinitialspace=True))

    assert [row for row in rows if len(row) != 3 or row[1] not in ("gauge", "counter", "label")] == []
    assert len({name for name, _, _ in rows}) == len(rows)


def test_every_image_is_pinned():
    texts = [(FOLDER / name).read_text() for name in ("monitoring-stack.yaml", "talos/driver-compat.yaml")]
    images = re.findall(r"image: (\S+)", "".join(texts))

    assert len(images) == 6
    assert [image for image in images if not re.search(r":v?\d+\.\d+", image)] == []


def may_connect(caller, workload):
    """By the rules of NetworkPolicy, which the lab does not enforce. `caller` has a pod's namespace's labels."""

    def picks(selector, labels):
        expressions = selector.get("matchExpressions", [])
        assert {each["operator"] for each in expressions} <= {"In"}
        is_among = all(labels.get(each["key"]) in each["values"] for each in expressions)
        return is_among and selector.get("matchLabels", {}).items() <= labels.items()

    def is_caller(peer):
        own_namespace = {"matchLabels": {NAMESPACE_NAME: "monitoring"}}
        return picks(peer.get("namespaceSelector", own_namespace), caller) and picks(peer.get("podSelector", {}), {})

    def admits(rule):
        is_open = not rule.get("ports") or port in [each["port"] for each in rule["ports"]]
        return is_open and (not rule.get("from") or any(map(is_caller, rule["from"])))

    pod = workload["spec"]["template"]
    port = pod["spec"]["containers"][0]["ports"][0]["containerPort"]
    policies = [each["spec"] for each in STACK if each["kind"] == "NetworkPolicy"]
    policies = [policy for policy in policies if picks(policy["podSelector"], pod["metadata"]["labels"])]
    return not policies or any(admits(rule) for policy in policies for rule in policy["ingress"])


@pytest.mark.parametrize(
    ("caller", "reachable"),
    [
        ({NAMESPACE_NAME: "gshare-vision", manifests.GROUP_LABEL: "grp_1"}, set()),
        ({NAMESPACE_NAME: "training"}, set()),  # A bound namespace has no label of gShare's.
        ({NAMESPACE_NAME: "gshare"}, {"prometheus"}),
        ({NAMESPACE_NAME: "monitoring"}, {"prometheus", "kube-state-metrics", "dcgm-exporter"}),
    ],
)
def test_the_policies_keep_tenants_out_and_let_gshare_in(caller, reachable):
    workloads = [each for each in STACK if each["kind"] in ("Deployment", "DaemonSet")]
    covered = [each for each in workloads if not each["spec"]["template"]["spec"].get("hostNetwork")]

    assert {each["metadata"]["name"] for each in covered if may_connect(caller, each)} == reachable


def test_each_dashboard_has_a_config_map_for_grafanas_sidecar():
    config_maps = shipped.dashboard_config_maps()
    files = {name: text for each in config_maps for name, text in each["data"].items()}

    assert files == {path.name: path.read_text() for path in FOLDER.glob("dashboards/*.json")}
    assert [each["metadata"]["labels"] for each in config_maps] == [{"grafana_dashboard": "1"}] * len(files)


def test_grafanas_data_source_is_the_stacks_prometheus():
    [source] = yaml.safe_load(in_stack("ConfigMap", "grafana-datasource")["data"]["gshare.yaml"])["datasources"]
    service = in_stack("Service", "prometheus")
    host = "{name}.{namespace}.svc".format(**service["metadata"])

    assert source["url"] == f"http://{host}:{service['spec']['ports'][0]['port']}"
    assert source["jsonData"]["timeInterval"] == yaml.safe_load(shipped.config_text())["global"]["scrape_interval"]


def test_on_talos_the_driver_is_copied_to_where_the_operator_is_told_to_look(tmp_path):
    names = ("gpu-operator-values", "driver-compat", "dcgm-counters")
    values, daemons, counters = shipped.documents(*(FOLDER / f"talos/{name}.yaml" for name in names))
    pod = daemons["spec"]["template"]["spec"]
    [copy], source, target = pod["initContainers"], tmp_path / "local", tmp_path / "driver"
    for name in ("bin/nvidia-smi", "glibc/usr/lib/libnvidia-ml.so.580.1"):
        (source / name).parent.mkdir(parents=True)
        (source / name).write_text(name)

    def boot():
        environment = {"FROM": source, "TO": target, "PATH": "/usr/bin:/bin"}
        return subprocess.run([*copy["command"], *copy["args"]], env=environment, capture_output=True).returncode

    assert boot() != 0
    (source / "glibc/usr/lib/libnvidia-ml.so.1").symlink_to("libnvidia-ml.so.580.1")
    assert (boot(), boot()) == (0, 0)
    assert (target / "usr/lib64/libnvidia-ml.so.1").read_text().endswith("580.1")
    assert (target / "usr/bin/nvidia-smi").stat().st_mode & 0o111
    assert {"name": "driver", "hostPath": {"path": values["hostPaths"]["driverInstallDir"]}} in pod["volumes"]
    assert values["dcgmExporter"]["config"]["name"] == counters["metadata"]["name"]


def test_the_talos_readme_says_which_fields_each_dashboard_needs():
    fields = [expected.names[0] for expected in scraped.DCGM.series]
    emptied = {field: dict(empty_panels(with_recorded(scraped.NAMES - {field}))) for field in fields}
    rows = re.findall(r"(?m)^\| `(gpu-\w+)` \|(.*)", (FOLDER / "talos/README.md").read_text())

    assert {uid: {f"DCGM_FI_{name}" for name in re.findall(r"`(\w+)`", row)} for uid, row in rows} == {
        each.uid: {field for field in fields if each.uid in emptied[field]} for each in DASHBOARDS
    }


@pytest.mark.parametrize(
    ("url", "token", "advice"),
    [
        ("gshare.example.org", "secret", "GSHARE_URL has to be like"),
        ("https://example.org/gshare", "secret", "with no path"),
        ("https://gshare.example.org", "", "GSHARE_METRICS_TOKEN too"),
    ],
)
def test_deploying_stops_before_it_changes_anything_if_gshare_could_not_be_scraped(url, token, advice):
    settings = ["KUBECTL=echo kubectl", f"GSHARE_URL={url}", f"GSHARE_METRICS_TOKEN={token}"]
    command = [needs.program("make"), "deploy-monitoring", *settings]

    result = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)

    assert result.returncode != 0
    assert advice in result.stdout
    assert "kubectl" not in result.stdout
