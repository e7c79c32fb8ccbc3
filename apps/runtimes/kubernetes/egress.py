"""The egress rules of a group's NetworkPolicy. A policy can only allow, so what is closed is written as exceptions."""

import logging
import re
import socket
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, ip_network
from urllib.parse import urlsplit

from apps.runtimes.kubernetes.config import Range, SessionNetwork
from apps.runtimes.kubernetes.objects import Json

logger = logging.getLogger(__name__)


def _ranges(*texts: str) -> tuple[Range, ...]:
    return tuple(map(ip_network, texts))


# They hand out the node's or the pod's cloud credentials, so no setting opens them.
METADATA = _ranges(
    *("169.254.169.0/24", "fe80::a9fe:a9fe"),  # Most clouds, and OpenStack
    *("169.254.170.0/24", "fd00:ec2::/32"),  # AWS
    "168.63.129.16",  # Azure, whose host agent has a public address
    "fd20:ce::254",  # Google
    "100.100.100.200",  # Alibaba
    *("192.0.0.192", "fd00:c1::a9fe:a9fe"),  # Oracle
    "169.254.0.23",  # Tencent
    *("169.254.42.42", "fd00:42::42"),  # Scaleway
    "fd00:a9fe:a9fe::1",  # Linode
)
_EVERYWHERE = _ranges("0.0.0.0/0", "::/0")
_NAT64 = IPv6Network("64:ff9b::/96")
_INTERNET = (*_ranges("0.0.0.0/0", "2000::/3"), _NAT64)  # Private and link-local IPv6 lie outside these.
_NOT_INTERNET = _ranges(
    *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"),  # Private
    *("100.64.0.0/10", "169.254.0.0/16"),  # Carrier-grade NAT, link-local
    *("0.0.0.0/8", "127.0.0.0/8", "192.0.0.0/24", "198.18.0.0/15", "224.0.0.0/3"),  # Reserved; some clusters use them
    *("2002::/16", "2001::/32"),  # 6to4 and Teredo, which can wrap a private IPv4 address
)
_SERVICE_NAME = re.compile(r"[-a-z0-9]+\.(?P<namespace>[-a-z0-9]+)\.svc(\.cluster\.local\.?)?")

_last_resolved: dict[str, tuple[Range, ...]] = {}


def rules(network: SessionNetwork) -> list[Json]:
    closed = [*METADATA, *network.blocked_ranges]
    destinations = [*_blocks(_INTERNET, [*_NOT_INTERNET, *closed]), *_blocks(network.allowed_ranges, closed)]
    # NodeLocal DNS listens on the node, at an address that each cluster chooses.
    resolvers = [_namespace("kube-system"), *_blocks(_EVERYWHERE, METADATA)]
    candidates = [
        {"to": resolvers, "ports": _dns_ports(53)},
        {"to": [_namespace("openshift-dns")], "ports": _dns_ports(5353)},
        {"to": destinations},
        *([_proxy_rule(network.http_proxy)] if network.http_proxy else []),
    ]
    return [rule for rule in candidates if rule["to"]]  # A rule with no destination would allow every one.


def is_metadata(addresses: Range) -> bool:
    return any(_is_within(addresses, each) for each in METADATA)


def proxy_peers(url: str) -> list[Json]:
    """A policy cannot name a host, so this looks the proxy up. It is empty if that has never worked."""
    host = urlsplit(url).hostname or ""
    if service := _SERVICE_NAME.fullmatch(host):
        return [_namespace(service["namespace"])]
    return _blocks(_addresses_of(host), METADATA)


def _proxy_rule(url: str) -> Json:
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    return {"to": proxy_peers(url), "ports": [{"protocol": "TCP", "port": port}]}


def _addresses_of(host: str) -> tuple[Range, ...]:
    with suppress(ValueError):
        return (ip_network(host),)
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
        _last_resolved[host] = _ranges(*sorted({str(address[0]) for *_, address in found}))
    except (OSError, UnicodeError) as error:  # One failed lookup must not cut running sessions off.
        logger.warning("The sessions' proxy, %s, does not resolve: %s", host, error)
    return _last_resolved.get(host, ())


def _blocks(opened: Iterable[Range], closed: Iterable[Range]) -> list[Json]:
    """Of an open and a closed range the narrower wins, and on a tie the closed one. Metadata addresses always win."""
    shut = [*closed]
    shut += [_through_nat64(each) for each in shut if isinstance(each, IPv4Network)]
    blocks = []
    for cidr in dict.fromkeys(opened):
        if cidr not in shut and not is_metadata(cidr):
            inside = [each for each in dict.fromkeys(shut) if _is_within(each, cidr)]
            widest = [str(each) for each in inside if sum(_is_within(each, other) for other in inside) == 1]
            blocks.append({"ipBlock": {"cidr": str(cidr), **({"except": widest} if widest else {})}})
    return blocks


def _through_nat64(addresses: IPv4Network) -> IPv6Network:
    first = int(_NAT64.network_address) + int(addresses.network_address)
    return IPv6Network((first, _NAT64.prefixlen + addresses.prefixlen))


def _is_within(inner: Range, outer: Range) -> bool:
    return inner.network_address in outer and inner.prefixlen >= outer.prefixlen


def _namespace(name: str) -> Json:
    return {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}}


def _dns_ports(port: int) -> list[Json]:
    return [{"protocol": protocol, "port": port} for protocol in ("UDP", "TCP")]
