"""What the chart renders. test_life.py installs it."""

import json
import subprocess
import sys

import pytest
import yaml

from apps.clusters.attach import credential
from apps.runtimes.kubernetes import probe
from tests.install.rendering import CLUSTER_ID, EVERYTHING, containers_of, helm, pods, render, variables_of
from tests.runtimes.kubernetes import manual
from tests.support.server import CHECKOUT

pytestmark = pytest.mark.embedded


def rights_in(role):
    return {
        (group, resource, verb, *rule.get("resourceNames", []))
        for rule in role["rules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def test_it_passes_helm_s_lint():
    result = helm("lint", *EVERYTHING, flags=["--strict"])
    assert result.returncode == 0, result.stdout


def test_every_container_is_confined():
    every_pod = pods(*EVERYTHING) | pods("maintenance=true")
    assert set(every_pod) == {
        *("web", "tenant-metrics", "worker", "beat", "migrate", "register", "maintenance"),
        *("postgresql", "redis", "gateway", "operator", "agent", "device-plugin"),
    }
    for name, pod in every_pod.items():
        spec = pod["spec"]
        assert spec["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
        assert spec["securityContext"]["runAsNonRoot"] is (name != "device-plugin")
        assert spec.get("automountServiceAccountToken", True) is (name == "operator")
        assert {key for key in spec if key.startswith("host")} == ({"hostPID"} if name == "agent" else set())
        assert any("hostPath" in volume for volume in spec.get("volumes", [])) is (name in ("agent", "device-plugin"))
        for container in containers_of(pod):
            assert container["securityContext"] == {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
            }
            assert container["resources"]["limits"]["memory"]


def test_a_second_rendering_cannot_replace_the_generated_key():
    assert render()["Secret", "gshare-secrets"]["immutable"] is True


def test_the_control_plane_waits_for_migrations_and_is_probed():
    for name in ("web", "tenant-metrics", "worker", "beat"):
        wait, main = containers_of(pods()[name])
        assert wait["args"] == ["await_database", "--migrated"]
        assert {"startupProbe", "livenessProbe"} <= main.keys()
    replicas = {name: found["spec"]["replicas"] for (kind, name), found in render().items() if kind == "Deployment"}
    assert (replicas["gshare-web"], replicas["gshare-worker"], replicas["gshare-beat"]) == (2, 2, 1)


@pytest.mark.parametrize("name", ["operator", "agent", "device-plugin"])
def test_the_programs_are_probed_as_the_workers_are_and_have_somewhere_to_show_life(name):
    *_, plain = yaml.safe_load_all((CHECKOUT / f"deploy/{name}/{name}.yaml").read_text())
    [worker] = pods(*EVERYTHING)["worker"]["spec"]["containers"]
    for pod in (pods(*EVERYTHING)[name]["spec"], plain["spec"]["template"]["spec"]):
        [container] = pod["containers"]
        assert all(container[kind] == worker[kind] for kind in ("startupProbe", "livenessProbe"))
        assert {"name": "tmp", "mountPath": "/tmp"} in container["volumeMounts"]
        assert {"name": "tmp", "emptyDir": {}} in pod["volumes"]


@pytest.mark.parametrize(
    ("values", "runtime_class", "labels"),
    [
        ((), "nvidia", {"gpu": "on"}),
        (("agent.nodeSelector.pool=a100",), "nvidia", {"pool": "a100"}),
        (("agent.runtimeClassName=",), None, {}),
    ],
)
def test_the_agent_runs_by_default_where_it_can_see_the_cards(values, runtime_class, labels):
    pod = pods(*values)["agent"]["spec"]
    assert (pod.get("runtimeClassName"), pod["nodeSelector"]) == (runtime_class, {"kubernetes.io/os": "linux"} | labels)


def test_each_pod_has_only_the_secrets_that_it_needs():
    def secrets_of(pod):
        containers = containers_of(pod)
        keys = [entry.get("valueFrom", {}).get("secretKeyRef") for each in containers for entry in each.get("env", [])]
        whole = [source.get("secretRef") for each in containers for source in each.get("envFrom", [])]
        return {key["key"] for key in keys if key} | {secret["name"] for secret in whole if secret}

    every_pod = pods("settingsFrom={mail}")
    basic = {"secret-key", "postgresql-password", "redis-password"}
    assert secrets_of(every_pod["tenant-metrics"]) == basic
    assert secrets_of(every_pod["web"]) == basic | {"mail", "metrics-token"}
    assert secrets_of(every_pod["migrate"]) == basic | {"mail", "admin-password"}
    assert all(secrets_of(every_pod[name]) == basic | {"mail"} for name in ("worker", "beat", "register"))


def test_teams_metrics_start_without_the_secret_of_single_sign_on(tmp_path):
    values = ("settings.GSHARE_OIDC_ISSUER=https://id.example.org", "settings.GSHARE_SSO_ONLY=true")
    [container] = pods(*values)["tenant-metrics"]["spec"]["containers"]
    own = {
        entry["name"]: entry["value"]
        for entry in container["env"]
        if entry["name"].startswith("GSHARE_") and "value" in entry
    }
    variables = render(*values)["ConfigMap", "gshare-settings"]["data"] | own | {"GSHARE_DATA_DIR": str(tmp_path)}
    command = [sys.executable, "-c", "import gshare_site.settings"]
    result = subprocess.run(command, env=variables, cwd=CHECKOUT, capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stderr


def test_maintenance_leaves_nothing_that_would_write_to_the_database():
    found = render("maintenance=true")
    running = {name for (_, name), document in found.items() if document.get("spec", {}).get("replicas")}
    assert running == {"gshare-maintenance", "gshare-postgresql", "gshare-redis", "gshare-operator", "gshare-gateway"}
    assert "Job" not in {kind for kind, _ in found}


def test_only_the_control_plane_reaches_the_stores():
    def selects(selector, pod):
        return selector["matchLabels"].items() <= pod["metadata"]["labels"].items()

    every_pod, found = pods(*EVERYTHING), render(*EVERYTHING)
    policies = [document["spec"] for (kind, _), document in found.items() if kind == "NetworkPolicy"]
    for name, pod in every_pod.items():
        own = [policy for policy in policies if selects(policy["podSelector"], pod)]
        assert any("Ingress" in policy["policyTypes"] for policy in own)
        peers = [peer for policy in own for rule in policy.get("ingress", []) for peer in rule.get("from", ["anyone"])]
        if name in ("postgresql", "redis"):
            [peer] = peers
            assert list(peer) == ["podSelector"]  # So of this namespace.
            admitted = {other for other in every_pod if selects(peer["podSelector"], every_pod[other])}
            assert admitted == {"web", "tenant-metrics", "worker", "beat", "migrate", "register"}
        elif name == "web":
            not_a_group = {"matchExpressions": [{"key": "gshare.io/group", "operator": "DoesNotExist"}]}
            assert peers == [{"namespaceSelector": not_a_group}]
        else:
            assert bool(peers) is (name in ("tenant-metrics", "gateway"))


def test_the_role_is_what_the_probe_asks_for_and_no_more():
    tables = {name: table for name, table in (vars(probe) | vars(manual)).items() if name.endswith("PERMISSIONS")}
    asked = {
        name: {(resource.group, resource.plural, verb) for resource, verbs in table.items() for verb in verbs}
        for name, table in tables.items()
    }
    needed = set().union(*asked.values())
    [attached] = [each for each in credential.manifests_from(CHECKOUT / "deploy") if each["kind"] == "ClusterRole"]
    assert rights_in(render()["ClusterRole", "gshare"]) == rights_in(attached) == needed


def test_the_operator_has_the_rights_of_its_plain_manifest():
    plain = {
        each["kind"]: each for each in yaml.safe_load_all((CHECKOUT / "deploy/operator/operator.yaml").read_text())
    }
    for kind in ("ClusterRole", "Role"):
        assert rights_in(render()[kind, "gshare-operator"]) == rights_in(plain[kind])


def test_values_reach_the_settings_the_cluster_and_the_device_plugin():
    values = (
        *("api.nodeStaleSec=45", "settings.GSHARE_TENANT_QUERIES_PER_MINUTE=1000000"),
        *("sessions.allowedRanges={10.1.0.0/16,fd00::/8}", "sessions.httpProxy=http://proxy.example.org:3128"),
        *(f"operator.clusterId={CLUSTER_ID}", "operator.prometheusUrl=http://prometheus.monitoring.svc:9090"),
        *("operator.hamiMonitorUrl=http://{node}:31992", "devicePlugin.enabled=true"),
        *("devicePlugin.resourceList[0].resourceName=fast", "devicePlugin.resourceList[0].selectors.drivers={ionic}"),
    )
    found = render(*values)
    assert {
        "GSHARE_NODE_STALE_SECONDS": "45",
        "GSHARE_TENANT_QUERIES_PER_MINUTE": "1000000",
        "GSHARE_SESSION_EGRESS": "internet",
        "GSHARE_SESSION_ALLOWED_RANGES": "10.1.0.0/16,fd00::/8",
        "GSHARE_SESSION_HTTP_PROXY": "http://proxy.example.org:3128",
    }.items() <= found["ConfigMap", "gshare-settings"]["data"].items()
    assert {
        f"--cluster-id={CLUSTER_ID}",
        "--prometheus-url=http://prometheus.monitoring.svc:9090",
        "--hami-monitor-url=http://{node}:31992",
        "--agent-secret=gshare/gshare-agent",
    } <= set(pods(*values)["register"]["spec"]["containers"][0]["args"])
    config = json.loads(found["ConfigMap", "gshare-device-plugin"]["data"]["config.json"])
    assert config == {"resourceList": [{"resourceName": "fast", "selectors": {"drivers": ["ionic"]}}]}


def test_stores_and_secrets_can_be_the_site_s_own():
    stores = [
        f"{store}.{value}" for store in ("postgresql", "redis") for value in ("enabled=false", "urlSecret.name=x")
    ]
    values = (*stores, "existingSecret=mine", "bootstrapLocalCluster=false", "operator.enabled=false")
    assert set(pods(*values)) == {"web", "tenant-metrics", "worker", "beat", "migrate"}
    assert not {"Secret", "ClusterRole"} & {kind for kind, _ in render(*values)}
    variables = variables_of(pods(*values)["web"])
    assert variables["DATABASE_URL"] == variables["REDIS_URL"] == {"secretKeyRef": {"name": "x", "key": "url"}}
    assert variables["GSHARE_SECRET_KEY"]["secretKeyRef"]["name"] == "mine"


def test_another_cluster_can_have_only_the_programs():
    programs = pods("controlPlane.enabled=false", f"operator.clusterId={CLUSTER_ID}")
    assert set(programs) == {"gateway", "operator", "agent"}
    variables = variables_of(programs["operator"])
    assert (variables["GSHARE_URL"], variables["GSHARE_CLUSTER_ID"]) == ("https://gshare.example.org", CLUSTER_ID)


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ("image.tag=", "/image/tag"),
        ("publicUrl=https://example.org/gshare", "/publicUrl"),
        ("api.nodeStaleSecs=90", "nodeStaleSecs"),
        ("api.replicas=0", "/api/replicas"),
        ("beat.replicas=2", "/beat"),
        ("operator.clusterId=lab", "/operator/clusterId"),
        ("sessions.blockedRanges={10.0.0.1}", "/sessions/blockedRanges"),
        ("settings.GSHARE_SECRET_KEY=in-plain-sight", "GSHARE_SECRET_KEY"),
        ("postgresql.enabled=false", "postgresql.urlSecret.name"),
        ("redis.urlSecret.name=mine", "redis.enabled"),
        ("localCluster.sessionDomain=", "Set localCluster.sessionDomain"),
        ("localCluster.sessionDomain=gpu.example.org", "--allow-shared-origin"),
        ("gateway.enabled=false", "set sessions.domain"),
        ("gateway.entrance=nodeport", "/gateway/entrance"),
        ("gateway=null", "--reset-then-reuse-values"),
        ("sessions.domain=*.sessions.example.org", "must differ"),
        ("localCluster.extraArgs={--gate=traefik}", "Remove --gate=traefik"),
        ("bootstrapLocalCluster=false", "set operator.clusterId"),
    ],
)
def test_it_refuses(value, complaint):
    result = helm("template", value)
    assert result.returncode == 1
    assert complaint in result.stderr
