"""Where browsers find sessions. docs/operate/connecting.md describes the three forms of a session domain."""

import re
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from apps.runtimes.relay import APP

MOST_PORTS = 2000
HIGHEST_PORT = 65535

_LABEL = "[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_DOMAIN = re.compile(rf"(?P<star>\*\.)?(?P<host>{_LABEL}(\.{_LABEL})*)(:(?P<first>\d{{1,5}})(-(?P<last>\d{{1,5}}))?)?")
_NAME = re.compile(r"ses-(?P<id>[0-9a-z]{26})(-(?P<port>[1-9][0-9]{0,4}))?")
_PATH = re.compile(r"/s/ses_(?P<id>[0-9A-Z]{26})(/proxy/(?P<port>[1-9][0-9]{0,4}))?(?=/|\Z)")
_USUAL_PORTS = {"http": 80, "https": 443}


class Form(Enum):
    NAMES = "*.domain[:port]"
    PORTS = "host:first-last"
    PATHS = "host[:port]"


class Place(NamedTuple):
    """What an address stands for: a session's apps, or one of its ports."""

    session_id: str
    port: int = APP


@dataclass(frozen=True)
class SessionDomain:
    form: Form
    scheme: str
    host: str
    ports: range  # Just one, unless the form is PORTS.

    @classmethod
    def parse(cls, text: str, scheme: str) -> Self:
        if not (parts := _DOMAIN.fullmatch(text)) or (parts["star"] and parts["last"]):
            raise ValueError("like *.gpu.example.org or sessions.example.org:20000-20999, in lower case")
        first = int(parts["first"] or _USUAL_PORTS[scheme])
        ports = range(first, int(parts["last"] or first) + 1)
        if not (1 <= len(ports) <= MOST_PORTS and ports[0] >= 1 and ports[-1] <= HIGHEST_PORT):
            raise ValueError(f"with at most {MOST_PORTS:,} ports, from 1 to {HIGHEST_PORT}, the lowest first")
        form = Form.NAMES if parts["star"] else Form.PORTS if parts["last"] else Form.PATHS
        return cls(form, scheme, parts["host"], ports)

    def __str__(self) -> str:
        if self.form is Form.PORTS:
            return f"{self.host}:{self.ports[0]}-{self.ports[-1]}"
        return self._authority(f"*.{self.host}" if self.form is Form.NAMES else self.host, self.ports[0])

    def is_weak_beside(self, console_url: str) -> bool:
        """Whether one session's page could act in another session, or in the console."""
        console = urlsplit(console_url).hostname
        return self.form is Form.PATHS or (self.form is Form.PORTS and self.host == console)

    def url(self, place: Place) -> str:
        """It ends in "/". For the form PORTS, use `url_at`."""
        if self.form is Form.PATHS:
            within = f"proxy/{place.port}/" if place.port else ""
            return f"{self.url_at(self.ports[0])}s/{place.session_id}/{within}"
        name = place.session_id.lower().replace("_", "-") + (f"-{place.port}" if place.port else "")
        return f"{self.scheme}://{self._authority(f'{name}.{self.host}', self.ports[0])}/"

    def url_at(self, port: int) -> str:
        return f"{self.scheme}://{self._authority(self.host, port)}/"

    def origin_for_files(self) -> str:
        """No session has it, so no session's service worker sees a download."""
        host = f"ses-files.{self.host}" if self.form is Form.NAMES else self.host
        return f"{self.scheme}://{self._authority(host, self.ports[0])}"

    def serves(self, authority: str, path: str) -> bool:
        """Whether a request with this Host and path is for a session, even one that does not exist."""
        host, port = self._split(authority)
        if self.form is Form.NAMES:
            name, _, domain = host.partition(".")
            return domain == self.host and name.startswith("ses-")
        return host == self.host and (port in self.ports if self.form is Form.PORTS else path.startswith("/s/"))

    def locate(self, authority: str, path: str) -> Place | int | None:
        """For the form PORTS it is the port's number, since only the database knows whose that is."""
        if not self.serves(authority, path):
            return None
        host, port = self._split(authority)
        if self.form is Form.PORTS:
            return port
        found = _NAME.fullmatch(host.partition(".")[0]) if self.form is Form.NAMES else _PATH.match(path)
        if not found or int(found["port"] or APP) > HIGHEST_PORT:
            return None
        return Place(f"ses_{found['id'].upper()}", int(found["port"] or APP))

    def _authority(self, host: str, port: int) -> str:
        return host if port == _USUAL_PORTS[self.scheme] else f"{host}:{port}"

    def _split(self, authority: str) -> tuple[str, int]:
        host, _, port = authority.lower().partition(":")
        return host, int(port) if port.isdecimal() and len(port) <= 5 else _USUAL_PORTS[self.scheme]
