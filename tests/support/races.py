"""Real threads, each with a database connection of its own."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from threading import Barrier

from django.db import connection

from apps.core.errors import Refusal


def at_once(*actions):
    barrier = Barrier(len(actions))

    def run(action):
        try:
            barrier.wait(timeout=60)
            return action()
        finally:
            connection.close()

    with ThreadPoolExecutor(len(actions)) as pool:
        return list(pool.map(run, actions))


def succeeded(*actions):
    def attempt(action):
        with suppress(Refusal):
            action()
            return True
        return False

    return sum(at_once(*(partial(attempt, action) for action in actions)))
