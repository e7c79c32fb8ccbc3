"""That the committed files, the monitoring page, the counters file and `/metrics` agree with each other."""

import csv
import json
import re
import subprocess
from datetime import timedelta
from types import SimpleNamespace

import pytest
import yaml
from django.utils import timezone

from apps.core.http import Reply
from apps.fleet.models import Node
from apps.metrics.prometheus import Prometheus
from apps.monitoring import generate, scraped
from apps.monitoring.console.panels import PANELS, Subject
from apps.monitoring.console.scope import Scope
from apps.monitoring.needs import empty_panels, names_in, with_recorded
from apps.runtimes import gpu_series
from tests.monitoring import dcgm_defaults, shipped
from tests.support import needs

pytestmark = pytest.mark.embedded

NO_SERIES = json.dumps({"status": "success", "data": {"resultType": "vector", "result": []}}).encode()


@pytest.fixture(scope="module")
def rules():
    return [rule for group in shipped.rule_groups() for rule in group["rules"]]


@pytest.fixture(scope="module")
def given(rules):
    """Every name that a rule records, or that `check_monitoring` and the manual ask to have scraped."""
    return scraped.NAMES | {rule["record"] for rule in rules if "record" in rule}


def names_in_all(queries):
    return {name for query in queries for name in names_in(query)}


def test_no_generated_file_is_stale_or_left_over():
    contents = generate.contents()
    stale = [path.name for path, text in contents.items() if not path.exists() or path.read_text() != text]
    assert stale == [], "Run python -m apps.monitoring.generate"
    assert {*generate.RULE_FOLDER.glob("*.yaml"), *generate.DASHBOARD_FOLDER.glob("*.json")} <= contents.keys()


@pytest.mark.parametrize("kind", ["PrometheusRule", "VMRule"])
def test_each_resource_holds_the_rule_file(kind):
    resource = shipped.load_yaml((generate.RULE_FOLDER / f"{kind.lower()}.yaml").read_text())
    assert (resource["kind"], resource["spec"]) == (kind, {"groups": shipped.rule_groups()})


@pytest.mark.parametrize(
    "command",
    [("promtool", "check", "rules", "--lint-fatal"), ("vmalert", "-dryRun", "-rule")],
    ids=lambda command: command[0],
)
def test_the_rules_load(command, tmp_path):
    def load(path):
        return subprocess.run([needs.program(command[0]), *command[1:], path], capture_output=True, text=True)

    loaded = load(shipped.RULES)
    assert loaded.returncode == 0, loaded.stdout + loaded.stderr
    broken = tmp_path / "broken.yaml"
    broken.write_text(yaml.dump({"groups": [{"name": "g", "rules": [{"record": "r", "expr": "sum("}]}]}))
    assert load(broken).returncode != 0


def test_names_are_found_however_a_query_gives_them():
    query = 'sum(a:b{node=~"$Hostname"}) / rate({__name__=~"c|d"}[$__range]) or e{reading=~"f|g"} unless h offset 1m'
    assert names_in(query) == {"a:b", *"cdefgh"}


def test_a_rule_reads_only_what_is_scraped_or_recorded_before_it(rules):
    known = set(scraped.NAMES)
    for rule in rules:
        assert names_in(rule["expr"]) - known == set(), rule.get("record") or rule["alert"]
        known.add(rule.get("record"))


@pytest.mark.parametrize("uid", shipped.UIDS)
def test_a_dashboard_names_only_series_that_exist_and_asks_the_chosen_data_source(uid, given):
    dashboard = shipped.dashboard(uid)
    targets = [target for _, target in shipped.targets(dashboard)]
    queries = [*(target["expr"] for target in targets), *(name for name, _ in shipped.drop_downs(dashboard).values())]
    assert names_in_all(queries) - given == set()
    assert {target["datasource"]["uid"] for target in targets} == {"${ds_prometheus}"}
    assert [each["name"] for each in dashboard["templating"]["list"] if each["type"] == "datasource"] == [
        "ds_prometheus"
    ]


@pytest.mark.parametrize("uid", shipped.UIDS)
def test_a_dashboards_panels_have_their_own_ids_and_titles_and_fill_the_grid_without_overlapping(uid):
    panels = shipped.dashboard(uid)["panels"]
    titles = [panel["title"] for panel in panels if panel["type"] != "row"]
    assert (len({panel["id"] for panel in panels}), len(set(titles))) == (len(panels), len(titles))
    cells = sorted(
        (place["y"] + down, place["x"] + across)
        for place in (panel["gridPos"] for panel in panels)
        for down in range(place["h"])
        for across in range(place["w"])
    )
    assert cells == [divmod(number, 24) for number in range(len(cells))]


@pytest.mark.parametrize("uid", shipped.UIDS)
def test_a_lone_bar_keeps_its_name(uid):
    """Grafana drops it unless the panel's defaults have a display name, which then stands in for each legend."""
    for panel in (each for each in shipped.dashboard(uid)["panels"] if each["type"] == "bargauge"):
        fields = panel["fieldConfig"]
        overridden = {each["matcher"]["options"]: each["properties"][0]["value"] for each in fields["overrides"]}
        for target in panel["targets"]:
            name = overridden.get(target["refId"], fields["defaults"]["displayName"])
            assert name.replace("}", "}}").replace("${__field.labels.", "{{") == target["legendFormat"]


def test_the_monitoring_page_and_the_readings_name_only_series_that_exist(world, given):
    prometheus = Prometheus(SimpleNamespace(cluster=world.cluster, read=lambda _, read: read(Reply(200, NO_SERIES))))
    hour = timedelta(hours=1)
    subjects = [
        Subject(prometheus, Scope(world.cluster, n, hour), hour, timezone.now()) for n in (None, Node.objects.get())
    ]
    queries = [query.promql for panel in PANELS.values() for subject in subjects for query in panel.queries(subject)]
    assert {*names_in_all(queries), *gpu_series.NAMES} - given == set()


def test_the_counters_file_has_every_dcgm_field_that_anything_needs():
    lines = (shipped.FOLDER / "dcgm-counters.csv").read_text().splitlines()
    collected = {row[0] for row in csv.reader(line for line in lines if line and not line.startswith("#"))}
    # The tests above keep every query to these names.
    assert {name for name in scraped.NAMES if name.startswith("DCGM_")} - collected == set()


@pytest.mark.parametrize("uid", shipped.UIDS)
def test_the_table_of_default_counters_says_which_fields_each_dashboard_needs(uid):
    [row] = re.findall(rf"^\| `{uid}` \|(.*?)\|(.*?)\|", (shipped.FOLDER / "talos/README.md").read_text(), re.MULTILINE)
    among_defaults, only_with_our_file = ({f"DCGM_FI_{name}" for name in re.findall(r"`(\w+)`", cell)} for cell in row)
    fields = {name for name in scraped.NAMES if name.startswith("DCGM_")} - {"DCGM_FI_DEV_GPU_UTIL"}
    needed = {name for name in fields if uid in dict(empty_panels(with_recorded(scraped.NAMES - {name})))}

    assert (among_defaults, only_with_our_file) == (needed & dcgm_defaults.NAMES, needed - dcgm_defaults.NAMES)
