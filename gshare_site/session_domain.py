"""The setting that says where the control plane's own gateway serves sessions."""

from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from apps.runtimes.origins import SessionDomain
from gshare_site import environment as env


def from_environment(public_url: str) -> SessionDomain | None:
    text = env.text(
        "GSHARE_SESSION_DOMAIN",
        _default_beside(public_url),
        about="Where gShare's own gateway serves sessions, with the console's scheme: `*.domain[:port]`, or a range of "
        "ports on a second hostname, as in `sessions.example.org:20000-20999`.",
        shown="`*.localhost` if the console is on loopback, or `*.` and its name if it is on https, with its port",
    )
    try:
        return SessionDomain.parse(text, urlsplit(public_url).scheme) if text else None
    except ValueError as error:
        env.refuse("GSHARE_SESSION_DOMAIN", f"a domain {error}")


def _default_beside(public_url: str) -> str:
    console = urlsplit(public_url)
    port = f":{console.port}" if console.port else ""
    with suppress(ValueError):
        return f"*.localhost{port}" if ip_address(console.hostname or "").is_loopback else ""
    # Over plain http, a page below the console's name could plant cookies in the console.
    is_safe = console.scheme == "https" or console.hostname == "localhost"
    with suppress(ValueError):
        return str(SessionDomain.parse(f"*.{console.hostname}{port}", console.scheme)) if is_safe else ""
    return ""
