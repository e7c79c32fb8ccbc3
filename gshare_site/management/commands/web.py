import logging
from argparse import ArgumentParser
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from django.conf import settings
from django.urls import get_resolver

from apps.core.asgi import Application, Receive, Send
from apps.core.management.base import ServiceCommand
from apps.monitoring.tenants.api import gateway
from gshare_site import database_pool, folder_lock, serving
from gshare_site.cli import add_address_arguments

logger = logging.getLogger(__name__)

GRACE_SECONDS = 20  # Kubernetes kills after 30.

_PROBES = ("/healthz", "/readyz")


class Command(ServiceCommand):
    help = "Serve the pages, the API and the gateway. Run `gshare worker` and `gshare beat` beside it."
    needs_migrated_database = False  # It starts while the database is away, and /readyz says so.

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_address_arguments(parser)
        parser.add_argument(
            "--only-tenant-metrics", action="store_true", help="serve only /prometheus/, /healthz and /readyz"
        )

    def handle(self, *args: Any, host: str, port: int, only_tenant_metrics: bool, **options: Any) -> None:
        with folder_lock.for_one_part():
            self._serve(host, port, only_tenant_metrics=only_tenant_metrics)

    def _serve(self, host: str, port: int, *, only_tenant_metrics: bool) -> None:
        from gshare_site.asgi import application

        if not settings.REDIS_URL:
            logger.warning("Without REDIS_URL no worker hears from this process. `gshare up` needs no Redis.")
        if only_tenant_metrics:
            application = tenant_metrics_only(application)
        else:
            get_resolver().check()  # Loads every view now, or a replica would be ready before it is quick.
        database_pool.keep_fresh()
        with serving.listen(host, port, has_gateway=not only_tenant_metrics) as listeners, suppress(KeyboardInterrupt):
            serving.Server(application, listeners, grace_seconds=GRACE_SECONDS).serve_until_stopped()


def tenant_metrics_only(application: Application) -> Application:
    """For the replicas that teams' tools can reach: they have no console, no API and no `/metrics`."""

    async def narrowed(scope: dict[str, Any], receive: Receive, send: Send) -> None:
        if scope["path"] in _PROBES or scope["path"].startswith(gateway.PREFIX):
            await application(scope, receive, send)
            return
        headers = [(b"content-type", b"text/plain; charset=utf-8")]
        await send({"type": "http.response.start", "status": HTTPStatus.NOT_FOUND, "headers": headers})
        await send({"type": "http.response.body", "body": f"This address serves only {gateway.PREFIX}\n".encode()})

    return narrowed
