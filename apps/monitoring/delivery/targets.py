"""Where a spec says to deliver. Whether it may is for `destinations` to say."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError

from apps.fleet import prometheus_credentials, validators
from apps.monitoring.delivery import remote_write
from apps.monitoring.delivery.blocks import Block
from apps.runtimes.kubernetes.addresses import ServiceUrl
from apps.runtimes.kubernetes.objects import is_name

HIDDEN = "(hidden)"
MAX_REPLICAS = 10
WRITE_PATH = "/api/v1/write"

_BLOCK_OF_TYPE = {"prometheus": "prometheus", "remote_write": "remoteWrite", "pushgateway": "pushgateway"}
# No dot segment and no escape, either of which could lead out of a pod's path at the API server.
_PATH = re.compile(r"(/[A-Za-z0-9_~:-][A-Za-z0-9_~:.-]*)*/?")
_NO_PUSHGATEWAY = (
    "A Pushgateway refuses samples that have timestamps, so nothing can be delivered to it. "
    "Name the Prometheus that scrapes it."
)


@dataclass(frozen=True)
class Replicas:
    """Every pod behind a Service."""

    service: str
    port: int
    namespace: str  # Empty is the delivery's own.
    stateful_set: str
    count: int  # 0 is however many there are.

    def __str__(self) -> str:
        return f"{self.service}:{self.port}"


@dataclass(frozen=True)
class Url:
    url: str
    username: str
    password_secret: tuple[str, str] | None  # A Kubernetes Secret's name, and the key in it.
    password: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)

    def __str__(self) -> str:
        return self.url

    @property
    def service(self) -> ServiceUrl | None:
        return ServiceUrl.parse(self.url)


Target = Replicas | Url


def read_target(write: Block, *, is_required: bool) -> Target | None:
    """The target's block may stand beside `target` or inside it."""
    with write.block("target") as inner:
        inner.expect("type", *_BLOCK_OF_TYPE.values())
        kind = inner.text("type")
        if kind and kind not in _BLOCK_OF_TYPE:
            inner.refuse("type", "Give prometheus or remote_write.")
        given = [(parent, name) for parent in (write, inner) for name in _BLOCK_OF_TYPE.values() if name in parent]
        if kind == "pushgateway" or "pushgateway" in (name for _parent, name in given):
            write.refuse("pushgateway", _NO_PUSHGATEWAY)
        if not (given or is_required):
            return None
        if len(given) != 1:
            write.refuse("target", "Give exactly one block, prometheus or remoteWrite.")
        [(parent, name)] = given
        if kind and _BLOCK_OF_TYPE[kind] != name:
            inner.refuse("type", f"The type {kind} needs the block {_BLOCK_OF_TYPE[kind]}, not {name}.")
        with parent.block(name) as block:
            return _replicas(block) if name == "prometheus" else _url(block)


def _replicas(block: Block) -> Replicas:
    block.expect("serviceName", "servicePort", "targetNamespace", "statefulSetName", "replicas")
    return Replicas(
        service=_name(block, "serviceName", is_required=True),
        port=block.number("servicePort", 9090, most=65535),
        namespace=_name(block, "targetNamespace"),
        stateful_set=_name(block, "statefulSetName"),
        count=block.number("replicas", most=MAX_REPLICAS),
    )


def _url(block: Block) -> Url:
    block.expect("url", "basicAuth", "headers")
    url = block.text("url", most=500)
    try:
        validators.url(url)
    except ValidationError as error:
        block.refuse("url", error.messages[0])
    if not _PATH.fullmatch(urlsplit(url).path):
        block.refuse("url", "Give a plain path, with no %, no // and no part that begins with a dot.")
    with block.block("basicAuth") as login:
        login.expect("username", "password", "passwordSecret")
        username, password = login.text("username"), login.text("password", most=4096)
        with login.block("passwordSecret") as secret:
            secret.expect("name", "key")
            has_secret = "passwordSecret" in login
            reference = _name(secret, "name", is_required=has_secret), secret.text("key", "password")
        if "basicAuth" in block and not (username and bool(password) != has_secret):
            block.refuse("basicAuth", "Give a username, and either a passwordSecret or a password.")
        if ":" in username or not (username + password).isprintable():
            block.refuse("basicAuth", "Give printable characters, with no colon in the username.")
        if password:
            login.cleaned["password"] = HIDDEN
    return Url(url, username, reference if has_secret else None, password, _headers(block))


def _headers(block: Block) -> dict[str, str]:
    most = prometheus_credentials.MAX_VALUE_LENGTH
    headers = block.pairs("headers", count=prometheus_credentials.MAX_HEADERS, most=most)
    for name, value in headers.items():
        if not prometheus_credentials.is_header(name, value):
            block.refuse("headers", "A header is a plain name, and one line of ASCII characters.")
        is_login = name.lower() == "authorization" and "basicAuth" not in block
        is_ours = name.lower() in map(str.lower, remote_write.HEADERS)
        if is_ours or (prometheus_credentials.is_reserved_header(name) and not is_login):
            block.refuse("headers", f"The header {name} cannot be set.")
        block.cleaned["headers"][name] = HIDDEN  # Any of them may be a key.
    return headers


def _name(block: Block, name: str, *, is_required: bool = False) -> str:
    text = block.text(name)
    if (text or is_required) and not is_name(text):
        block.refuse(name, "Give a Kubernetes name: lower case, digits, - and dots.")
    return text
