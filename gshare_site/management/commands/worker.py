import sys
from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from gshare_site import database_pool, worker
from gshare_site.management.base import BrokerCommand

MAX_THREADS = 16  # Each holds one of the pool's 20 connections, and deliveries of metrics need some too.


class Command(BrokerCommand):
    help = "Run background tasks. Any number of workers can run side by side."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--concurrency", type=int, default=8, metavar="N", help="tasks at once (default: 8)")

    def handle(self, *args: Any, concurrency: int, **options: Any) -> None:
        if not 1 <= concurrency <= MAX_THREADS:
            raise CommandError(f"--concurrency must be from 1 to {MAX_THREADS}. For more, run more workers.")
        database_pool.keep_fresh()
        sys.exit(worker.run(threads=concurrency))
