import re
from io import StringIO
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command

from apps.monitoring import needs, scraped
from apps.monitoring.rules.control_plane import BELIEVED, WITNESSES
from tests.support.prometheus import Feed

pytestmark = pytest.mark.embedded

RECORDED = {rule.record for rule in needs.RULES}
OCCASIONAL = scraped.names_of(*(each for source in scraped.EXPORTERS for each in source.series if each.is_occasional))


@pytest.fixture
def feed(world):
    return Feed(world.cluster, world.lab)


def store(feed, *, without="", recorded=None, ignored=""):
    """A quiet cluster's series, less those that match, and what the rules make of them."""
    names = {name for name in scraped.NAMES - OCCASIONAL if not re.fullmatch(without, name)}
    names = needs.with_recorded(names) if recorded is None else names | recorded
    if BELIEVED in names:
        believed = (name for name in names & set(WITNESSES) if not re.fullmatch(ignored, name))
        names |= {f'{BELIEVED}{{reading="{name}"}}' for name in believed}
    feed.push("\n".join(f"{name} 1" for name in names - {scraped.UP, BELIEVED}))


def report(*arguments):
    output = StringIO()
    try:
        call_command("check_monitoring", *arguments, stdout=output)
    except CommandError as error:
        output.write(f"CommandError: {error}\n")
    return output.getvalue()


def test_a_quiet_cluster_with_one_version_of_each_exporter_lacks_nothing(feed):
    store(feed, without="Host.+|nginx.+")
    assert report() == "lab: Prometheus has every expected series.\n"


def test_a_missing_field_is_reported_as_the_manual_shows(feed):
    store(feed, without="DCGM_FI_DEV_POWER_MGMT_LIMIT")
    manual = (Path(__file__).parents[2] / "docs/operate/monitoring.md").read_text()
    assert f"$ gshare check_monitoring lab\n{report('lab')}```" in manual


def test_a_field_is_traced_through_the_rules_to_the_panels_that_it_empties(feed):
    store(feed, without="DCGM_FI_PROF_PIPE_TENSOR_ACTIVE")
    said = report()
    assert re.findall("Empty in (.+)", said) == [
        "gpu-performance: Tensor pipes",
        "gpu-tenants: Tensor pipes by node",
        "gpu-efficiency: Mean tensor saturation; Highest tensor saturation",
    ]
    assert "SYS_ADMIN" in said


def test_a_missing_exporter_is_one_problem_and_the_rules_are_not_blamed_for_it(feed):
    store(feed, without="DCGM_.+")
    said = report()
    assert "Empty in gpu-fleet: every panel" in said
    assert "fencing a card after a fatal Xid" in said
    assert said.endswith("`make deploy-monitoring` does both.\nCommandError: Found 1 problem.\n")


def test_rules_that_are_not_loaded_are_reported(feed):
    store(feed, recorded=set())
    said = report()
    assert said.startswith("lab: The rules\n")
    assert said.count("every panel") == 5  # One panel of gpu-team needs no rule.
    assert "Empty in gpu-team: Cards held;" in said
    assert "Fix: Load deploy/monitoring/rules/rules.yaml" in said


def test_a_cluster_without_cards_needs_the_rules_for_its_alerts(world):
    store(Feed(*world.add_cluster("cpus")), without="DCGM_.+|hami_.+|Host.+", recorded=set())
    assert report("cpus").startswith("cpus: The rules\n")


def test_an_exporter_in_a_namespace_that_the_rules_take_for_a_tenants_is_reported(feed):
    store(feed, ignored="gshare_.+|traefik_.+")  # The other ingress controller is believed.
    said = report()
    assert said.startswith("lab: gShare, which the rules ignore\n")
    assert "the alert GshareLedgerBreach" in said
    assert "--exporter-namespaces" in said
    assert said.endswith("Found 1 problem.\n")


def test_an_older_rule_file_is_blamed_only_for_what_it_lacks(feed):
    store(feed, recorded=RECORDED - {"cluster:gpu_count:free"})
    assert "  Missing: cluster:gpu_count:free\n  Empty in gpu-fleet: Free\n  Fix:" in report()


def test_each_cluster_is_judged_by_its_own_series_and_one_that_is_down_stops_no_other(world, feed):
    store(feed, without="node_.+")
    Feed(*world.add_cluster("down")).set_url("http://127.0.0.1:1")
    world.add_cluster("bare")
    # It has no cards, and gShare is scraped only in the other cluster.
    store(Feed(*world.add_cluster("cpus")), without="DCGM_.+|hami_.+|Host.+|gshare_.+")
    said = report()
    assert "bare: It has no Prometheus." in said
    assert "cpus: Prometheus has every expected series." in said
    assert "down: Prometheus cannot be reached." in said
    assert "lab: node-exporter\n" in said
    assert said.endswith("Found 3 problems.\n")
    assert report("nowhere") == "CommandError: There is no cluster “nowhere”.\n"
