import json
from dataclasses import replace

import pytest

from apps.runtimes.kubernetes.config import ClusterConfig
from apps.runtimes.kubernetes.probe import (
    OLD_ROUTE_PERMISSIONS,
    PARKING_PERMISSIONS,
    PERMISSIONS,
    PORT_FORWARD_PERMISSIONS,
    TEAM_METRICS_PERMISSIONS,
    VOLUME_PERMISSIONS,
)
from apps.runtimes.kubernetes.runtime import KubernetesRuntime
from apps.runtimes.protocol import Verdict
from tests.runtimes.kubernetes.api_server import Reply, failure, listing
from tests.runtimes.kubernetes.credentials import CLIENT, encoded, self_signed, tls_secret
from tests.runtimes.kubernetes.manual import RESTORE_PERMISSIONS, USAGE_PERMISSIONS, documented_role
from tests.runtimes.kubernetes.probe_replies import (
    HEALTHY,
    KUBE_SYSTEM,
    NODES,
    REVIEW,
    RUNTIMES,
    STORAGE,
    named,
    review,
)
from tests.runtimes.kubernetes.samples import A10, node

pytestmark = pytest.mark.embedded

SECRET = "GET /api/v1/namespaces/certs/secrets/wildcard"


TLS = {"tls_secret": "certs/wildcard"}


def certificate(name, **options):
    return Reply(200, tls_secret(self_signed(name, **options)))


@pytest.fixture
def probe():
    def probe(kubeconfig, **settings):
        return KubernetesRuntime(replace(ClusterConfig(kubeconfig, "*.gpu.test", "https"), **settings)).probe()

    return probe


@pytest.mark.parametrize("settings", [{}, {"storage_class": "fast", "runtime_class": "nvidia"}])
def test_healthy_cluster_passes_every_check(server, probe, settings):
    server.replies |= HEALTHY

    result = probe(server.kubeconfig(), **settings)

    names = ["API server", "Permissions", "RuntimeClass", "HAMi", "Storage class", "Parking", "Port forwarding"]
    assert [(check.name, check.verdict) for check in result.checks] == [(name, Verdict.OK) for name in names]
    assert (result.uid, result.has_nvidia_runtime_class) == ("7d0e", True)


@pytest.mark.parametrize(
    ("replies", "settings", "verdict", "advice"),
    [
        ({RUNTIMES: listing()}, {}, Verdict.WARNING, "no RuntimeClass nvidia"),
        ({}, {"runtime_class": "gpu"}, Verdict.FAILED, "no RuntimeClass gpu"),
        ({NODES: listing(node(register=""))}, {}, Verdict.FAILED, "Install HAMi"),
        ({NODES: listing(node(), node("b", register="["))}, {}, Verdict.WARNING, "unreadable on b"),
        (
            {NODES: listing(node(register=json.dumps([A10 | {"mode": "mig"}])))},
            {},
            Verdict.WARNING,
            "MIG mode",
        ),
        (
            {NODES: lambda path: listing() if "pilot" in path else listing(node())},
            {"node_selector": "pilot"},
            Verdict.FAILED,
            "No node matches pilot",
        ),
        ({NODES: failure(500, "etcd is down")}, {}, Verdict.FAILED, "etcd is down"),
        ({STORAGE: listing()}, {}, Verdict.FAILED, "install something that provides storage"),
        ({STORAGE: listing(named("fast"))}, {}, Verdict.FAILED, "one of: fast."),
        ({}, {"storage_class": "slow"}, Verdict.FAILED, "one of: fast, standard."),
        ({}, TLS, Verdict.FAILED, "no secret certs/wildcard"),
        ({SECRET: Reply(200, {"kind": "Secret"})}, TLS, Verdict.FAILED, "needs a PEM certificate"),
        ({SECRET: certificate("gpu.test")}, TLS, Verdict.FAILED, "one for *.gpu.test"),
        ({SECRET: certificate("*.test")}, TLS, Verdict.FAILED, "one for *.gpu.test"),
        ({SECRET: certificate("*.gpu.test", days_left=-1)}, TLS, Verdict.FAILED, "expired"),
        ({}, {"ingress_class": "traefik"}, Verdict.FAILED, "no ingress class traefik"),
    ],
)
def test_each_shortcoming_is_named_with_its_fix(server, probe, replies, settings, verdict, advice):
    server.replies |= HEALTHY | replies

    [check] = [each for each in probe(server.kubeconfig(), **settings).checks if each.verdict is not Verdict.OK]

    assert check.verdict is verdict
    assert advice in check.message


@pytest.mark.parametrize(
    ("cluster", "reply", "advice"),
    [
        ({"server": "https://127.0.0.1:1"}, None, "loopback address"),
        (
            {"certificate-authority-data": encoded(CLIENT.certificate)},
            None,
            "certificates belong to this cluster",
        ),
        ({}, failure(401, "Unauthorized"), "credential is wrong, revoked or expired"),
        ({}, Reply(404, b"Not Found"), "Check the kubeconfig's `server`"),
        ({"server": ""}, None, "has no `server`"),
    ],
)
def test_reasons_for_not_getting_in_are_told_apart(server, probe, cluster, reply, advice):
    server.replies[KUBE_SYSTEM] = reply

    result = probe(server.kubeconfig(cluster=cluster))

    [check] = result.checks
    assert (result.uid, check.verdict) == ("", Verdict.FAILED)
    assert advice in check.message


@pytest.mark.parametrize("host", ["*.gpu.test", "sessions.gpu.test"])
def test_wildcard_certificate_passes(server, probe, host):
    server.replies |= HEALTHY | {SECRET: certificate("*.gpu.test")}

    check = probe(server.kubeconfig(), session_domain=f"{host}:8443", **TLS).checks[-1]

    assert (check.name, check.verdict) == ("TLS secret", Verdict.OK)


@pytest.mark.parametrize(("has_gateway", "verdict"), [(False, Verdict.FAILED), (True, Verdict.WARNING)])
def test_missing_rights_are_named_and_port_forwarding_is_asked_for_with_a_gateway_too(
    server, probe, has_gateway, verdict
):
    server.replies |= HEALTHY | {KUBE_SYSTEM: failure(403), REVIEW: review(allowed=False)}

    checks = probe(server.kubeconfig(), has_gateway=has_gateway).checks

    general, forwarding = [each for each in checks if each.verdict is not Verdict.OK]
    assert (general.verdict, forwarding.verdict) == (Verdict.FAILED, verdict)
    assert "may not get namespaces" in general.message
    assert "get pods/portforward, create pods/portforward" in forwarding.message


def test_manual_grants_exactly_what_the_probe_asks_for():
    needed = {
        (resource.group, resource.plural, verb)
        for permissions in (
            PERMISSIONS,
            PORT_FORWARD_PERMISSIONS,
            OLD_ROUTE_PERMISSIONS,
            USAGE_PERMISSIONS,
            TEAM_METRICS_PERMISSIONS,
            VOLUME_PERMISSIONS,
            RESTORE_PERMISSIONS,
            PARKING_PERMISSIONS,
        )
        for resource, verbs in permissions.items()
        for verb in verbs
    }
    granted = {
        (group, resource, verb)
        for rule in documented_role()["rules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }

    assert granted == needed
