"""Addresses inside a cluster, and the API server's paths that lead to them."""

import re
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from apps.runtimes.kubernetes import objects

_SERVICE_HOST = re.compile(r"(?P<name>[a-z0-9-]+)\.(?P<namespace>[a-z0-9-]+)\.svc(\.cluster\.local)?")


@dataclass(frozen=True)
class ServiceUrl:
    scheme: str
    namespace: str
    name: str
    port: int
    target: str  # The path and the query.

    @classmethod
    def parse(cls, url: str) -> Self | None:
        """Return None unless the host is a Service's, as in http://prometheus.monitoring.svc:9090."""
        parts = urlsplit(url)
        if not (host := _SERVICE_HOST.fullmatch(parts.hostname or "")):
            return None
        port = parts.port or (443 if parts.scheme == "https" else 80)
        target = f"{parts.path}?{parts.query}" if parts.query else parts.path
        return cls(parts.scheme, host["namespace"], host["name"], port, target)

    @property
    def proxy_path(self) -> str:
        service = objects.SERVICES.path(f"{self.scheme}:{self.name}:{self.port}", namespace=self.namespace)
        return f"{service}/proxy{self.target}"
