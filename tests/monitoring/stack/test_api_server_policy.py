"""Which callers `make deploy-monitoring` admits as the API server, on networks that the lab does not have."""

import json
import os

import pytest
import yaml

from tests.monitoring.stack import shipped
from tests.support import needs
from tests.support.web_server import web_server

pytestmark = pytest.mark.embedded

FLANNEL = {"flannel.alpha.coreos.com/backend-type": "vxlan"}
CALICO = "projectcalico.org/"
SLICES = "discovery.k8s.io/v1"
# The lookup is kubectl's own. What would be applied is printed instead.
KUBECTL = """
case "$*" in
  "get crd "*) test -n "$HAS_CILIUM" ;;
  "get "*) exec "$REAL_KUBECTL" --server "$API" --cache-dir "$CACHE" "$@" ;;
  "apply -f -") cat ;;
  *monitoring-stack.yaml) ;;
  *) echo ---; cat "$3" ;;
esac
"""


def node(address, pods, annotations):
    status = {"addresses": [{"type": kind, "address": address} for kind in ("InternalIP", "ExternalIP")]}
    metadata = {"name": address} | ({"annotations": annotations} if annotations else {})
    return {"metadata": metadata, "spec": {"podCIDR": pods} if pods else {}, "status": status}


def endpoint_slice(name, addresses):
    family = "IPv6" if ":" in addresses[0] else "IPv4"
    return {"metadata": {"name": name}, "addressType": family, "endpoints": [{"addresses": [a]} for a in addresses]}


def deploy(folder, control_plane, **environment):
    """Return the policies, in a cluster that also has a worker and another Service."""
    worker = node("10.0.0.99", "10.42.99.0/24", FLANNEL | {f"{CALICO}IPv4IPIPTunnelAddr": "10.42.99.7"})
    addresses = [each["metadata"]["name"] for each in control_plane]
    slices = [endpoint_slice("kubernetes", addresses), endpoint_slice("web-x7k2p", ["10.0.0.99"])]

    def resources(version, name, kind):
        resource = {"name": name, "kind": kind, "namespaced": kind != "Node", "verbs": ["list"]}
        return {"kind": "APIResourceList", "groupVersion": version, "resources": [resource]}

    group = {"name": "discovery.k8s.io", "versions": [{"groupVersion": SLICES, "version": "v1"}]}
    pages = {
        "/api": {"kind": "APIVersions", "versions": ["v1"]},
        "/apis": {"kind": "APIGroupList", "groups": [group]},
        "/api/v1": resources("v1", "nodes", "Node"),
        f"/apis/{SLICES}": resources(SLICES, "endpointslices", "EndpointSlice"),
        "/api/v1/nodes": {"apiVersion": "v1", "kind": "NodeList", "items": [*control_plane, worker]},
        f"/apis/{SLICES}/namespaces/default/endpointslices": {
            "apiVersion": SLICES,
            "kind": "EndpointSliceList",
            "items": slices,
        },
    }

    def answer(path):
        page = pages.get(path.partition("?")[0])
        return 200 if page else 404, json.dumps(page), {"Content-Type": "application/json"}

    (folder / "kubectl").write_text(KUBECTL)
    with web_server(answer) as api:
        environment |= {"PATH": os.environ["PATH"], "HOME": str(folder), "CACHE": str(folder), "API": api.url}
        environment["REAL_KUBECTL"] = str(needs.program("kubectl"))
        command = [needs.program("make"), "--silent", "deploy-monitoring", f"KUBECTL=sh {folder}/kubectl"]
        return list(yaml.safe_load_all(shipped.run(*command, env=environment)))


def test_the_api_server_is_admitted_from_its_nodes_end_of_a_tunnel(tmp_path):
    calico = {f"{CALICO}IPv4IPIPTunnelAddr": "192.168.7.64", f"{CALICO}IPv4VXLANTunnelAddr": ""}
    control_plane = [
        node("10.0.0.1", "10.42.1.0/24", calico),  # Calico ignores that range, so its first address may be a pod's.
        node("10.0.0.2", "10.42.2.0/24", FLANNEL),
        node("10.0.0.3", "", FLANNEL),
        node("10.0.0.4", "10.42.4.0/24", {}),
    ]

    [policy] = deploy(tmp_path, control_plane)

    addresses = ["10.0.0.1", "192.168.7.64", "10.0.0.2", "10.42.2.0", "10.0.0.3", "10.0.0.4"]
    assert policy["spec"]["ingress"] == [
        {"ports": [{"protocol": "TCP", "port": 9090}], "from": [{"ipBlock": {"cidr": f"{address}/32"}}]}
        for address in addresses
    ]


def test_ipv6_addresses_are_admitted_singly_and_cilium_gets_a_policy_of_its_own(tmp_path):
    control_plane = [
        node("fd00::1", "fd42:0:0:1::/64", FLANNEL),
        node("fd00::2", "fd42::200/120", FLANNEL | {f"{CALICO}IPv6VXLANTunnelAddr": "fd43::9"}),
        node("fd00::3", "fd42::3:0:0/96", FLANNEL),
    ]

    policy, cilium = deploy(tmp_path, control_plane, HAS_CILIUM="yes")

    admitted = [rule["from"][0]["ipBlock"]["cidr"] for rule in policy["spec"]["ingress"]]
    assert admitted == ["fd00::1/128", "fd42:0:0:1::/128", "fd00::2/128", "fd43::9/128", "fd00::3/128"]
    assert cilium["spec"]["endpointSelector"] == policy["spec"]["podSelector"]
    assert "remote-node" in cilium["spec"]["ingress"][0]["fromEntities"]
