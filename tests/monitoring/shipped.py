"""The committed rules and dashboards, read as Prometheus and Grafana would read them."""

import json
import re
from functools import cache
from pathlib import Path

import yaml

FOLDER = Path(__file__).parents[2] / "deploy/monitoring"
RULES = FOLDER / "rules/rules.yaml"
ADMINS_UIDS = ("gpu-performance", "gpu-fleet", "gpu-tenants", "gpu-quotas", "gpu-efficiency")
UIDS = (*ADMINS_UIDS, "gpu-team")


def load_yaml(text):
    return yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))


@cache
def rule_groups():
    return load_yaml(RULES.read_text())["groups"]


def dashboard(uid):
    return json.loads((FOLDER / f"dashboards/{uid}.json").read_text())


def targets(dashboard):
    """Each query, with its panel's title."""
    return [(panel["title"], target) for panel in dashboard["panels"] for target in panel.get("targets", ())]


def drop_downs(dashboard):
    """By variable, the series and the label that its choices come from."""
    variables = [each for each in dashboard["templating"]["list"] if each["type"] == "query"]
    return {each["name"]: re.fullmatch(r"label_values\((.+), (\w+)\)", each["query"]).groups() for each in variables}
