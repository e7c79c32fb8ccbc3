"""Celery's worker and beat as threads of the web process."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread

from celery.beat import Service as Beat
from celery.worker import state as worker_state

from gshare_site import database_reserve
from gshare_site.celery import app

WORKER_THREADS = 8
STOP_TIMEOUT_SECONDS = 20


@contextmanager
def background_work() -> Iterator[None]:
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
