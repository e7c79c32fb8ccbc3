"""What sessions may reach, on either runtime."""

import logging
import socket
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Network, ip_network
from urllib.parse import urlsplit

logger = logging.getLogger(__name__)

Range = IPv4Network | IPv6Network

TRUSTED_FILE = "/dev/shm/.gshare-ca.pem"  # noqa: S108 - it is written as a run starts, and a run has one user

_NEVER_PROXIED = ("localhost", "127.0.0.1", "::1", ".svc", ".cluster.local")
_TRUST_VARIABLES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT"),
    *("GIT_SSL_CAINFO", "CONDA_SSL_VERIFY", "NODE_EXTRA_CA_CERTS"),
)


@dataclass(frozen=True)
class SessionNetwork:
    """What sessions may reach, and the variables that lead their programs there."""

    only_internet: bool = False
    allowed_ranges: tuple[Range, ...] = ()
    blocked_ranges: tuple[Range, ...] = ()
    http_proxy: str = field(default="", repr=False)  # It may hold a password.
    no_proxy: tuple[str, ...] = ()
    ca_bundle: str = field(default="", repr=False)  # Certificates in PEM, trusted besides the image's own.
    control_plane_namespace: str = ""

    def environment(self, personal: Mapping[str, str]) -> dict[str, str]:
        """The site's variables, overridden by the person's."""
        variables = dict.fromkeys(_TRUST_VARIABLES, TRUSTED_FILE) if self.ca_bundle else {}
        if self.http_proxy:
            direct = ",".join(dict.fromkeys([*_NEVER_PROXIED, *self.no_proxy]))
            for name, ours in {
                "http_proxy": self.http_proxy,
                "https_proxy": self.http_proxy,
                "no_proxy": direct,
            }.items():
                # Programs disagree on which spelling wins, so a person who sets one has set both.
                variables[name] = variables[name.upper()] = personal.get(name, personal.get(name.upper(), ours))
        return variables | dict(personal)


OPEN = SessionNetwork()


def ranges(*texts: str) -> tuple[Range, ...]:
    return tuple(map(ip_network, texts))


# They hand out the node's or the pod's cloud credentials, so no setting opens them.
METADATA = ranges(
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
_NAT64 = IPv6Network("64:ff9b::/96")
INTERNET = (*ranges("0.0.0.0/0", "2000::/3"), _NAT64)  # Private and link-local IPv6 lie outside these.
NOT_INTERNET = ranges(
    *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"),  # Private
    *("100.64.0.0/10", "169.254.0.0/16"),  # Carrier-grade NAT, link-local
    *("0.0.0.0/8", "127.0.0.0/8", "192.0.0.0/24", "198.18.0.0/15", "224.0.0.0/3"),  # Reserved; some clusters use them
    *("2002::/16", "2001::/32"),  # 6to4 and Teredo, which can wrap a private IPv4 address
)

_last_resolved: dict[str, tuple[Range, ...]] = {}


def is_metadata(addresses: Range) -> bool:
    return any(is_within(addresses, each) for each in METADATA)


def proxy_port(url: str) -> int:
    parts = urlsplit(url)
    return parts.port or (443 if parts.scheme == "https" else 80)


def proxy_addresses(url: str) -> tuple[Range, ...]:
    """Empty if looking it up has never worked."""
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        return (ip_network(host),)
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
        _last_resolved[host] = ranges(*sorted({str(address[0]) for *_, address in found}))
    except (OSError, UnicodeError) as error:  # One failed lookup must not cut running sessions off.
        logger.warning("The sessions' proxy, %s, does not resolve: %s", host, error)
    return _last_resolved.get(host, ())


def with_nat64(closed: Iterable[Range]) -> list[Range]:
    """These, and the IPv6 addresses that a translator would lead to them."""
    given = list(closed)
    return [*given, *(_through_nat64(each) for each in given if isinstance(each, IPv4Network))]


def _through_nat64(addresses: IPv4Network) -> IPv6Network:
    first = int(_NAT64.network_address) + int(addresses.network_address)
    return IPv6Network((first, _NAT64.prefixlen + addresses.prefixlen))


def is_within(inner: Range, outer: Range) -> bool:
    return inner.network_address in outer and inner.prefixlen >= outer.prefixlen
