"""Whether a session domain leads to a gateway, as seen from where gShare runs."""

import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPMessage, HTTPSConnection
from urllib.parse import SplitResult, urlsplit

from apps.runtimes.admissions import CHALLENGE
from apps.runtimes.origins import Form, Place, SessionDomain

_ANSWER_SECONDS = 3
_NOBODYS = Place(f"ses_{'0' * 26}")
_POINT_IT = "Point the session domain at the gateway, or at the proxy or ingress controller in front of it."


def problem_with_domain(domain: SessionDomain) -> str:
    """Say why it does not lead to a gateway, or "" if it does."""
    if domain.form is Form.NAMES and domain.host == "localhost":
        return ""  # Browsers resolve these names themselves, and many resolvers do not.
    url = domain.url_at(domain.ports[0]) if domain.form is Form.PORTS else domain.url(_NOBODYS)
    parts = urlsplit(url)
    # In a thread, as no socket's timeout bounds the resolver, or a reply that comes in a trickle.
    executor = ThreadPoolExecutor(max_workers=1)
    try:
        status, headers = executor.submit(_get, parts).result(_ANSWER_SECONDS)
    except (socket.gaierror, UnicodeError):
        return f"The name {parts.hostname} does not resolve. {_POINT_IT}"
    except (OSError, HTTPException):
        return f"Nothing answers {parts.scheme} at {parts.netloc}. Check the scheme and the port. {_POINT_IT}"
    finally:
        executor.shutdown(wait=False)
    if status == HTTPStatus.UNAUTHORIZED and headers.get("WWW-Authenticate") == CHALLENGE:
        return ""
    if headers.get("X-Request-Id", "").startswith("req_"):
        return f"{url} leads to gShare's console, and not to the gateway that serves {domain}."
    return f"{url} answers {status}, and not as a gateway does. {_POINT_IT}"


def _get(url: SplitResult) -> tuple[int, HTTPMessage]:
    with closing(_connection(url)) as connection:
        connection.request("GET", url.path)
        with connection.getresponse() as response:
            return response.status, response.headers


def _connection(url: SplitResult) -> HTTPConnection:
    if url.scheme == "http":
        return HTTPConnection(url.netloc, timeout=_ANSWER_SECONDS)
    # No secret is sent, and browsers may trust a campus authority that gShare's machine does not.
    trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trusting.check_hostname = False
    trusting.verify_mode = ssl.CERT_NONE
    return HTTPSConnection(url.netloc, timeout=_ANSWER_SECONDS, context=trusting)
