"""The egress rules of a group's NetworkPolicy. A policy can only allow, so what is closed is written as exceptions."""

import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from apps.runtimes.egress import (
    INTERNET,
    METADATA,
    NOT_INTERNET,
    Range,
    SessionNetwork,
    is_metadata,
    is_within,
    proxy_addresses,
    proxy_port,
    ranges,
    with_nat64,
)
from apps.runtimes.kubernetes.objects import Json

_EVERYWHERE = ranges("0.0.0.0/0", "::/0")
_SERVICE_NAME = re.compile(r"[-a-z0-9]+\.(?P<namespace>[-a-z0-9]+)\.svc(\.cluster\.local\.?)?")


def rules(network: SessionNetwork) -> list[Json]:
    closed = [*METADATA, *network.blocked_ranges]
    destinations = [*_blocks(INTERNET, [*NOT_INTERNET, *closed]), *_blocks(network.allowed_ranges, closed)]
    # NodeLocal DNS listens on the node, at an address that each cluster chooses.
    resolvers = [_namespace("kube-system"), *_blocks(_EVERYWHERE, METADATA)]
    candidates = [
        {"to": resolvers, "ports": _dns_ports(53)},
        {"to": [_namespace("openshift-dns")], "ports": _dns_ports(5353)},
        {"to": destinations},
        *([_proxy_rule(network.http_proxy)] if network.http_proxy else []),
    ]
    return [rule for rule in candidates if rule["to"]]  # A rule with no destination would allow every one.


def proxy_peers(url: str) -> list[Json]:
    """A policy cannot name a host, so this looks the proxy up. It is empty if that has never worked."""
    host = urlsplit(url).hostname or ""
    if service := _SERVICE_NAME.fullmatch(host):
        return [_namespace(service["namespace"])]
    return _blocks(proxy_addresses(url), METADATA)


def _proxy_rule(url: str) -> Json:
    return {"to": proxy_peers(url), "ports": [{"protocol": "TCP", "port": proxy_port(url)}]}


def _blocks(opened: Iterable[Range], closed: Iterable[Range]) -> list[Json]:
    """Of an open and a closed range the narrower wins, and on a tie the closed one. Metadata addresses always win."""
    shut = with_nat64(closed)
    blocks = []
    for cidr in dict.fromkeys(opened):
        if cidr not in shut and not is_metadata(cidr):
            inside = [each for each in dict.fromkeys(shut) if is_within(each, cidr)]
            widest = [str(each) for each in inside if sum(is_within(each, other) for other in inside) == 1]
            blocks.append({"ipBlock": {"cidr": str(cidr), **({"except": widest} if widest else {})}})
    return blocks


def _namespace(name: str) -> Json:
    return {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}}


def _dns_ports(port: int) -> list[Json]:
    return [{"protocol": protocol, "port": port} for protocol in ("UDP", "TCP")]
