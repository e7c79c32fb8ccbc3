"""The chart, as `helm template` renders it."""

import subprocess
from functools import cache

import yaml

from tests.install.release import CHART
from tests.support import needs

LEAST = (
    "image.repository=registry.example.org/gshare",
    "image.tag=v1",
    "publicUrl=https://gshare.example.org",
    "localCluster.sessionDomain=*.sessions.example.org",
)
EVERYTHING = ("devicePlugin.enabled=true", "sessions.caBundle.configMap=campus-ca")
CLUSTER_ID = "clu_01ARZ3NDEKTSV4RRFFQ69G5FAV"


def helm(verb, *values, flags=()):
    settings = [f"--set={value}" for value in (*LEAST, *values)]
    name = ["gshare"] if verb == "template" else []
    command = [needs.program("helm"), verb, *name, CHART, "--namespace=gshare", *settings, *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


@cache
def render(*values):
    result = helm("template", *values)
    assert result.returncode == 0, result.stderr
    documents = filter(None, yaml.load_all(result.stdout, yaml.CSafeLoader))
    return {(document["kind"], document["metadata"]["name"]): document for document in documents}


def pods(*values):
    templates = (document.get("spec", {}).get("template") for document in render(*values).values())
    return {t["metadata"]["labels"]["app.kubernetes.io/component"]: t for t in templates if t}


def containers_of(pod):
    return [*pod["spec"].get("initContainers", []), *pod["spec"]["containers"]]


def variables_of(pod):
    return {entry["name"]: entry.get("value") or entry["valueFrom"] for entry in pod["spec"]["containers"][0]["env"]}
