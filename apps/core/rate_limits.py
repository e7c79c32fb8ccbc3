"""Counting requests by the clock's minute: one counter for each caller, and one trip to Redis for each request."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from http import HTTPStatus

import redis
from django.conf import settings
from django.core.cache import cache
from redis.backoff import NoBackoff
from redis.retry import Retry

from apps.core.errors import Refusal

logger = logging.getLogger(__name__)

WINDOW_SECONDS = 60
REDIS_PAUSE_SECONDS = 5  # After a failure, so that a Redis that hangs slows down few requests.
_REDIS_TIMEOUT_SECONDS = 0.5


class RateLimited(Refusal):
    code = "rate_limited"
    status = HTTPStatus.TOO_MANY_REQUESTS


def spend(allowance: str, caller: str, *, per_minute: int) -> None:
    """Count one request, and refuse it beyond the limit. `allowance` completes "600 …"; a limit of 0 is none."""
    if not per_minute:
        return
    window, seconds_in = divmod(time.time(), WINDOW_SECONDS)
    key = f"rate:{allowance.replace(' ', '-')}:{caller}:{window:.0f}"
    count = _add_one_everywhere(key) if settings.REDIS_URL else _add_one_here(key)
    if count > per_minute:
        seconds = math.ceil(WINDOW_SECONDS - seconds_in)
        message = f"The limit is {per_minute:,} {allowance} a minute. Try again in {seconds} s."
        raise RateLimited(message, retry_after_seconds=seconds)


def _add_one_here(key: str) -> int:
    cache.add(key, 0, 2 * WINDOW_SECONDS)
    try:
        return cache.incr(key)
    except ValueError:  # A full cache has just dropped it.
        return 1


def _add_one_everywhere(key: str) -> int:
    """Return the new count, or 0 while Redis is away."""
    with shared_store(settings.REDIS_URL).connected() as client:
        if client:
            pipeline = client.pipeline()
            pipeline.incr(key)
            pipeline.expire(key, 2 * WINDOW_SECONDS)
            return int(pipeline.execute()[0])
    return 0


class RedisStore:
    """Not Django's cache, which under ASGI connects anew for each request and waits seconds for an answer."""

    def __init__(self, url: str) -> None:
        timeouts = {"socket_connect_timeout": _REDIS_TIMEOUT_SECONDS, "socket_timeout": _REDIS_TIMEOUT_SECONDS}
        self._client = (
            redis.Redis.from_url(url, retry=Retry(NoBackoff(), 0), max_connections=2**16, **timeouts) if url else None
        )
        self._paused_until = -math.inf

    @contextmanager
    def connected(self, *, even_if_paused: bool = False) -> Iterator[redis.Redis | None]:
        """Yield None if there is no Redis, or it has just failed. A failure ends the block, and raises nothing."""
        try:
            yield self._client if even_if_paused or time.monotonic() >= self._paused_until else None
        except redis.RedisError as error:
            logger.warning("Without Redis, requests are not limited, and each process limits queries alone: %s", error)
            self._paused_until = time.monotonic() + REDIS_PAUSE_SECONDS


shared_store = lru_cache(maxsize=1)(RedisStore)
