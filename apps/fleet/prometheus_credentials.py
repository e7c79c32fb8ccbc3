"""What a site's own Prometheus may ask of gShare. It is kept whole in the secret store, and never shown again."""

import base64
import json
import re
import ssl
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import NoReturn, Self

from django.core.exceptions import ValidationError

from apps.core import http, secret_store
from apps.fleet.models import Cluster

MAX_VALUE_LENGTH = 16 * 1024
MAX_CA_LENGTH = 256 * 1024
MAX_HEADERS = 20

_HEADER_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}")
_HEADER_VALUE = re.compile(r"[!-~]([ -~]*[!-~])?")
# These steer the request itself or, on the way through it, the API server.
_RESERVED_HEADER = re.compile(
    r"authorization|host|connection|upgrade|te|expect|user-agent|accept(-encoding)?"
    r"|(content|transfer|proxy|impersonate|x-remote)-.*",
    re.IGNORECASE,
)


@dataclass(frozen=True, repr=False)
class Credentials:
    """With nothing set, it is false, and stands for having none."""

    token: str = ""
    username: str = ""
    password: str = ""
    ca: str = ""  # PEM certificates to trust, in place of the system's.
    headers: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def from_json(cls, document: object) -> Self:
        names = [each.name for each in fields(cls)]
        if not isinstance(document, dict) or document.keys() - names:
            _refuse(f"Give an object with any of: {', '.join(names)}.")
        headers = document.get("headers", {})
        texts = [value for name, value in document.items() if name != "headers"]
        if not (isinstance(headers, dict) and all(isinstance(text, str) for text in [*texts, *headers.values()])):
            _refuse("Give text for each, and for headers an object of names and text.")
        return cls(**document)

    def __bool__(self) -> bool:
        return any(asdict(self).values())

    def request_headers(self) -> dict[str, str]:
        if self.token:
            return {**self.headers, "Authorization": f"Bearer {self.token}"}
        if self.username:
            return {**self.headers, "Authorization": f"Basic {self._encoded_login()}"}
        return dict(self.headers)

    def secrets(self) -> list[str]:
        """What must be kept out of any message."""
        login = self._encoded_login() if self.username else ""
        return list(filter(None, [self.token, self.password, login, *self.headers.values()]))

    def validate_for(self, cluster: Cluster) -> None:
        """No message repeats a value."""
        if self and not cluster.prometheus_url:
            _refuse("Give the Prometheus URL that they are for.")
        if (self.token or self.username or self.ca) and cluster.is_prometheus_proxied:
            _refuse(
                "The API server's proxy passes on neither a login nor a CA. Give an address that gShare reaches "
                "itself or, if gShare runs in this cluster, set prometheus_direct."
            )
        self._validate_login()
        self._validate_headers()
        if self.ca:
            self._validate_ca(cluster)

    def _validate_login(self) -> None:
        if self.token and (self.username or self.password):
            _refuse("Give a token, or a username and a password, but not both.")
        if self.token and not _is_header_value(self.token):
            _refuse(f"A token is one line of at most {MAX_VALUE_LENGTH} ASCII characters.")
        if self.password and not self.username:
            _refuse("Give the username too.")
        login = self.username + self.password
        if ":" in self.username or not login.isprintable() or len(login) > MAX_VALUE_LENGTH:
            _refuse(f"A login is at most {MAX_VALUE_LENGTH} printable characters, with no colon in the username.")

    def _validate_headers(self) -> None:
        if len(self.headers) > MAX_HEADERS:
            _refuse(f"Give at most {MAX_HEADERS} headers.")
        for name, value in self.headers.items():
            if not is_header(name, value):
                _refuse(f"A header is a plain name, and one line of at most {MAX_VALUE_LENGTH} ASCII characters.")
            if is_reserved_header(name):
                _refuse(f"The header {name} cannot be set.")

    def _validate_ca(self, cluster: Cluster) -> None:
        if not cluster.prometheus_url.startswith("https:"):
            _refuse("A CA is only for an https URL.")
        try:
            http.tls_context(self.ca if len(self.ca) <= MAX_CA_LENGTH else "too long")
        except (ssl.SSLError, ValueError, TypeError):
            _refuse(f"Give the CA as PEM certificates, of at most {MAX_CA_LENGTH // 1024} KiB.")

    def _encoded_login(self) -> str:
        return base64.b64encode(f"{self.username}:{self.password}".encode()).decode()


def store(credentials: Credentials) -> str:
    """Return the reference for the cluster's row."""
    return secret_store.put(json.dumps(asdict(credentials))) if credentials else ""


def load(cluster: Cluster) -> Credentials:
    reference = cluster.prometheus_credentials_reference
    return Credentials(**json.loads(secret_store.get(reference))) if reference else Credentials()


def is_header(name: str, value: str) -> bool:
    return bool(_HEADER_NAME.fullmatch(name)) and _is_header_value(value)


def is_reserved_header(name: str) -> bool:
    return bool(_RESERVED_HEADER.fullmatch(name))


def _is_header_value(text: str) -> bool:
    return len(text) <= MAX_VALUE_LENGTH and bool(_HEADER_VALUE.fullmatch(text))


def _refuse(message: str) -> NoReturn:
    raise ValidationError({"prometheus_credentials": message}) from None
