"""Where a sandbox may connect to, as rules for nftables in its own network namespace. It cannot change them."""

import json
import socket
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from pathlib import Path
from typing import Self

import psutil

from apps.runtimes import egress
from apps.runtimes.egress import Range, SessionNetwork
from apps.runtimes.local.run_folder import RunFolder, known_to
from apps.runtimes.local.sandbox.system import text_of

# slirp4netns's own range would hide a part of 10.0.0.0/8, which a site may allow. This one is reserved.
SUBNET = ip_network("198.19.254.0/24")
_FORWARDER = SUBNET[3]  # It asks the machine's first IPv4 name server, also one on loopback, as systemd's is.
# A connection is made from the machine itself, so these would all lead to it.
_THIS_MACHINE = (
    *egress.ranges("0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/3", "::/64", "fd00::/64", "fe80::/10", "ff00::/8"),
    SUBNET,
)
_RESOLVER = Path("/etc/resolv.conf")


@dataclass(frozen=True)
class Policy:
    """A `SessionNetwork` with its proxy looked up, and without that proxy's password, so that it can be stored."""

    only_internet: bool = False
    allowed: Sequence[str] = ()
    blocked: Sequence[str] = ()
    proxy_addresses: Sequence[str] = ()
    proxy_port: int = 0

    @classmethod
    def of(cls, network: SessionNetwork) -> Self:
        proxies = egress.proxy_addresses(network.http_proxy) if network.http_proxy else ()
        texts = ([str(each) for each in some] for some in (network.allowed_ranges, network.blocked_ranges, proxies))
        allowed, blocked, proxy_addresses = texts
        return cls(network.only_internet, allowed, blocked, proxy_addresses, egress.proxy_port(network.http_proxy))

    def write(self, run: RunFolder) -> None:
        if (text := json.dumps(asdict(self))) != text_of(run.egress):
            (draft := run.egress.with_suffix(".draft")).write_text(text)
            draft.replace(run.egress)

    @classmethod
    def read(cls, run: RunFolder) -> Self:
        return cls(**known_to(cls, json.loads(run.egress.read_text())))


@dataclass(frozen=True)
class Machine:
    """As much of its network as the rules depend on."""

    addresses: tuple[Range, ...]
    name_servers: tuple[IPv4Address | IPv6Address, ...]  # As a sandbox reaches them.
    resolver_options: tuple[str, ...]

    @property
    def has_ipv6(self) -> bool:
        return any(each.version == 6 and not (each.is_loopback or each.is_link_local) for each in self.addresses)

    @property
    def resolv_conf(self) -> str:
        lines = (*(f"nameserver {address}" for address in self.name_servers), *self.resolver_options)
        return "".join(f"{line}\n" for line in lines)


def this_machine() -> Machine:
    addresses = {
        text.partition("%")[0]
        for interface in psutil.net_if_addrs().values()
        for each in interface
        if each.family in (socket.AF_INET, socket.AF_INET6)
        for text in (each.address, each.broadcast)
        if text
    }
    name_servers, options = [], []
    for line in text_of(_RESOLVER).splitlines():
        match line.split():
            case ["nameserver", text, *_] if address := _address(text):
                if address.version == 4 and _FORWARDER not in name_servers:
                    name_servers.append(_FORWARDER)
                elif not address.is_loopback:
                    name_servers.append(address)
            case ["search" | "domain" | "options", *_]:
                options.append(line)
    return Machine(egress.ranges(*sorted(addresses)), tuple(name_servers or [_FORWARDER]), tuple(options))


def rules(policy: Policy, machine: Machine) -> str:
    """The first line that matches decides. Loading them replaces the former ones at once."""
    dns = "meta l4proto { tcp, udp } th dport 53 accept"
    metadata = egress.with_nat64(egress.METADATA) if policy.only_internet else []
    lines = ['oifname "lo" accept', "icmpv6 type { nd-router-solicit, nd-neighbor-solicit, nd-neighbor-advert } accept"]
    lines += [f"{_to(ip_network(_FORWARDER))} {dns}"]
    lines += [f"{_to(each)} goto closed" for each in (*egress.with_nat64(_THIS_MACHINE), *metadata)]
    proxies = egress.ranges(*policy.proxy_addresses)  # It may be on this machine.
    lines += [f"{_to(each)} tcp dport {policy.proxy_port} accept" for each in proxies]
    lines += [f"{_to(each)} goto closed" for each in egress.with_nat64(machine.addresses)]
    if policy.only_internet:
        lines += [f"{_to(ip_network(address))} {dns}" for address in machine.name_servers]
        lines += [f"{_to(each)} {'accept' if is_open else 'goto closed'}" for each, is_open in _by_width(policy)]
    lines.append("goto closed" if policy.only_internet else "accept")
    body = "\n".join(lines)
    return f"""\
flush ruleset
table inet gshare {{
chain closed {{
meta l4proto tcp reject with tcp reset
reject
}}
chain out {{
type filter hook output priority 0; policy drop;
{body}
}}
}}
"""


def _by_width(policy: Policy) -> list[tuple[Range, bool]]:
    """As on a cluster, the narrower of an open and a closed range wins, and on a tie the closed one."""
    blocked = egress.with_nat64(egress.ranges(*policy.blocked))
    verdicts = dict.fromkeys(egress.INTERNET, True) | dict.fromkeys(egress.with_nat64(egress.NOT_INTERNET), False)
    allowed = [each for each in egress.ranges(*policy.allowed) if each not in blocked]
    # An allowed range is open whole, but for the blocked ranges within it.
    inner = [each for each in blocked if any(egress.is_within(each, outer) for outer in allowed)]
    chosen = dict.fromkeys(allowed, True) | dict.fromkeys(inner, False)

    def narrowest_first(ranges: dict[Range, bool]) -> list[tuple[Range, bool]]:
        return sorted(ranges.items(), key=lambda pair: -pair[0].prefixlen)

    return narrowest_first(chosen) + narrowest_first(verdicts | dict.fromkeys(blocked, False))


def _to(addresses: Range) -> str:
    return f"{'ip' if addresses.version == 4 else 'ip6'} daddr {addresses}"


def _address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        return None if "%" in text else ip_address(text)  # One on a link of the machine's cannot be reached.
    except ValueError:
        return None
