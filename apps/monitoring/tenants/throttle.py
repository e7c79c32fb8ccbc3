"""Each tenant's rate, and how many of its queries run at once.

With Redis both hold across all of gShare's processes. Without it, or while it is down, each process keeps them alone.
"""

import math
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache

from django.conf import settings

from apps.core.rate_limits import RedisStore, shared_store
from apps.metrics.errors import Throttled

BURST_SECONDS = 30  # A tenant that has been quiet may send this many seconds' worth at once.
# For a place. A dashboard sends all its panels' queries together, and Grafana waits this long for each by default.
WAIT_SECONDS = 30.0
MAX_WAITING = 50  # Of one tenant, in one process.
LEASE_MARGIN_SECONDS = 5.0
_POLL_SECONDS = 0.02

# The rate is kept as the time at which the tenant's allowance is full again, which each query moves on.
# A place is a lease, so that a process that dies gives its places back. Returns the milliseconds until the rate
# allows a query, or -1 if there is no place, or 0 if the query may run.
_ENTER = """
local interval, burst, places, lease = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
local clock = redis.call('TIME')
local now = clock[1] * 1000 + clock[2] / 1000
local full_at = math.max(tonumber(redis.call('GET', KEYS[1]) or 0), now) + interval
if full_at - now > burst then return math.ceil(full_at - now - burst) end
redis.call('ZREMRANGEBYSCORE', KEYS[2], '-inf', now)
if redis.call('ZCARD', KEYS[2]) >= places then return -1 end
redis.call('SET', KEYS[1], string.format('%.3f', full_at), 'PX', math.ceil(full_at - now))
redis.call('ZADD', KEYS[2], now + lease, ARGV[5])
redis.call('PEXPIRE', KEYS[2], lease)
return 0
"""


@dataclass
class _Account:
    """One tenant in this process."""

    changed: threading.Condition = field(default_factory=threading.Condition)
    running: int = 0
    waiting: int = 0
    full_at: float = -math.inf


class Throttle:
    def __init__(self, store: RedisStore) -> None:
        self._accounts: dict[str, _Account] = {}
        self._store = store

    @contextmanager
    def turn_of(self, tenant: str, *, seconds: float = math.inf) -> Iterator[None]:
        """Wait for a place, or raise `Throttled`. `seconds` is for a caller that cannot wait as long as others."""
        deadline = time.monotonic() + min(seconds, WAIT_SECONDS)
        account = self._accounts.get(tenant) or self._accounts.setdefault(tenant, _Account())
        with self._place_here(account, deadline):
            lease = self._place_everywhere(tenant, deadline)
            if lease is None:
                self._count_here(account)
            try:
                yield
            finally:
                if lease:
                    self._give_back(tenant, lease)

    @contextmanager
    def _place_here(self, account: _Account, deadline: float) -> Iterator[None]:
        def has_room() -> bool:
            return bool(account.running < settings.TENANT_QUERIES_AT_ONCE)

        with account.changed:
            patience = deadline - time.monotonic() if account.waiting < MAX_WAITING else 0
            account.waiting += 1
            is_placed = account.changed.wait_for(has_room, patience)
            account.waiting -= 1
            if not is_placed:
                raise _too_many_at_once()
            account.running += 1
        try:
            yield
        finally:
            with account.changed:
                account.running -= 1
                account.changed.notify()

    def _count_here(self, account: _Account) -> None:
        interval, burst = _rate()
        with account.changed:
            now = time.monotonic()
            ahead = max(account.full_at - now, 0) + interval
            if ahead > burst:
                raise _too_fast(ahead - burst)
            account.full_at = now + ahead

    def _place_everywhere(self, tenant: str, deadline: float) -> str | None:
        """Return the lease's name, or None if Redis cannot be asked."""
        lease, (interval, burst) = secrets.token_hex(8), _rate()
        lease_ms = round((settings.TENANT_QUERY_SECONDS + LEASE_MARGIN_SECONDS) * 1000)
        burst_ms = burst * 1000 + 0.01  # Against rounding.
        arguments: list[float | str] = [interval * 1000, burst_ms, settings.TENANT_QUERIES_AT_ONCE, lease_ms, lease]
        with self._store.connected() as client:
            if client:
                enter = client.register_script(_ENTER)
                while (wait_ms := enter(_keys(tenant), arguments)) < 0:
                    if time.monotonic() >= deadline:
                        raise _too_many_at_once()
                    time.sleep(_POLL_SECONDS)
                if wait_ms:
                    raise _too_fast(wait_ms / 1000)
                return lease
        return None

    def _give_back(self, tenant: str, lease: str) -> None:
        with self._store.connected(even_if_paused=True) as client:
            if client:
                client.zrem(_keys(tenant)[1], lease)


@lru_cache(maxsize=1)
def throttle() -> Throttle:
    return Throttle(shared_store(settings.REDIS_URL))


def _rate() -> tuple[float, float]:
    """The seconds that one query uses up, and the seconds that a tenant may be ahead."""
    interval = 60 / settings.TENANT_QUERIES_PER_MINUTE
    return interval, max(BURST_SECONDS, interval)


def _keys(tenant: str) -> list[str]:
    return [f"tenant-metrics:{{{tenant}}}:rate", f"tenant-metrics:{{{tenant}}}:running"]


def _too_fast(seconds: float) -> Throttled:
    message = f"Your team may send {settings.TENANT_QUERIES_PER_MINUTE:,} queries a minute."
    return Throttled(message, retry_after_seconds=seconds)


def _too_many_at_once() -> Throttled:
    message = f"Your team may run {settings.TENANT_QUERIES_AT_ONCE} queries at once, and that many are still running."
    return Throttled(message, retry_after_seconds=1)
