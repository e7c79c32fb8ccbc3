"""Where a request comes from, and where an admin allows gShare to send one."""

from ipaddress import IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from django.conf import settings
from django.http import HttpRequest


def client_address(request: HttpRequest) -> str:
    """As the outermost trusted proxy saw it. What comes before that in X-Forwarded-For is the client's own word."""
    forwarded = request.META.get("HTTP_X_FORWARDED_FOR", "").split(",")
    hops = [*filter(None, forwarded), request.META.get("REMOTE_ADDR", "")]
    try:
        address = ip_address(hops[-1 - settings.ALLAUTH_TRUSTED_PROXY_COUNT :][0].strip().partition("%")[0])
    except ValueError:
        return ""
    return str(getattr(address, "ipv4_mapped", None) or address)


def client_network(request: HttpRequest) -> str:
    """What limits count by. One IPv6 client has a whole /64 to choose addresses from."""
    address = client_address(request)
    is_ipv6 = address and isinstance(ip_address(address), IPv6Address)
    return str(ip_network(f"{address}/64", strict=False)) if is_ipv6 else address


def origin_of(url: str) -> str:
    """The scheme, the host, and the port unless it is the usual one. What is no address gives an empty string."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return ""
    if not (parts.scheme and parts.netloc):
        return ""
    return f"{parts.scheme}://{parts.netloc}".removesuffix(":443" if parts.scheme == "https" else ":80")
