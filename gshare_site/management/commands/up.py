from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import StringIO
from ipaddress import ip_address
from pathlib import Path
from threading import Thread
from typing import Any

from celery.beat import Service as Beat
from celery.worker import state as worker_state
from django.conf import settings
from django.core.management import CommandError, call_command
from django.db import connection

from apps.clusters.services.cluster_reports import nudge_polls
from apps.core.management.base import ServiceCommand
from apps.fleet import local_sandbox
from apps.fleet.services.clusters import nudge_local_probe
from apps.operations.services.bootstrap import is_demo
from gshare_site import database_pool, database_reserve, folder_lock, serving
from gshare_site.celery import app
from gshare_site.cli import add_up_arguments
from gshare_site.cli import port as port_number

WORKER_THREADS = 8
STOP_TIMEOUT_SECONDS = 20


class Command(ServiceCommand):
    help = "Migrate, then serve the web, the worker and beat from this one process."
    needs_migrated_database = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_up_arguments(parser)
        parser.add_argument(
            "--http-port", type=port_number, metavar="PORT", help="also listen here, and lead browsers to https"
        )
        parser.add_argument(
            "--acme-webroot", type=Path, metavar="FOLDER", help="serve certbot's challenges from here on --http-port"
        )
        parser.add_argument(
            "--expose-local-runtime",
            action="store_true",
            help="without a sandbox, accept that whoever can start a local session can run anything as this user",
        )

    def handle(self, *args: Any, host: str, port: int, demo: bool, **options: Any) -> None:
        http_port, webroot = options["http_port"], options["acme_webroot"]
        if (http_port and not settings.TLS_KEY) or (webroot and not http_port):
            raise CommandError("--acme-webroot needs --http-port, which needs GSHARE_TLS_CERTIFICATE and its key.")
        with (
            folder_lock.for_everything(),
            serving.listen(host, port, http_port=http_port, acme_webroot=webroot) as listeners,
        ):
            call_command("bootstrap", demo=demo, stdout=(ways_to_sign_in := StringIO()))
            has_local_runtime = settings.LOCAL_RUNTIME != "off" or is_demo()
            problem = local_sandbox.found().no_sandbox if has_local_runtime else None
            if problem and not ip_address(host).is_loopback and not options["expose_local_runtime"]:
                raise CommandError(
                    f"Local sessions would run people's code as this user with no sandbox, reachable at {host}. "
                    f"{problem}\nOr add --expose-local-runtime to accept that, or set GSHARE_LOCAL_RUNTIME=off."
                )
            for check in local_sandbox.checks(is_demo=is_demo()) if has_local_runtime else ():
                ways_to_sign_in.write(f"\n{check.message}")
            self._serve(listeners, ways_to_sign_in.getvalue())

    def _serve(self, listeners: serving.Listeners, ways_to_sign_in: str) -> None:
        from gshare_site.asgi import application

        database_pool.keep_fresh()
        server = serving.Server(application, listeners, grace_seconds=5)
        with suppress(KeyboardInterrupt), background_work():
            nudge_polls()  # Sessions that outlived the last server are adopted at once.
            nudge_local_probe()
            connection.close()
            with suppress(OSError):  # Its log may be on a full disk.
                self.stdout.write(self.style.SUCCESS(f"\ngShare is at {settings.PUBLIC_URL}"))
                self.stdout.write(ways_to_sign_in)
                self.stdout.write(f"Its data is in {settings.DATA_DIR}. Ctrl-C stops it; sessions keep running.")
                self.stdout.flush()
            server.serve_until_stopped()


@contextmanager
def background_work() -> Iterator[None]:
    """Celery's worker and beat as threads of the web process."""
    with database_reserve.kept(), _worker_and_beat():
        yield


@contextmanager
def _worker_and_beat() -> Iterator[None]:
    """On the way out, let running tasks finish. Whatever does not is found by the next start's sweeps."""
    app.loader.import_default_modules()
    worker = app.WorkController(
        pool_cls="threads",
        concurrency=WORKER_THREADS,
        use_eventloop=False,  # Celery's event loop wants the main thread, which uvicorn has.
        without_heartbeat=True,
        without_mingle=True,
        without_gossip=True,
    )
    beat = Beat(app, max_interval=1, scheduler_cls=app.conf.beat_scheduler)
    threads = [Thread(target=part.start, name=type(part).__name__, daemon=True) for part in (worker, beat)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        beat.stop()
        worker_state.should_stop = 0  # type: ignore[assignment]  # An exit status; its stub allows only None.
        for thread in threads:
            thread.join(STOP_TIMEOUT_SECONDS)
