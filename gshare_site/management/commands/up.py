import socket
from argparse import ArgumentParser
from contextlib import suppress
from io import StringIO
from ipaddress import ip_address
from typing import Any

from django.conf import settings
from django.core.management import CommandError, call_command
from django.db import connection

from apps.clusters.services.cluster_reports import nudge_polls
from apps.core.management.base import ServiceCommand
from apps.operations.services.bootstrap import is_demo
from gshare_site import database_pool, folder_lock, serving
from gshare_site.cli import add_up_arguments
from gshare_site.embedded import background_work


class Command(ServiceCommand):
    help = "Migrate, then serve the web, the worker and beat from this one process."
    needs_migrated_database = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_up_arguments(parser)
        parser.add_argument(
            "--expose-local-runtime",
            action="store_true",
            help="accept that whoever can start a local session can run anything as this user",
        )

    def handle(self, *args: Any, host: str, port: int, demo: bool, **options: Any) -> None:
        with folder_lock.for_everything(), serving.listen(host, port) as listener:
            call_command("bootstrap", demo=demo, stdout=(ways_to_sign_in := StringIO()))
            has_local_runtime = settings.LOCAL_RUNTIME != "off" or is_demo()
            if has_local_runtime and not ip_address(host).is_loopback and not options["expose_local_runtime"]:
                raise CommandError(
                    f"Local sessions run people's code as this user, and would be reachable at {host}. "
                    "Add --expose-local-runtime to accept that, or set GSHARE_LOCAL_RUNTIME=off."
                )
            self._serve(listener, ways_to_sign_in.getvalue())

    def _serve(self, listener: socket.socket, ways_to_sign_in: str) -> None:
        database_pool.keep_fresh()
        server = serving.server("gshare_site.asgi:application", grace_seconds=5)
        with suppress(KeyboardInterrupt), background_work():
            nudge_polls()  # Sessions that outlived the last server are adopted at once.
            connection.close()
            with suppress(OSError):  # Its log may be on a full disk.
                self.stdout.write(self.style.SUCCESS(f"\ngShare is at {settings.PUBLIC_URL}"))
                self.stdout.write(ways_to_sign_in)
                self.stdout.write(f"Its data is in {settings.DATA_DIR}. Ctrl-C stops it; sessions keep running.")
                self.stdout.flush()
            server.run([listener])
