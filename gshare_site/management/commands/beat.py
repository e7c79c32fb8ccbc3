"""Celery's beat as a process of its own. It needs no database, and two at once do no harm."""

import logging
import signal
from typing import Any

from celery import beat

from gshare_site.celery import app
from gshare_site.management.base import BrokerCommand
from workers.common import liveness

logger = logging.getLogger(__name__)


class Scheduler(beat.Scheduler):
    # Celery's own waits for Redis without ticking, and so looks dead. With none, each send borrows one.
    producer: Any = None
    _is_failing = False

    def tick(self, *args: Any, **kwargs: Any) -> Any:
        liveness.show_life()
        return super().tick(*args, **kwargs)

    def apply_entry(self, entry: beat.ScheduleEntry, producer: Any = None) -> None:
        """Say once that Redis is away, and not with two tracebacks a second."""
        try:
            self.apply_async(entry, advance=False)
        except beat.SchedulingError as error:
            if not self._is_failing:
                logger.error("Sweeps cannot be sent, and are tried again as they fall due: %s", error)
            self._is_failing = True
        else:
            if self._is_failing:
                logger.warning("Sweeps are being sent again.")
            self._is_failing = False


def run() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # The service ends quietly on KeyboardInterrupt.
    beat.Service(app, max_interval=liveness.PERIOD_SECONDS, scheduler_cls=Scheduler).start()


class Command(BrokerCommand):
    help = "Send the sweeps to the workers as they fall due. One is enough."

    def handle(self, *args: Any, **options: Any) -> None:
        run()
