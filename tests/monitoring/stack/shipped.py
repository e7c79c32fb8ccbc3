"""What deploy/monitoring ships, and the programs that read it."""

import os
import subprocess
from pathlib import Path

import yaml

from tests.support import needs
from tests.support.server import CHECKOUT

FOLDER = CHECKOUT / "deploy/monitoring"


def documents(*paths):
    return [document for path in paths for document in yaml.safe_load_all(path.read_text())]


STACK = documents(FOLDER / "monitoring-stack.yaml")
MONITORS = documents(*sorted(FOLDER.glob("service-monitors/*.yaml")))


def in_stack(kind, name):
    """A ConfigMap's name may go on with a hash."""
    [found] = [each for each in STACK if each["kind"] == kind and each["metadata"]["name"].startswith(name)]
    return found


def config_text():
    return in_stack("ConfigMap", "prometheus")["data"]["prometheus.yml"]


def as_job(monitor):
    """The parts of a ServiceMonitor or a ScrapeConfig that Prometheus is given, under Prometheus's names for them."""
    [endpoint] = monitor["spec"].get("endpoints", [monitor["spec"]])
    names = {"sourceLabels": "source_labels", "targetLabel": "target_label"}

    def steps(key):
        return [{names.get(field, field): value for field, value in step.items()} for step in endpoint.get(key, [])]

    [name] = [step["replacement"] for step in steps("relabelings") if step.get("target_label") == "job"]
    return {
        "job_name": name,
        "scrape_interval": endpoint.get("interval") or endpoint["scrapeInterval"],
        "scheme": endpoint.get("scheme", "http").lower(),
        "metrics_path": endpoint.get("path", "/metrics"),
        "honor_labels": endpoint.get("honorLabels", False),
        "tls_config": {"insecure_skip_verify": endpoint.get("tlsConfig", {}).get("insecureSkipVerify", False)},
        "relabel_configs": steps("relabelings"),
        "metric_relabel_configs": steps("metricRelabelings"),
    }


def discovering_prometheus():
    """Debian builds Prometheus without Kubernetes discovery, so the lab installs another."""
    path = Path(os.environ.get("KUBELAB_TOOLS", "/opt/kubelab"), "prometheus/bin/prometheus")
    return path if path.exists() else needs.missing(f"{path} is missing: run `tests/kubelab/kubelab install`")


def run(*command, **options):
    result = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def kustomized(folder, *flags):
    return list(yaml.safe_load_all(run(needs.program("kubectl"), "kustomize", *flags, folder)))


def dashboard_config_maps():
    return kustomized(FOLDER / "grafana", "--load-restrictor", "LoadRestrictionsNone")
