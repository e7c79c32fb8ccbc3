import threading
from contextlib import contextmanager


@contextmanager
def at_work(program, *more_with_jobs):
    """Run it in a thread. Afterwards wait for its jobs too, which would otherwise log and write during a later test."""
    others, thread = set(threading.enumerate()), threading.Thread(target=program.run)
    thread.start()
    try:
        yield thread
    finally:
        program.stop()
        thread.join()
        for job in set(threading.enumerate()) - others:
            if any(hasattr(owner, job.name) for owner in (program, *more_with_jobs)):
                job.join()
