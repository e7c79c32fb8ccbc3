"""Token reviews and discovery on a real API server, with only the rights that the manual grants."""

import json
import secrets

import pytest
import yaml
from django.test import Client

from apps.core import secret_store
from apps.metrics.models import Backend
from apps.monitoring.tenants.models import NamespaceBinding
from apps.monitoring.tenants.services import bindings, health
from tests.monitoring.tenants.endpoint.support import Source, configure, push_cards, refusal
from tests.runtimes.kubernetes.manual import documented_role
from tests.support.lab import LabCluster
from tests.support.waiting import wait_for
from tests.support.world import fresh

pytestmark = [pytest.mark.cluster, pytest.mark.embedded]

# A pod that answers every query alike. Which replica is asked matters here, and not what it knows.
ANSWER = json.dumps({"status": "success", "data": {"resultType": "scalar", "result": [0, "1"]}})
SERVE = f"mkdir -p /tmp/api/v1 && echo '{ANSWER}' > /tmp/api/v1/query && exec httpd -f -p 9091 -h /tmp"


@pytest.fixture
def lab():
    return LabCluster(1)


@pytest.fixture
def team(world, lab):
    """A namespace with three service accounts. gShare's credential is a fourth."""
    name = f"metrics-{secrets.token_hex(4)}"

    def item(kind, item_name, version="v1", **rest):
        return {"apiVersion": version, "kind": kind, "metadata": {"name": item_name, "namespace": name}, **rest}

    def grant(kind, role, account, rules):
        rbac, subject = "rbac.authorization.k8s.io/v1", {"kind": "ServiceAccount", "name": account, "namespace": name}
        reference = {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": role}
        binding = item(f"{kind}Binding", role, rbac, roleRef=reference, subjects=[subject])
        return [item("ServiceAccount", account), item(kind, role, rbac, rules=rules), binding]

    def may_get_pods(group):
        return [{"apiGroups": [group], "resources": ["pods"], "verbs": ["get"]}]

    container = {"name": "store", "image": "kubelab.test/busybox:1", "command": ["sh", "-c", SERVE]}
    pod = item("Pod", "store-0", spec={"containers": [container], "serviceAccountName": "nobody"})
    service = item("Service", "store", spec={"selector": {"app": name}, "ports": [{"port": 9090, "targetPort": 9091}]})
    for each in (pod, service):
        each["metadata"]["labels"] = {"app": name}
    items = [item("Namespace", name), item("ServiceAccount", "nobody")]
    items += grant("ClusterRole", name, "gshare", documented_role()["rules"])
    items += grant("Role", "pods", "viewer", may_get_pods(""))
    items += grant("Role", "metrics", "grafana", may_get_pods("metrics.k8s.io"))
    try:
        lab.kubectl("create", "-f", "-", manifest={"apiVersion": "v1", "kind": "List", "items": [*items, pod, service]})
        kubeconfig = yaml.safe_load(lab.kubeconfig.read_text())
        kubeconfig["users"][0]["user"] = {"token": lab.kubectl("create", "token", "gshare", "-n", name).strip()}
        configure(world.cluster, kubeconfig_reference=secret_store.put(json.dumps(kubeconfig)))
        yield name
    finally:
        lab.kubectl("delete", "pod", "store-0", "-n", name, "--force", check=False)
        lab.kubectl("delete", "namespace,clusterrole,clusterrolebinding", name, "--wait=false", check=False)


def test_service_accounts_are_reviewed_and_replicas_discovered(world, cards, source, lab, team):
    def caller(account, *flags, **headers):
        token = lab.kubectl("create", "token", account, "-n", team, *flags).strip()
        return Source(Client(), token, x_tenant_cluster="lab", **headers)

    push_cards(cards, team, job=7)
    viewer = caller("viewer")
    assert viewer.values("util", "pod") == caller("grafana", "--audience", "gshare").values("util", "pod") == {"job": 7}
    refused = [
        caller("nobody"),
        viewer.with_headers(x_tenant_cluster="lab", x_tenant_namespace=world.group.namespace),
        caller("viewer", "--audience", "vault"),
        Source(Client(), viewer.token[:-8] + "A" * 8, x_tenant_cluster="lab"),
    ]
    assert [refusal(each.get("labels"))[0] for each in refused] == [403, 403, 401, 401]

    lab.kubectl("delete", "rolebinding", "pods", "-n", team)
    wait_for(lambda: world.outage(seconds=30) or viewer.get("labels").status_code == 403)

    binding = bindings.bind(NamespaceBinding(group=world.group, cluster=world.cluster, namespace=team), actor=None)
    for settings in (
        {"prometheus_url": "", "prometheus_services": f"{team}/app={team}"},
        {"prometheus_url": f"http://store.{team}.svc:9090", "prometheus_services": ""},
    ):
        configure(world.cluster, **settings)
        found = Backend.objects.filter(name=f"{team}/store-0", problem="")
        wait_for(lambda found=found: health.check(world.cluster.pk) or found.exists(), interval=0.5)
        assert source.data("query", query="1")["result"] == [0, "1"]
    assert fresh(binding).namespace_uid == lab.get("namespace", team)["metadata"]["uid"]
