"""Waiting for requests by the clock. No socket's timeout bounds the resolver, or a reply that comes in a trickle."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from threading import Semaphore
from typing import TypeVar

logger = logging.getLogger(__name__)

MAX_THREADS = 16
_MAX_NAMED = 3

_Target = TypeVar("_Target")
_Answer = TypeVar("_Answer")


class CallFailed(Exception):
    """Another machine did not do as it was asked. The message is a sentence for people, and holds no secret."""


def ask_all(
    ask: Callable[[_Target], _Answer], targets: Iterable[_Target], *, seconds: float, at_once: int = MAX_THREADS
) -> tuple[dict[_Target, _Answer], dict[_Target, CallFailed]]:
    """Return the answers and the failures. Whatever has not answered within `seconds` has failed."""
    executor = ThreadPoolExecutor(at_once)
    futures = {target: executor.submit(ask, target) for target in targets}
    finished, _ = wait(futures.values(), seconds)
    executor.shutdown(wait=False, cancel_futures=True)
    answers: dict[_Target, _Answer] = {}
    failures: dict[_Target, CallFailed] = {}
    for target, future in futures.items():
        try:
            if future not in finished:
                raise CallFailed("No answer came in time.")
            answers[target] = future.result()
        except CallFailed as failure:
            failures[target] = failure
    return answers, failures


def ask_each(
    ask: Callable[[_Target], _Answer], targets: Iterable[_Target], *, seconds: float
) -> tuple[dict[_Target, _Answer], dict[_Target, CallFailed]]:
    """As `ask_all`, for a sweep: a bug fails only its target, and one whose turn never came is in neither result."""
    reached = set()

    def guarded(target: _Target) -> _Answer:
        reached.add(target)
        try:
            return ask(target)
        except CallFailed:
            raise
        except Exception:
            logger.exception("Could not ask about %s", getattr(target, "pk", target))
            raise CallFailed("The cause is in the server's log.") from None

    answers, failures = ask_all(guarded, targets, seconds=seconds)
    return answers, {target: failure for target, failure in failures.items() if target in reached}


def ask_one(ask: Callable[[], _Answer], *, seconds: float) -> _Answer:
    answers, failures = ask_all(lambda _: ask(), [None], seconds=seconds)
    if failures:
        raise failures[None]
    return answers[None]


def summarize(lead: str, failures: Mapping[str, CallFailed]) -> tuple[str, ...]:
    """Say what failed in a few sentences, however many targets did."""
    names_by_reason = defaultdict(list)
    for name, failure in sorted(failures.items()):
        names_by_reason[str(failure)].append(name)
    sentences = []
    for reason, names in list(names_by_reason.items())[:_MAX_NAMED]:
        rest = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
        sentences.append(f"{lead} {', '.join(names[:_MAX_NAMED])}{rest}. {reason}")
    return tuple(sentences)


@contextmanager
def throttled(turns: Semaphore, *, seconds: float) -> Iterator[None]:
    """Wait for a turn, and after `seconds` go ahead without one."""
    has_turn = turns.acquire(timeout=seconds)
    try:
        yield
    finally:
        if has_turn:
            turns.release()
