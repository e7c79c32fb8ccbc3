"""For the replicas that teams' tools can reach: they have no console, no API and no `/metrics`."""

from http import HTTPStatus
from typing import Any

from apps.monitoring.tenants.api import gateway
from gshare_site.body_limit import Application, Receive, Send

_PROBES = ("/healthz", "/readyz")


def tenant_metrics_only(application: Application) -> Application:
    async def narrowed(scope: dict[str, Any], receive: Receive, send: Send) -> None:
        if scope["path"] in _PROBES or scope["path"].startswith(gateway.PREFIX):
            await application(scope, receive, send)
            return
        headers = [(b"content-type", b"text/plain; charset=utf-8")]
        await send({"type": "http.response.start", "status": HTTPStatus.NOT_FOUND, "headers": headers})
        await send({"type": "http.response.body", "body": f"This address serves only {gateway.PREFIX}\n".encode()})

    return narrowed
