"""The settings for what sessions may reach, and how."""

import re
import ssl
from ipaddress import IPv6Network, ip_network
from pathlib import Path
from urllib.parse import urlsplit

from apps.core.text import decode
from apps.runtimes import egress
from apps.runtimes.egress import Range, SessionNetwork
from gshare_site import environment as env

MAX_BUNDLE_KIB = 400  # It travels in each run's Secret, which holds 1 MiB.
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----")


def from_environment() -> SessionNetwork:
    network = SessionNetwork(
        only_internet=env.choice(
            "GSHARE_SESSION_EGRESS",
            ["open", "internet"],
            "internet",
            about="`internet` lets sessions reach only public addresses and DNS. `open` restricts nothing, "
            "not even a cloud's metadata addresses.",
        )
        == "internet",
        allowed_ranges=_ranges(
            "GSHARE_SESSION_ALLOWED_RANGES", about="Private ranges that sessions may reach, as CIDRs."
        ),
        blocked_ranges=_ranges(
            "GSHARE_SESSION_BLOCKED_RANGES",
            about="Ranges that sessions may not reach, except for DNS and the proxy, as CIDRs.",
        ),
        http_proxy=_proxy(
            "GSHARE_SESSION_HTTP_PROXY",
            about="The proxy for sessions, as in `http://user:password@proxy.example.org:3128`.",
        ),
        no_proxy=tuple(
            env.items("GSHARE_SESSION_NO_PROXY", about="Further hosts that sessions reach without the proxy.")
        ),
        ca_bundle=_certificates(
            "GSHARE_SESSION_CA_BUNDLE",
            about=f"The path of a PEM file of up to {MAX_BUNDLE_KIB} KiB, with authorities for sessions to trust.",
        ),
        control_plane_namespace=_namespace(
            "GSHARE_NAMESPACE",
            about="The namespace that gShare runs in, which may reach sessions. The Helm chart sets it.",
        ),
    )
    if network.blocked_ranges and not network.only_internet:
        env.refuse("GSHARE_SESSION_EGRESS", "internet, or GSHARE_SESSION_BLOCKED_RANGES would block nothing")
    for addresses in filter(egress.is_metadata, network.allowed_ranges):
        env.refuse("GSHARE_SESSION_ALLOWED_RANGES", f"without {addresses}, where a cloud hands out credentials")
    return network


def _ranges(name: str, *, about: str) -> tuple[Range, ...]:
    expected = "ranges such as 10.20.0.0/16, with commas between them"
    try:
        ranges = tuple(map(ip_network, env.items(name, about=about)))
    except ValueError as error:
        env.refuse(name, f"{expected} ({error})")
    for each in ranges:
        if isinstance(each, IPv6Network) and (each.network_address.ipv4_mapped or each.network_address.scope_id):
            env.refuse(name, f"{expected} (Kubernetes does not take {each})")
    return ranges


def _proxy(name: str, *, about: str) -> str:
    url = env.url(name, ["http", "https"], about=about)
    parts = urlsplit(url)
    if url and (not parts.hostname or parts.path.strip("/") or parts.query or parts.fragment or re.search(r"\s", url)):
        env.refuse(name, "an address such as http://proxy.example.org:3128, with any password percent-encoded")
    return url


def _certificates(name: str, *, about: str) -> str:
    """Only the certificates, so that a private key in the same file never reaches a session."""
    if not (path := env.text(name, about=about)):
        return ""
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_BUNDLE_KIB * 1024 + 1)
    except OSError as error:
        env.refuse(name, f"the path of a PEM file ({error})")
    if len(data) > MAX_BUNDLE_KIB * 1024:
        env.refuse(name, f"a file of at most {MAX_BUNDLE_KIB} KiB; it needs only your own authorities")
    bundle = "".join(
        f"{line}\n" for certificate in _CERTIFICATE.findall(decode(data)) for line in certificate.splitlines()
    )
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=bundle)
    except (ssl.SSLError, ValueError, TypeError):
        env.refuse(name, "a PEM file with one or more whole certificates")
    return bundle


def _namespace(name: str, *, about: str) -> str:
    value = env.text(name, about=about)
    if value and not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", value):
        env.refuse(name, "the name of a Kubernetes namespace")
    return value
