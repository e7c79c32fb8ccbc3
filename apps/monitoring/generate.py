"""`python -m apps.monitoring.generate`, in a checkout, rewrites the committed rules and dashboards."""

from pathlib import Path

from apps.monitoring.dashboards import DASHBOARDS, grafana
from apps.monitoring.rules import groups
from apps.monitoring.rules.builders import Site

ROOT = Path(__file__).parents[2]
RULE_FOLDER = ROOT / "deploy/monitoring/rules"
DASHBOARD_FOLDER = ROOT / "deploy/monitoring/dashboards"


def contents() -> dict[Path, str]:
    return {
        RULE_FOLDER / "rules.yaml": groups.as_yaml(Site()),
        **{RULE_FOLDER / f"{kind.lower()}.yaml": groups.as_yaml(Site(), kind) for kind in groups.RESOURCES},
        **{DASHBOARD_FOLDER / f"{each.uid}.json": grafana.as_json(each) for each in DASHBOARDS},
    }


if __name__ == "__main__":
    for path, text in contents().items():
        path.write_text(text, encoding="utf-8")
