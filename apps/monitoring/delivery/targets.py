"""Where a spec says to deliver. Whether it may is for `destinations` to say."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError
from pydantic import AfterValidator, Field, PlainSerializer

from apps.core import secret_store
from apps.core.addresses import origin_of
from apps.fleet import validators
from apps.fleet.prometheus_credentials import MAX_HEADERS, MAX_VALUE_LENGTH, is_header, is_reserved_header
from apps.monitoring.delivery import remote_write
from apps.monitoring.delivery.blocks import Block, Number, Short, Text, refuse, saying, text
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


def _name(name: str) -> str:
    if not is_name(name):
        raise ValueError("Give a Kubernetes name: lower case, digits, - and dots.")
    return name


def _plain_url(url: str) -> str:
    try:
        validators.url(url)
    except ValidationError as error:
        raise ValueError(error.messages[0]) from None
    if not _PATH.fullmatch(urlsplit(url).path):
        raise ValueError("Give a plain path, with no %, no // and no part that begins with a dot.")
    return url


_Name = Annotated[Short, AfterValidator(_name), Field(validate_default=True)]
_OptionalName = Annotated[Short, AfterValidator(lambda name: name and _name(name))]


class _ReplicasBlock(Block):
    service_name: _Name = ""
    service_port: Annotated[Number, Field(le=65535), saying("Give a whole number from 1 to 65535.")] = 9090
    target_namespace: _OptionalName = ""
    stateful_set_name: _OptionalName = ""
    replicas: Annotated[Number, Field(le=MAX_REPLICAS), saying(f"Give a whole number from 1 to {MAX_REPLICAS}.")] = 0


class _SecretBlock(Block):
    name: _Name = ""
    key: Short = "password"


class _LoginBlock(Block):
    username: Short = ""
    password: Annotated[Text, text(4096), PlainSerializer(lambda password: password and HIDDEN)] = ""
    password_secret: _SecretBlock | None = None


class _UrlBlock(Block):
    url: Annotated[Text, text(500), AfterValidator(_plain_url), Field(validate_default=True)] = ""
    basic_auth: _LoginBlock | None = None
    headers: Annotated[
        dict[Annotated[Text, text(200)], Annotated[Text, text(MAX_VALUE_LENGTH)]],
        Field(max_length=MAX_HEADERS),
        saying(
            f"Give a mapping of at most {MAX_HEADERS} names to text of at most {MAX_VALUE_LENGTH} characters.",
            of_parts=True,
        ),
        PlainSerializer(lambda headers: dict.fromkeys(headers, HIDDEN)),  # Any of them may be a key.
    ] = {}


class _Choice(Block):
    prometheus: _ReplicasBlock | None = None
    remote_write: _UrlBlock | None = None
    pushgateway: object = None


class _TargetBlock(_Choice):
    type: Short = ""


class HasTarget(_Choice):
    """The target's block may stand beside `target` or inside it."""

    target: _TargetBlock = _TargetBlock()


def read_target(write: HasTarget, path: str, *, is_required: bool) -> Target | None:
    inner, kind = write.target, write.target.type
    if kind and kind not in _BLOCK_OF_TYPE:
        refuse(f"{path}.target.type", "Give prometheus or remote_write.")
    if kind == "pushgateway" or write.pushgateway is not None or inner.pushgateway is not None:
        refuse(f"{path}.pushgateway", _NO_PUSHGATEWAY)
    parents = {path: write, f"{path}.target": inner}
    given = [
        (at, block) for at, parent in parents.items() for block in (parent.prometheus, parent.remote_write) if block
    ]
    if not (given or is_required):
        return None
    if len(given) != 1:
        refuse(f"{path}.target", "Give exactly one block, prometheus or remoteWrite.")
    [(at, block)] = given
    name = "remoteWrite" if isinstance(block, _UrlBlock) else "prometheus"
    if kind and _BLOCK_OF_TYPE[kind] != name:
        refuse(f"{path}.target.type", f"The type {kind} needs the block {_BLOCK_OF_TYPE[kind]}, not {name}.")
    if isinstance(block, _UrlBlock):
        return _url(block, f"{at}.{name}")
    return Replicas(
        block.service_name, block.service_port, block.target_namespace, block.stateful_set_name, block.replicas
    )


def _url(block: _UrlBlock, path: str) -> Url:
    login = block.basic_auth or _LoginBlock()
    username, password, secret = login.username, login.password, login.password_secret
    if block.basic_auth and not (username and bool(password) != bool(secret)):
        refuse(f"{path}.basicAuth", "Give a username, and either a passwordSecret or a password.")
    if ":" in username or not (username + password).isprintable():
        refuse(f"{path}.basicAuth", "Give printable characters, with no colon in the username.")
    for name, value in block.headers.items():
        if not is_header(name, value):
            refuse(f"{path}.headers", "A header is a plain name, and one line of ASCII characters.")
        is_login = name.lower() == "authorization" and not block.basic_auth
        if name.lower() in map(str.lower, remote_write.HEADERS) or (is_reserved_header(name) and not is_login):
            refuse(f"{path}.headers", f"The header {name} cannot be set.")
    return Url(block.url, username, (secret.name, secret.key) if secret else None, password, block.headers)


def store_secrets(target: Target | None) -> str:
    """Its password and header values go to the secret store, and the spec shows them as hidden.

    Return the reference for the delivery's row.
    """
    if not (isinstance(target, Url) and (target.password or target.headers)):
        return ""
    secrets = {"origin": origin_of(target.url), "password": target.password, "headers": target.headers}
    return secret_store.put(json.dumps(secrets))


def with_secrets(target: Target, reference: str) -> Target:
    """Put stored values in place of hidden ones, but never for another host than they were given for."""
    if not (isinstance(target, Url) and HIDDEN in (target.password, *target.headers.values())):
        return target
    stored = json.loads(secret_store.get(reference)) if reference else {}
    if stored.get("origin") != origin_of(target.url):
        stored = {}
    password = stored.get("password") or HIDDEN if target.password == HIDDEN else target.password
    headers = {
        name: stored.get("headers", {}).get(name, HIDDEN) if value == HIDDEN else value
        for name, value in target.headers.items()
    }
    if HIDDEN in (password, *headers.values()):
        raise ValidationError(f"Give each value that reads {HIDDEN} again. None is stored for this host.")
    return replace(target, password=password, headers=headers)
