"""The clusters' credentials, for the gateway inside the control plane, which knows nothing of Django."""

import asyncio
import time
from typing import TYPE_CHECKING

from django.db import DatabaseError, connection

from apps.fleet import runtimes
from apps.fleet.models import Cluster
from apps.runtimes.protocol import RuntimeFailure
from workers.gateway.relays import Unreachable

if TYPE_CHECKING:
    from apps.runtimes.kubernetes.client import Endpoint

FRESH_SECONDS = 10


class ApiServers:
    def __init__(self) -> None:
        self._known: dict[str, tuple[Endpoint, float]] = {}

    async def endpoint_of(self, cluster_id: str) -> "Endpoint":
        endpoint, read_at = self._known.get(cluster_id, (None, 0))
        if endpoint and time.monotonic() < read_at + FRESH_SECONDS:
            return endpoint
        try:
            endpoint = await asyncio.to_thread(_read, cluster_id)
        except (DatabaseError, RuntimeFailure, Cluster.DoesNotExist):
            if endpoint is None:  # Otherwise those who are in stay in, while the database is away.
                raise Unreachable("gShare cannot read how to reach the session's cluster just now.") from None
        self._known[cluster_id] = endpoint, time.monotonic()
        return endpoint


def _read(cluster_id: str) -> "Endpoint":
    try:
        return runtimes.client_for(Cluster.objects.get(pk=cluster_id)).endpoint
    finally:
        connection.close()
