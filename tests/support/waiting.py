import time


def wait_for(condition, *, timeout=90, interval=0.1, what=None):
    """Poll until `condition()` is truthy, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            description = what() if callable(what) else what or condition.__name__
            raise AssertionError(f"Waited {timeout} s for {description}")
        time.sleep(interval)
    return value
