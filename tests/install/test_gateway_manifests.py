"""A cluster's gateway, as the chart and `attach_cluster` each make it. The two must agree."""

import pytest

from apps.clusters.attach.gateway import GatewayInstallation
from apps.fleet.models import Cluster
from apps.fleet.services.operators import Program
from apps.runtimes.admissions import FILES_PATH
from apps.runtimes.kubernetes import manifests, tls
from tests.install.rendering import pods, render
from tests.support.server import CHECKOUT

pytestmark = pytest.mark.embedded

DOMAIN = "*.sessions.example.org"
NGINX = "nginx.ingress.kubernetes.io/"
UNBOUNDED = {
    f"{NGINX}proxy-read-timeout": "86400",
    f"{NGINX}proxy-send-timeout": "86400",
    f"{NGINX}proxy-body-size": "0",
    f"{NGINX}proxy-request-buffering": "off",
}
LAST_OF_ALL = {"traefik.ingress.kubernetes.io/router.priority": "1"}
BACKEND = {"service": {"name": "gshare-gateway", "port": {"name": "http"}}}


def attached(entrance="ingress", **settings):
    cluster = Cluster(**{"session_domain": DOMAIN} | settings)
    gateway = GatewayInstallation(Program.GATEWAY, "gshare:1", "https://g.test", entrance=entrance, settings=cluster)
    return {each["kind"]: each for each in gateway.manifests_from(CHECKOUT / "deploy", cluster)}


def charted(entrance="ingress", ingress_annotations=None, **settings):
    def camel(name):
        return name.split("_")[0] + name.split("_")[1].title()

    values = [f"localCluster.{camel(name)}={value}" for name, value in settings.items()]
    values += [f"gateway.annotations.{key}={value}" for key, value in (ingress_annotations or {}).items()]
    found = render(f"gateway.entrance={entrance}", "localCluster.extraArgs={--allow-shared-origin}", *values)
    return {kind: each for (kind, name), each in found.items() if name == "gshare-gateway"}


@pytest.fixture(params=[attached, charted])
def made(request):
    return request.param


def pod_of(objects):
    return objects["Deployment"]["spec"]["template"]


def test_one_ingress_leads_the_whole_domain_to_it_with_no_limit_on_uploads(made):
    objects = made(ingress_class="nginx", tls_secret="certs/wildcard", ingress_annotations={"campus": "only"})

    assert objects["Ingress"]["metadata"]["annotations"] == UNBOUNDED | LAST_OF_ALL | {"campus": "only"}
    assert objects["Ingress"]["spec"] == {
        "ingressClassName": "nginx",
        "tls": [{"hosts": [DOMAIN], "secretName": tls.COPY}],
        "rules": [{"host": DOMAIN, "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": BACKEND}]}}],
    }


def test_an_ip_address_is_served_under_a_path_and_ahead_of_the_console(made):
    ingress = made(session_domain="192.0.2.7:30080", session_scheme="http", tls_issuer="acme")["Ingress"]

    assert ingress["metadata"]["annotations"] == UNBOUNDED
    assert ingress["spec"] == {
        "rules": [{"http": {"paths": [{"path": "/s", "pathType": "Prefix", "backend": BACKEND}]}}]
    }


def test_an_issuer_is_asked_for_the_wildcard(made):
    ingress = made(tls_issuer="acme")["Ingress"]

    assert ingress["metadata"]["annotations"]["cert-manager.io/cluster-issuer"] == "acme"
    assert ingress["spec"]["tls"] == [{"hosts": [DOMAIN], "secretName": "gshare-gateway-tls"}]


def test_an_http_route_joins_a_gateway_and_has_no_timeout(made):
    objects = made("edge/public", ingress_namespace="edge")

    assert "Ingress" not in objects
    assert objects["HTTPRoute"]["spec"] == {
        "parentRefs": [{"namespace": "edge", "name": "public"}],
        "hostnames": [DOMAIN],
        "rules": [
            {
                "matches": [{"path": {"type": "PathPrefix", "value": "/"}}],
                "backendRefs": [{"name": "gshare-gateway", "port": 8080}],
                "timeouts": {"request": "0s"},
            }
        ],
    }
    controller = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "edge"}}}
    assert objects["NetworkPolicy"]["spec"]["ingress"] == [{"ports": [{"port": 8080}], "from": [controller]}]


def test_behind_a_load_balancer_it_serves_https_itself_to_anyone(made):
    objects = made("load-balancer", session_domain=f"{DOMAIN}:8443", tls_issuer="acme", ingress_namespace="edge")

    service, pod = objects["Service"]["spec"], pod_of(objects)["spec"]
    [container] = pod["containers"]
    assert (service["type"], service["ports"]) == (
        "LoadBalancer",
        [{"name": "http", "port": 8443, "targetPort": "http"}],
    )
    assert pod["volumes"] == [{"name": "tls", "secret": {"secretName": objects["Certificate"]["spec"]["secretName"]}}]
    assert container["args"][1:] == ["--tls-certificate=/etc/gshare-tls/tls.crt", "--tls-key=/etc/gshare-tls/tls.key"]
    assert container["volumeMounts"] == [{"name": "tls", "mountPath": "/etc/gshare-tls", "readOnly": True}]
    assert {container[f"{kind}Probe"]["httpGet"]["scheme"] for kind in ("startup", "liveness", "readiness")} == {
        "HTTPS"
    }
    assert objects["NetworkPolicy"]["spec"]["ingress"] == [{"ports": [{"port": 8080}]}]
    assert "Ingress" not in objects


def test_both_run_it_alike_with_the_label_that_sessions_admit():
    plain, chart = attached(), charted()

    def essentials(objects):
        [container] = pod_of(objects)["spec"]["containers"]
        assert manifests.GATEWAY_LABELS.items() <= pod_of(objects)["metadata"]["labels"].items()
        assert pod_of(objects)["spec"]["automountServiceAccountToken"] is False
        deployment, budget = objects["Deployment"]["spec"], objects["PodDisruptionBudget"]["spec"]
        assert budget["selector"] == deployment["selector"]
        differing = {"image", "imagePullPolicy", "env", "envFrom"}
        same = {key: value for key, value in container.items() if key not in differing}
        return same, deployment["replicas"], deployment["strategy"], budget["maxUnavailable"]

    assert essentials(plain) == essentials(chart)


def test_values_of_the_last_release_get_a_gateway_and_keep_their_annotations():
    flag = r'localCluster.extraArgs[1]=\{"allow": "10.0.0.0/8"\}'
    values = ("localCluster.gate=traefik", "localCluster.extraArgs[0]=--ingress-annotations", flag)
    values += ("localCluster.tlsSecret=gshare/sessions-tls",)

    ingress = render(*values)["Ingress", "gshare-gateway"]

    assert ingress["metadata"]["annotations"]["allow"] == "10.0.0.0/8"
    assert ingress["spec"]["tls"][0]["secretName"] == "sessions-tls"
    flags = pods(*values)["register"]["spec"]["containers"][0]["args"]
    assert [each for each in flags if "gate" in each] == ["--gateway-secret=gshare/gshare-gateway"]


def test_without_a_gateway_web_serves_sessions_under_the_site_s_domain():
    values = ("gateway.enabled=false", "sessions.domain=*.gpu.example.org", "sessions.tlsSecret=gpu-tls")

    ingress = render(*values)["Ingress", "gshare-sessions"]

    [rule] = ingress["spec"]["rules"]
    assert (rule["host"], rule["http"]["paths"][0]["backend"]["service"]["name"]) == ("*.gpu.example.org", "gshare")
    assert ingress["metadata"]["annotations"] == UNBOUNDED | LAST_OF_ALL
    assert render(*values)["ConfigMap", "gshare-settings"]["data"]["GSHARE_SESSION_DOMAIN"] == "*.gpu.example.org"
    assert "gateway" not in pods(*values)
    assert "--no-gateway" in pods(*values)["register"]["spec"]["containers"][0]["args"]


def test_files_at_the_console_s_address_have_its_guards_but_not_its_limit_on_uploads():
    found = render("ingress.annotations.allow=campus", "ingress.annotations.cert-manager\\.io/issuer=acme")

    [console], [files] = (found["Ingress", f"gshare-{name}"]["spec"]["rules"] for name in ("console", "files"))

    assert found["Ingress", "gshare-files"]["metadata"]["annotations"] == UNBOUNDED | {"allow": "campus"}
    assert (files["host"], FILES_PATH.startswith(files["http"]["paths"][0]["path"] + "/")) == (console["host"], True)
