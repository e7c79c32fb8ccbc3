import time
from contextlib import contextmanager, suppress

import requests


def wait_for(condition, *, timeout=90, interval=0.1, what=None):
    """Poll until `condition()` is truthy, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            description = what() if callable(what) else what or condition.__name__
            raise AssertionError(f"Waited {timeout} s for {description}")
        time.sleep(interval)
    return value


@contextmanager
def serving_until_killed(process, ready_url, *, log=lambda: "It has exited."):
    """Wait until the process answers there, and kill it afterwards."""

    def is_ready():
        assert process.poll() is None, log()
        with suppress(requests.ConnectionError, requests.Timeout):
            return requests.get(ready_url, timeout=10).ok

    try:
        wait_for(is_ready, interval=0.02)
        yield
    finally:
        process.kill()
        process.wait()
