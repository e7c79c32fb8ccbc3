"""What the NetworkPolicy means, read off its manifest. No test here sends a packet to any of these addresses."""

import base64
import json
import re
import socket
from dataclasses import replace
from importlib import resources
from ipaddress import ip_address, ip_network

import pytest
from django.core.exceptions import ImproperlyConfigured

from apps.runtimes.egress import TRUSTED_FILE
from apps.runtimes.jobs import JobSpec
from apps.runtimes.kubernetes import manifests, session_files
from apps.runtimes.kubernetes.supervisor import with_personal_variables
from gshare_site import session_network
from tests.runtimes.kubernetes.credentials import CLIENT, SERVER
from tests.runtimes.kubernetes.samples import CONFIG, SPEC

pytestmark = [pytest.mark.embedded, pytest.mark.quick]

METADATA = ["169.254.169.254", "169.254.170.2", "168.63.129.16", "100.100.100.200", "192.0.0.192", "fd00:ec2::254"]
METADATA += ["fd20:ce::254", "fe80::a9fe:a9fe", "64:ff9b::169.254.169.254", "64:ff9b::168.63.129.16"]
PRIVATE = ["10.244.1.7", "172.31.255.255", "192.168.0.1", "100.127.0.1", "169.254.1.1", "fd12::1", "fe80::1"]
PRIVATE += ["64:ff9b::10.0.0.1", "64:ff9b:1::a00:1", "2002:a00:1::1", "2001:0:a00:1::1", "fec0::1", "::ffff:a00:1"]
PUBLIC = ["203.0.113.9", "172.32.0.0", "100.128.0.0", "2001:db8::1", "64:ff9b::203.0.113.9"]


@pytest.fixture
def configure(monkeypatch):
    def configure(**variables):
        for name, value in ({"EGRESS": "internet"} | variables).items():
            monkeypatch.setenv(f"GSHARE_SESSION_{name}", str(value))
        return replace(CONFIG, network=session_network.from_environment())

    return configure


def reaches(config, address, port=443, *, protocol="TCP", namespace=None):
    """As Kubernetes defines it, with a plugin that also matches pods by their addresses, which is the laxer kind."""
    policy = manifests.network_policy(SPEC.ref.workspace.namespace, config)["spec"]

    def is_peer(peer):
        if block := peer.get("ipBlock"):
            cidr, holes = ip_network(block["cidr"]), list(map(ip_network, block.get("except", [])))
            assert all(hole.subnet_of(cidr) and hole != cidr for hole in holes), "The API server would refuse it."
            return ip_address(address) in cidr and not any(ip_address(address) in hole for hole in holes)
        return peer == {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}}

    def allows(rule):
        is_port = not rule.get("ports") or {"protocol": protocol, "port": port} in rule["ports"]
        return is_port and (not rule.get("to") or any(map(is_peer, rule["to"])))

    return "Egress" not in policy["policyTypes"] or any(map(allows, policy["egress"]))


def reached(config, addresses, port=443):
    return [address for address in addresses if reaches(config, address, port)]


def variables_of(spec, config):
    """What the container gets from the run's secret."""
    data = manifests.secret(spec, config.network)["data"]
    [container] = manifests.pod(spec, config)["spec"]["containers"]
    keys = {each["name"]: each["valueFrom"]["secretKeyRef"]["key"] for each in container["env"] if "valueFrom" in each}
    return {name: base64.b64decode(data[key]).decode() for name, key in keys.items()}


def test_by_default_sessions_reach_only_the_internet_and_dns(configure):
    config = configure(EGRESS="")

    assert reached(config, METADATA + PRIVATE + PUBLIC) == PUBLIC
    assert reaches(config, "10.96.0.10", 53, protocol="UDP", namespace="kube-system")
    assert reaches(configure(EGRESS="open"), "10.0.0.1")


def test_sessions_reach_the_internet_and_nothing_else(configure):
    config = configure()

    assert reached(config, METADATA + PRIVATE + PUBLIC) == PUBLIC
    for namespace, port in [("gshare-vision", 8888), ("monitoring", 9090), ("gshare", 5432), ("kube-system", 443)]:
        assert not reaches(config, "10.244.1.7", port, namespace=namespace)


@pytest.mark.parametrize("protocol", ["UDP", "TCP"])
def test_dns_works_in_the_cluster_and_on_the_node_even_where_their_ranges_are_blocked(configure, protocol):
    config = configure(BLOCKED_RANGES="0.0.0.0/0,::/0")

    for resolver in ["10.96.0.10", "169.254.20.10", "169.254.25.10", "fd00:10:96::a"]:
        assert reaches(config, resolver, 53, protocol=protocol)
    assert reaches(config, "10.128.0.9", 5353, protocol=protocol, namespace="openshift-dns")
    assert reached(config, METADATA, 53) == []


@pytest.mark.parametrize("allowed", ["0.0.0.0/0,::/0", "169.254.0.0/16,100.64.0.0/10,168.63.0.0/16,fc00::/7,fe80::/10"])
def test_no_allowed_range_opens_a_metadata_address(configure, allowed):
    config = configure(ALLOWED_RANGES=allowed)

    assert reached(config, [*METADATA, "169.254.1.1", "fd12::1"], 80) == ["169.254.1.1", "fd12::1"]


def test_the_narrower_of_an_allowed_and_a_blocked_range_wins(configure):
    config = configure(
        ALLOWED_RANGES="10.0.0.0/8, 10.244.9.9, 192.168.1.0/24",
        BLOCKED_RANGES="10.244.0.0/16, 10.244.1.0/24, 192.168.1.0/24, 203.0.113.0/24, 2001:db8::/32",
    )
    addresses = ["10.1.1.1", "10.244.9.9", "10.244.1.7", "10.244.2.7", "192.168.1.1", *PUBLIC]

    assert reached(config, addresses) == ["10.1.1.1", "10.244.9.9", "172.32.0.0", "100.128.0.0"]


def test_blocking_everything_leaves_no_rule_that_allows_everything(configure):
    config = configure(BLOCKED_RANGES="0.0.0.0/0,2000::/3")

    assert reached(config, METADATA + PRIVATE + PUBLIC) == []


@pytest.mark.parametrize(
    ("proxy", "address", "port", "namespace"),
    [
        ("http://10.1.2.3:3128", "10.1.2.3", 3128, None),
        ("https://me:secret@[fd12::1]", "fd12::1", 443, None),
        ("http://squid.web.svc.cluster.local:3128", "10.244.1.7", 3128, "web"),
    ],
)
def test_the_proxy_is_reached_on_its_port_alone(configure, proxy, address, port, namespace):
    config = configure(HTTP_PROXY=proxy)

    assert reaches(config, address, port, namespace=namespace)
    assert not reaches(config, address, 22, namespace=namespace)
    assert not reaches(config, "10.1.2.4", port)


def test_a_proxy_by_name_keeps_its_address_through_a_failed_lookup(configure, monkeypatch):
    records = {"proxy.test": ["10.1.2.3", "169.254.169.254"]}

    def look_up(host, *_, **__):
        if host not in records:
            raise socket.gaierror
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (address, 0)) for address in records[host]]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    config = configure(HTTP_PROXY="http://proxy.test")

    assert reached(config, ["10.1.2.3", *METADATA], 80) == ["10.1.2.3"]
    records.clear()
    assert reaches(config, "10.1.2.3", 80)
    assert reached(configure(HTTP_PROXY="http://unknown.test"), PRIVATE + METADATA, 80) == []


@pytest.mark.parametrize("job", [None, JobSpec("job_1", 1, ("true",))])
def test_the_proxy_is_set_in_both_cases_and_its_password_is_only_in_the_secret(configure, job):
    proxy, spec = "http://me:p%24ss@10.1.2.3:3128", replace(SPEC, job=job)
    config = configure(HTTP_PROXY=proxy, NO_PROXY="localhost, .example.org")

    variables = variables_of(spec, config)

    assert [variables[name] for name in ["http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY"]] == [proxy] * 4
    assert variables["no_proxy"] == variables["NO_PROXY"] == "localhost,127.0.0.1,::1,.svc,.cluster.local,.example.org"
    assert "p%24ss" not in json.dumps(
        [manifests.pod(spec, config), manifests.network_policy(spec.ref.workspace.namespace, config), repr(config)]
    )


def test_a_persons_variable_replaces_the_sites_in_both_spellings(configure):
    spec = replace(SPEC, environment={"HTTPS_PROXY": "http://mine:1", "http_proxy": ""})

    variables = with_personal_variables(variables_of(spec, configure(HTTP_PROXY="http://10.1.2.3:3128")))

    assert (variables["https_proxy"], variables["HTTPS_PROXY"]) == ("http://mine:1", "http://mine:1")
    assert (variables["http_proxy"], variables["HTTP_PROXY"]) == ("", "")


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("cp1252", "\r\n"), ("utf-16", "\r\n")])
def test_only_the_certificates_of_a_bundle_reach_a_session(configure, tmp_path, encoding, newline):
    text = f"# Zürich\n{SERVER.certificate}{SERVER.key}{CLIENT.certificate}"
    (bundle := tmp_path / "ca.pem").write_text(text, encoding, newline=newline)
    config = configure(CA_BUNDLE=bundle)

    sent = base64.b64decode(manifests.secret(SPEC, config.network)["data"]["file.ca.pem"]).decode()

    assert sent == SERVER.certificate + CLIENT.certificate
    script = resources.files(session_files).joinpath(session_files.TRUST).read_text()
    assert re.search(r">(/dev/shm/\S+)", script)[1] == variables_of(SPEC, config)["CONDA_SSL_VERIFY"] == TRUSTED_FILE


@pytest.mark.parametrize(
    ("variables", "named"),
    [
        ({"EGRESS": "closed"}, "EGRESS"),
        ({"EGRESS": "open", "BLOCKED_RANGES": "10.0.0.0/8"}, "EGRESS"),
        ({"ALLOWED_RANGES": "10.0.0.1/8"}, "ALLOWED_RANGES"),
        ({"ALLOWED_RANGES": "169.254.169.254"}, "ALLOWED_RANGES"),
        ({"ALLOWED_RANGES": "::ffff:10.0.0.0/104"}, "ALLOWED_RANGES"),
        ({"BLOCKED_RANGES": "example.org"}, "BLOCKED_RANGES"),
        ({"HTTP_PROXY": "me:secret@proxy:3128"}, "HTTP_PROXY"),
        ({"HTTP_PROXY": "http://me:12/secret@proxy:3128"}, "HTTP_PROXY"),
        ({"CA_BUNDLE": "/no/such/file"}, "CA_BUNDLE"),
        ({"CA_BUNDLE": __file__}, "CA_BUNDLE"),
        ({"CA_BUNDLE": "/dev/zero"}, "CA_BUNDLE"),
    ],
)
def test_a_bad_setting_is_named_without_its_password(configure, variables, named):
    with pytest.raises(ImproperlyConfigured, match=f"^GSHARE_SESSION_{named} must be") as refusal:
        configure(**variables)

    assert "secret" not in str(refusal.value)
