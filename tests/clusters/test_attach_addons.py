"""What `attach_cluster` asks for before any cluster has a say: HAMi's values, its programs, the manual's examples."""

import json
import re
import shlex
import sys

import pytest
import yaml
from django.core.management import CommandError

from apps.clusters.attach.addons import ADDONS
from apps.clusters.attach.administrator import Administrator
from apps.clusters.attach.errors import CannotAttach
from apps.clusters.attach.programs import Installation
from apps.clusters.management.commands import attach_cluster
from apps.fleet.services.operators import Program
from apps.health import xids
from tests.support.server import CHECKOUT

pytestmark = pytest.mark.embedded

DEPLOY = CHECKOUT / "deploy"
PROGRAMS = ("--image=registry.example.org/gshare:1", "--gshare-url=https://gshare.example.org")
RECORDING_HELM = """#!{python}
import json, sys
json.dump([sys.argv[1:], sys.stdin.read()], open(sys.argv[0] + ".json", "w"))
print("name: hami\\nversion: 2.7.1")
"""


def options_of(*arguments):
    return vars(attach_cluster.Command().create_parser("gshare", "attach_cluster").parse_args(arguments))


@pytest.fixture
def helm_call(tmp_path, monkeypatch):
    (tmp_path / "helm").write_text(RECORDING_HELM.format(python=sys.executable))
    (tmp_path / "helm").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    return lambda: json.loads((tmp_path / "helm.json").read_text())


def test_hami_is_pinned_and_gets_values_that_the_administrator_s_override(tmp_path, helm_call):
    (own := tmp_path / "own.yaml").write_text("{}")
    [hami] = attach_cluster._addons_in(options_of("lab", "-", "--install=hami", f"--values=hami={own}"))

    hami.install(Administrator(tmp_path / "admin.yaml"), DEPLOY, "nvidia")

    arguments, stdin = helm_call()
    assert "--version=2.10.0" in arguments
    assert [each for each in arguments if each.startswith(("--values", "--set"))] == ["--values=-", f"--values={own}"]
    scheduler, plugin = json.loads(stdin)["scheduler"], json.loads(stdin)["devicePlugin"]
    assert plugin["runtimeClassName"] == "nvidia"
    assert plugin["tolerations"] == [{"key": "nvidia.com/gpu", "operator": "Exists"}]
    assert plugin["service"] == scheduler["service"] == {"type": "ClusterIP"}
    assert scheduler["kubeScheduler"]["image"]["repository"] == "kube-scheduler"
    assert "--kube-qps=100" in scheduler["extender"]["extraArgs"]


def test_hami_is_scaled_for_parking_only_when_asked(tmp_path, helm_call):
    [hami] = attach_cluster._addons_in(options_of("lab", "-", "--install=hami", "--parking"))

    hami.install(Administrator(tmp_path / "admin.yaml"), DEPLOY, "nvidia")

    [_, file] = (each.removeprefix("--values=") for each in helm_call()[0] if each.startswith("--values"))
    plugin = yaml.safe_load((DEPLOY / file).read_text())["devicePlugin"]
    assert plugin["deviceMemoryScaling"] == plugin["deviceCoreScaling"] == plugin["deviceSplitCount"] / 10 > 1
    with pytest.raises(CommandError, match="Add --install hami"):
        attach_cluster._addons_in(options_of("lab", "-", "--parking"))


def test_hami_is_told_to_pass_over_what_programs_cause_and_nothing_fatal():
    [variable] = yaml.safe_load((DEPLOY / "hami/values.yaml").read_text())["devicePlugin"]["extraEnvs"]
    ignored, by_hami_itself = set(map(int, variable["value"].split(","))), {13, 31, 43, 45, 68}

    assert variable["name"] == "DP_DISABLE_HEALTHCHECKS"
    assert ignored | by_hami_itself >= xids.CAUSED_BY_PROGRAMS
    assert not ignored & xids.FATAL_BY_DEFAULT


@pytest.mark.usefixtures("helm_call")
def test_a_chart_too_old_for_those_values_is_refused(tmp_path):
    with pytest.raises(CannotAttach, match=r"hami 2\.8 or later, not 2\.7\.1"):
        ADDONS["hami"].check_chart(Administrator(tmp_path / "admin.yaml"))


@pytest.mark.parametrize(
    ("flags", "installed"),
    [
        ([], ["operator", "agent", "gateway"]),
        (["--no-agent"], ["operator", "gateway"]),
        (["--no-operator"], []),
        (["--no-operator", "--agent"], ["agent"]),
    ],
)
def test_the_agent_comes_with_the_operator(flags, installed):
    programs = attach_cluster._programs_in(options_of("lab", "-", *PROGRAMS, *flags))

    assert [each.program for each in programs] == installed


def test_only_the_agent_gets_the_runtime_class_and_then_keeps_to_gpu_nodes():
    def pod_of(program):
        *_, workload = Installation(program, "image", "url", runtime_class="nvidia").manifests_from(DEPLOY, None)
        return workload["spec"]["template"]["spec"]

    assert (pod_of(Program.AGENT)["runtimeClassName"], pod_of(Program.AGENT)["nodeSelector"]["gpu"]) == ("nvidia", "on")
    assert "runtimeClassName" not in pod_of(Program.OPERATOR)


def test_the_manual_s_examples_need_no_setting_outside_the_chart(monkeypatch):
    monkeypatch.delenv("GSHARE_IMAGE", raising=False)
    pages = [CHECKOUT / "README.md", *(CHECKOUT / "docs").rglob("*.md")]
    text = "\n".join(page.read_text() for page in pages if page.parent.name != "reference").replace("\\\n", "")
    examples = re.findall(r"^gshare attach_cluster (.*)", text, re.MULTILINE)

    assert examples
    for example in examples:
        programs = attach_cluster._programs_in(options_of(*shlex.split(example, comments=True)))
        assert bool(programs) is ("--no-operator" not in example)
