"""What a server's settings say, checked before anything is written."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from apps.runtimes.origins import HIGHEST_PORT, SessionDomain

HTTPS_PORT = 443
_URL = re.compile(r"https://(?=[^:/]*[a-z])[a-z0-9][a-z0-9.-]{0,252}(:[1-9]\d{0,4})?/?")
_PLAIN_PATH = re.compile(r"/[\w./@+-]*", re.ASCII)  # It means the same to systemd and to a shell, with no quotes.
_ASSIGNMENT = re.compile(r"\s*(?:export\s+)?(\w+)=(.*)")


class Refused(Exception):
    """The message is for the operator."""


@dataclass(frozen=True)
class Layout:
    root: Path

    def __post_init__(self) -> None:
        plain(self.root)

    def __truediv__(self, path: str) -> Path:
        return self.root / path

    @property
    def settings(self) -> Path:
        return self / "etc/gshare/gshare.env"

    @property
    def tls(self) -> Path:
        return self / "etc/gshare/tls"


@dataclass(frozen=True)
class Site:
    layout: Layout
    variables: Mapping[str, str]

    @classmethod
    def settle(cls, layout: Layout, given: Mapping[str, str]) -> Self:
        """Once there is a file of settings it is the admin's, and no flag changes it."""
        defaults = {
            "GSHARE_DATA_DIR": str(layout / "var/lib/gshare"),
            "GSHARE_SNAPSHOT_DIR": str(layout / "var/backups/gshare"),
            "GSHARE_TLS_CERTIFICATE": str(layout.tls / "fullchain.pem"),
            "GSHARE_TLS_KEY": str(layout.tls / "privkey.pem"),
        }
        stored = _read(layout.settings) if layout.settings.exists() else given
        if changed := [name for name in given if given[name] != stored.get(name)]:
            raise Refused(f"This server has its settings already. Change {changed[0]} in {layout.settings} instead.")
        site = cls(layout, {**defaults, **stored})
        site._check()
        return site

    @property
    def url(self) -> str:
        return self.variables.get("GSHARE_PUBLIC_URL", "")

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def port(self) -> int:
        return int(urlsplit(self.url).netloc.partition(":")[2] or HTTPS_PORT)

    @property
    def data(self) -> Path:
        return Path(self.variables["GSHARE_DATA_DIR"])

    @property
    def snapshots(self) -> Path:
        return Path(self.variables["GSHARE_SNAPSHOT_DIR"])

    @property
    def session_domain(self) -> SessionDomain:
        text = self.variables.get("GSHARE_SESSION_DOMAIN") or f"*.{self.host}:{self.port}"
        try:
            return SessionDomain.parse(text, "https")
        except ValueError as error:
            raise Refused(f"--session-domain takes a domain {error}.") from None

    def _check(self) -> None:
        if not _URL.fullmatch(self.url) or self.port > HIGHEST_PORT:
            raise Refused("Give --url, with https, a hostname in lower case and no path: https://gpu.example.org")
        domain = self.session_domain
        if domain.is_weak_beside(self.url):
            raise Refused(
                "Sessions need origins of their own. Give --session-domain a wildcard, or a range of ports on another "
                "hostname than the console's, such as sessions.example.org:20000-20999."
            )
        if (self.port in domain.ports) != str(domain).startswith("*"):
            raise Refused(f"A wildcard has the console's port, {self.port}, and a range of ports must leave it out.")
        if not re.fullmatch(r"[^@\s]+@[^@\s]+\.\w+", self.variables.get("GSHARE_BOOTSTRAP_ADMIN_EMAIL", "a@b.c")):
            raise Refused("--admin-email takes an email address.")
        data, snapshots = plain(self.data).resolve(), plain(self.snapshots).resolve()
        if data.is_relative_to(snapshots) or snapshots.is_relative_to(data):
            raise Refused("The data and the snapshots need folders apart from each other.")


def plain(path: Path) -> Path:
    if not _PLAIN_PATH.fullmatch(str(path)):
        raise Refused(f"{str(path)!r} has to be a whole path, of letters, digits and ./@+-_ only.")
    return path


def _read(settings: Path) -> dict[str, str]:
    found = {}
    for line in settings.read_text(errors="replace").splitlines():
        if assignment := _ASSIGNMENT.fullmatch(line):
            try:
                found[assignment[1]] = " ".join(shlex.split(assignment[2], comments=True))
            except ValueError:
                raise Refused(f"{assignment[1]} in {settings} has a quote that its line does not close.") from None
    return found
