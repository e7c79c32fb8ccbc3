"""gShare's processes and stores, and what is done to them."""

import os
import time
from collections import Counter
from signal import SIGINT, SIGKILL, SIGQUIT

from tests.support.server import CHECKOUT

SECONDS_BETWEEN_FAULTS = (4, 12)
SECONDS_DOWN = (0, 4)


class Installation:
    def __init__(self, server, postgres, redis):
        self.server, self.postgres, self.redis = server, postgres, redis
        self.commands = {
            "web": ["web", "--port", str(server.port)],
            "worker": ["worker", "--concurrency", "4"],
            "beat": ["beat"],
            "second beat": ["beat"],
        }
        self.processes = {}
        self.faults, self.last_fault_at = Counter(), None
        server.env["PYTHONPATH"] = str(CHECKOUT)

    def start(self, *names):
        for name in names or self.commands:
            self.processes[name] = self.server.spawn(*self.server.command, *self.commands[name])

    def kill(self, *names):
        for name in names:
            process = self.processes.pop(name)
            assert process.poll() is None, f"The {name} exited by itself, with {process.returncode}."
            os.killpg(process.pid, SIGKILL)
            process.wait()

    def suffer(self, random, *, until):
        """Deal faults from a shuffled deck, all of it at least once, and end with everything started."""
        faults, deck = self._faults(), []
        while len(self.faults) < len(faults) or not until():
            deck = deck or random.sample(sorted(faults), len(faults))
            name = deck.pop()
            cause, end = faults[name]
            self.server.wait_until_ready()  # On a slow machine, faults would otherwise leave no time for any work.
            time.sleep(random.uniform(*SECONDS_BETWEEN_FAULTS))
            cause()
            time.sleep(random.uniform(*SECONDS_DOWN))
            end()
            self.faults[name] += 1
            self.last_fault_at = time.monotonic()

    def _faults(self):
        def killing(*names):
            return lambda: self.kill(*names), lambda: self.start(*names)

        return {
            "web killed": killing("web"),
            "worker killed": killing("worker"),
            "both beats killed": killing("beat", "second beat"),
            "Redis flushed": (self.redis.flush, self.redis.flush),
            "Redis killed": (lambda: self.redis.stop(SIGKILL), self.redis.start),
            "PostgreSQL restarted": (lambda: self.postgres.stop(SIGINT), self.postgres.start),
            "PostgreSQL crashed": (lambda: self.postgres.stop(SIGQUIT), self.postgres.start),  # It replays its log.
        }
