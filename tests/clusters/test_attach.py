"""`attach_cluster` on a real cluster. tests/install/test_life.py also sees the operator that it installs at work."""

import base64
import io
import json
import subprocess

import pytest
import yaml
from django.core.management import CommandError, call_command

from apps.audit.models import AuditEntry
from apps.clusters.services import certificates
from apps.core import secret_store
from apps.fleet.models import Cluster
from apps.fleet.services import operators
from apps.runtimes.kubernetes import kubeconfig, objects
from apps.runtimes.kubernetes.client import ApiError, Client
from tests.install.rendering import pods, render
from tests.runtimes.kubernetes.credentials import self_signed, tls_secret
from tests.support import needs
from tests.support.lab import LabCluster
from tests.support.server import CHECKOUT
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.embedded, pytest.mark.django_db]

ADDON = CHECKOUT / "tests/install/addon"
PROGRAMS = ("--image=kubelab.test/absent:1", "--gshare-url=http://gshare.lab1.test", "--wait=0")
SETTINGS = ("--session-domain=*.lab1.test", "--session-scheme=http", "--ingress-class=traefik")
NAMESPACES = ("gshare", "gshare-operator", "gshare-agent", "gshare-gateway", "traefik")
RELEASES = (("hami", "kube-system"), ("csi-driver-nfs", "kube-system"), ("traefik", "traefik"))


def attach(*arguments):
    output = io.StringIO()
    call_command("attach_cluster", *map(str, arguments), stdout=output, stderr=output)
    return output.getvalue()


def changes_in(output):
    return [line for line in output.splitlines() if not line.startswith("Warning.") and " is attached" not in line]


@pytest.fixture
def lab():
    lab = LabCluster(1)
    yield lab
    lab.kubectl("delete", "--ignore-not-found", "--wait=false", "namespaces", *NAMESPACES)
    lab.kubectl("delete", "--ignore-not-found", "clusterroles,clusterrolebindings", "gshare", "gshare-operator")
    lab.kubectl("delete", "--ignore-not-found", "-n", "kube-node-lease", "roles,rolebindings", "gshare-operator")
    for release, namespace in RELEASES[:2]:
        helm = [needs.program("helm"), "--kubeconfig", lab.kubeconfig, "-n", namespace]
        subprocess.run([*helm, "uninstall", "--ignore-not-found", release], check=True, capture_output=True)


@pytest.fixture
def admin(lab, tmp_path):
    """A kubeconfig like a cloud's: a plugin gives the token, the CA is a file, and no context is current."""
    document = yaml.safe_load(lab.kubeconfig.read_text())
    cluster, user = document["clusters"][0]["cluster"], document["users"][0]["user"]
    (tmp_path / "ca.crt").write_bytes(base64.b64decode(cluster.pop("certificate-authority-data")))
    version = "client.authentication.k8s.io/v1"
    answer = {"apiVersion": version, "kind": "ExecCredential", "status": {"token": user.pop("token")}}
    (tmp_path / "answer").write_text(json.dumps(answer))
    cluster["certificate-authority"] = "ca.crt"
    user["exec"] = {"apiVersion": version, "command": "cat", "args": [f"{tmp_path}/answer"], "interactiveMode": "Never"}
    del document["current-context"]
    (tmp_path / "admin.yaml").write_text(json.dumps(document))
    return tmp_path / "admin.yaml"


@pytest.mark.cluster
def test_it_attaches_once_and_mends_what_has_broken_since(lab, admin, tmp_path):
    (tmp_path / "nfs.yaml").write_text("storageClass: {name: attached-nfs}")
    addons = [flag for name in ("hami", "ingress", "csi") for flag in (f"--install={name}", f"--chart={name}={ADDON}")]
    addons += [f"--values=csi={tmp_path}/nfs.yaml", "--storage-class=attached-nfs"]
    plain = ("lab", admin, "--context=lab1", *PROGRAMS, f"--gshare-ca={tmp_path}/ca.crt")

    def secret(namespace, name):
        data = lab.get("secret", "-n", namespace, name)["data"]
        return {key: base64.b64decode(text).decode() for key, text in data.items()}

    def operator():
        return lab.get("deployment", "-n", "gshare-operator", "gshare-operator")

    lab.kubectl("wait", "--for=delete", "--timeout=120s", "namespaces", *NAMESPACES)  # An earlier test's.
    with pytest.raises(CommandError, match="There is no storage class absent"):
        attach(*plain, *SETTINGS, "--storage-class=absent", "--dry-run")
    with pytest.raises(CommandError, match="helm failed on hami"):
        attach(*plain, *SETTINGS, "--install=hami", f"--chart=hami={tmp_path}/absent")
    with pytest.raises(CommandError, match="Give --session-domain"):
        attach(*plain, "--gateway")
    with pytest.raises(CommandError, match="no HTTPRoute kind"):
        attach(*plain, *SETTINGS, "--entrance=edge/public")
    preview = attach(*plain, *SETTINGS, *addons, "--dry-run")
    assert not lab.kubectl("get", "--ignore-not-found", "namespaces", *NAMESPACES)
    assert not Cluster.objects.exists()

    output = attach(*plain, *SETTINGS, *addons)
    cluster = Cluster.objects.get()
    done = {line.split(" ", 1)[1].removesuffix(f" as {cluster.pk}") for line in changes_in(output)}
    assert done == {line.split(" ", 2)[2] for line in changes_in(preview)[:-1]}
    assert {f"Helm release {namespace}/{release}" for release, namespace in RELEASES} <= done
    assert (cluster.state, cluster.storage_class, cluster.ingress_namespace) == ("connected", "attached-nfs", "traefik")
    assert not [warning for warning in cluster.warnings + cluster.metric_warnings if "may not" in warning]

    given = json.loads(lab.get("configmap", "-n", "kube-system", "hami-values")["data"]["values"])
    agent = lab.get("daemonset", "-n", "gshare-agent", "gshare-agent")["spec"]["template"]["spec"]
    assert given["devicePlugin"]["runtimeClassName"] == agent["runtimeClassName"] == "nvidia"

    stored = kubeconfig.read(secret_store.get(cluster.kubeconfig_reference))
    assert stored.token == secret("gshare", "gshare-credential")["token"]
    with pytest.raises(ApiError, match="forbidden"):
        Client(stored).items(objects.SECRETS)
    tokens = [stored.token, kubeconfig.read(lab.kubeconfig.read_bytes()).token]
    for program in operators.Program:
        identity = secret(f"gshare-{program}", f"gshare-{program}")
        tokens.append(identity[f"GSHARE_{program.upper()}_TOKEN"])
        assert operators.authenticate(identity["GSHARE_CLUSTER_ID"], tokens[-1], program) == cluster
    assert not [token for token in tokens if token in output]

    entries, generation = AuditEntry.objects.count(), operator()["metadata"]["generation"]
    assert changes_in(attach(*plain, *SETTINGS, *addons)) == []
    assert (AuditEntry.objects.count(), operator()["metadata"]["generation"]) == (entries, generation)
    with pytest.raises(CommandError, match="already registered, as “lab”"):
        attach("again", *plain[1:])

    lab.kubectl("delete", "--ignore-not-found", "-n", "gshare", "secret/gshare-credential", "serviceaccount/gshare")
    operators.issue_token(cluster, actor=None)
    assert changes_in(attach(*plain, "--role=standby")) == [
        "Created ServiceAccount gshare/gshare",
        "Created Secret gshare/gshare-credential",
        "Set role to standby",
        "Replaced the stored credential",
        "Wrote Secret gshare-operator/gshare-operator",
        "Updated Deployment gshare-operator/gshare-operator",
    ]
    assert secret("gshare", "gshare-credential")["token"] != stored.token
    token = secret("gshare-operator", "gshare-operator")["GSHARE_OPERATOR_TOKEN"]
    assert operators.authenticate(cluster.pk, token).session_domain == "*.lab1.test"

    certificate = tls_secret(self_signed("*.lab1.test")) | {"apiVersion": "v1"}
    certificate["metadata"] = {"name": "wildcard", "namespace": "gshare"}
    lab.kubectl("create", "-f", "-", manifest=certificate)
    https = ("--session-scheme=https", "--tls-secret=gshare/wildcard")
    assert "Deleted Ingress gshare-gateway/gshare-gateway" in attach(*plain, *https, "--entrance=load-balancer")
    assert changes_in(attach(*plain)) == []
    assert lab.get("service", "-n", "gshare-gateway", "gshare-gateway")["spec"]["type"] == "LoadBalancer"
    lab.kubectl("replace", "-f", "-", manifest=certificate | tls_secret(self_signed("*.lab1.test")))
    assert secret("gshare-gateway", "gshare-sessions-tls") != secret("gshare", "wildcard")
    certificates.renew_copy(cluster.pk)
    assert secret("gshare-gateway", "gshare-sessions-tls") == secret("gshare", "wildcard")
    assert "Created Ingress gshare-gateway/gshare-gateway" in attach(*plain, "--entrance=ingress")

    theirs = {"stringData": {"GSHARE_URL": "http://other.lab1.test", "GSHARE_CLUSTER_ID": f"clu_{'0' * 26}"}}
    lab.kubectl("patch", "secret", "-n", "gshare-operator", "gshare-operator", "-p", json.dumps(theirs))
    with pytest.raises(CommandError, match="reports to another gShare"):
        attach(*plain)
    lab.kubectl("annotate", "clusterrole", "gshare", "meta.helm.sh/release-name=gshare")
    with pytest.raises(CommandError, match="belongs to the Helm release gshare"):
        attach(*plain, "--no-operator")


def kubeconfig_with(cluster=(), user=()):
    return json.dumps(
        {
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "clusters": [{"name": "it", "cluster": {"server": "https://127.0.0.1:1", **dict(cluster)}}],
            "users": [{"name": "it", "user": dict(user) or {"token": "hunter2"}}],
        }
    )


@pytest.mark.parametrize(
    ("content", "flags", "complaint"),
    [
        ("users:\n\ttoken: hunter2", [], "cannot be used. It is not valid YAML near line 2"),
        ("hunter2", [], "cannot be used"),
        (kubeconfig_with(), ["--context=absent"], "the context absent"),
        (kubeconfig_with({"certificate-authority": "absent.crt"}), [], "cannot be used"),
        (kubeconfig_with({"insecure-skip-tls-verify": True}), [], "insecure-skip-tls-verify"),
        (kubeconfig_with(user={"exec": {"apiVersion": "v1", "command": "false"}}), [], "If it runs a plugin"),
        (kubeconfig_with(), ["--image="], "Give --image"),
        (kubeconfig_with(), ["--gshare-url=http://127.0.0.1:8000"], "No pod can reach"),
        (kubeconfig_with(), ["--chart=hami=./hami"], "Add --install hami"),
        (kubeconfig_with(), ["--install=csi", "--values=csi=absent.yaml"], "absent.yaml is not a file"),
        (kubeconfig_with(), ["--install=csi", "--chart=nfs=./nfs"], "one of hami, ingress, csi"),
        (kubeconfig_with(), ["--entrance=nodeport"], "give ingress, load-balancer or NAMESPACE/NAME"),
        (kubeconfig_with(), ["--entrance=ingress", "--no-gateway"], "Add --gateway"),
    ],
    ids=range(13),
)
def test_bad_input_is_refused_before_any_cluster_is_asked(tmp_path, content, flags, complaint):
    (tmp_path / "admin.yaml").write_text(content)
    with pytest.raises(CommandError, match=complaint) as refusal:
        attach("lab", tmp_path / "admin.yaml", *PROGRAMS, *SETTINGS, *flags)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.cluster
def test_deregistering_revokes_the_credential_and_attaching_again_does_not_revive_it(lab):
    def attached():
        attach("lab", lab.kubeconfig, "--no-operator", *SETTINGS)
        return Client(kubeconfig.read(secret_store.get(Cluster.objects.registered().get().kubeconfig_reference)))

    def is_refused(client):
        try:
            client.items(objects.NODES)
        except ApiError as error:
            return error.code == 401
        return False

    lab.kubectl("wait", "--for=delete", "--timeout=120s", "namespace/gshare")  # An earlier test's.
    old = attached()
    assert not is_refused(old)

    call_command("cluster", "deregister", "lab", stdout=(output := io.StringIO()))
    assert "Its credential is revoked" in output.getvalue()
    wait_for(lambda: is_refused(old), interval=0.5, what="the old credential to be refused")

    assert not is_refused(attached())
    assert is_refused(old)
    for line in output.getvalue().splitlines():
        if line.startswith("kubectl "):
            lab.kubectl(*line.split()[1:])
    assert not lab.kubectl("get", "--ignore-not-found", "clusterroles,clusterrolebindings", "gshare")


@pytest.mark.cluster
def test_the_chart_s_job_gives_its_gateway_a_token_and_a_certificate_and_takes_the_token_back(lab, tmp_path):
    admin = kubeconfig.read(lab.kubeconfig.read_bytes())
    (tmp_path / "token").write_text(admin.token)
    (tmp_path / "ca.crt").write_text(admin.certificate_authority)
    lab.kubectl("wait", "--for=delete", "--timeout=120s", "namespaces", *NAMESPACES)  # An earlier test's.
    for namespace in ("gshare", "traefik"):
        lab.kubectl("create", "namespace", namespace)
    certificate = tls_secret(self_signed("*.lab1.test")) | {"apiVersion": "v1"}
    lab.kubectl("create", "-f", "-", manifest=certificate | {"metadata": {"name": "all", "namespace": "traefik"}})
    values = ("localCluster.sessionDomain=*.lab1.test", "localCluster.tlsSecret=traefik/all", "agent.enabled=false")

    def register(*more):
        [job] = pods(*values, *more)["register"]["spec"]["containers"]
        command, name, _folder, *flags = job["args"]
        call_command(command, name, str(tmp_path), *flags, f"--api-server={admin.server}")
        return Cluster.objects.get()

    assert register().has_own_gateway
    made = [each for (_, name), each in render(*values).items() if name == "gshare-gateway"]
    lab.kubectl("create", "--dry-run=server", "-f", "-", manifest={"apiVersion": "v1", "kind": "List", "items": made})
    [tls] = render(*values)["Ingress", "gshare-gateway"]["spec"]["tls"]
    assert lab.get("secret", "-n", "gshare", tls["secretName"])["data"] == certificate["data"]
    assert not register("gateway.enabled=false", "sessions.domain=*.site.lab1.test").has_own_gateway
    assert register().has_own_gateway
