"""Celery's worker as a process of its own.

It runs threads. Tasks mostly wait for a cluster, and a forked child cannot use psycopg's pool: Celery closes that
after each task, so every task would connect anew.
"""

import sys
import time
from argparse import ArgumentParser
from threading import Thread
from typing import Any

from celery import bootsteps, signals
from django.conf import settings
from django.core.management import CommandError
from redis import Redis, RedisError

from gshare_site import database_pool
from gshare_site.celery import app
from gshare_site.management.base import BrokerCommand
from workers.common import liveness

STUCK_AFTER_SECONDS = 120
_WAKE_SECONDS = 0.05

MAX_THREADS = 16  # Each holds one of the pool's 20 connections, and deliveries of metrics need some too.


class Progress:
    """A worker is stuck if work waits and it begins none. A store that is down is no reason to restart it."""

    def __init__(self, broker: Redis) -> None:
        self._broker = broker
        self._began_at = time.monotonic()

    def note_task(self, **_: Any) -> None:
        self._began_at = time.monotonic()

    def is_stuck(self) -> bool:
        if time.monotonic() - self._began_at < STUCK_AFTER_SECONDS:
            return False
        try:
            return bool(self._broker.llen(app.conf.task_default_queue))
        except RedisError:
            return False

    def keep_showing_life(self) -> None:
        while True:
            if not self.is_stuck():
                liveness.show_life()
            time.sleep(liveness.PERIOD_SECONDS)


class _StayAwake(bootsteps.StartStopStep):
    """A thread's acknowledgement waits for the event loop to wake, and a busy worker takes no more until then."""

    def start(self, consumer: Any) -> None:
        self._alarm = consumer.timer.call_repeatedly(_WAKE_SECONDS, lambda: None)

    def stop(self, consumer: Any) -> None:
        if alarm := getattr(self, "_alarm", None):
            alarm.cancel()


def run(*, threads: int) -> int:
    """Return the exit status. SIGTERM lets running tasks finish."""
    progress = Progress(Redis.from_url(settings.REDIS_URL, socket_connect_timeout=2, socket_timeout=2))
    signals.task_prerun.connect(progress.note_task)
    signals.setup_logging.connect(_keep_djangos_logging)
    app.steps["consumer"].add(_StayAwake)
    worker = app.Worker(
        pool_cls="threads",
        concurrency=threads,
        quiet=True,
        without_heartbeat=True,
        without_mingle=True,
        without_gossip=True,
    )
    Thread(target=progress.keep_showing_life, name="liveness", daemon=True).start()
    worker.start()
    return worker.exitcode or 0


def _keep_djangos_logging(**_: Any) -> None:
    """Celery sets up none of its own if anything listens for this signal."""


class Command(BrokerCommand):
    help = "Run background tasks. Any number of workers can run side by side."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--concurrency", type=int, default=8, metavar="N", help="tasks at once (default: 8)")

    def handle(self, *args: Any, concurrency: int, **options: Any) -> None:
        if not 1 <= concurrency <= MAX_THREADS:
            raise CommandError(f"--concurrency must be from 1 to {MAX_THREADS}. For more, run more workers.")
        database_pool.keep_fresh()
        sys.exit(run(threads=concurrency))
