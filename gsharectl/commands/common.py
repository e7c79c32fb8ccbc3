from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from gsharectl import output
from gsharectl.client import Client
from gsharectl.errors import Exit, Failure

T = TypeVar("T")
R = TypeVar("R", bound=Mapping[str, Any])


def signed_in() -> Client:
    return Client(remark=output.remark)


def order_of(args: Namespace, kind: type[T]) -> T:
    """The flags whose `dest` is a key of this TypedDict."""
    return cast(T, {key: getattr(args, key) for key in kind.__annotations__ if key in args})


def by_name(pairs: list[tuple[str, T]] | None, flag: str) -> dict[str, T] | None:
    """Neither of two values for one name is dropped in silence."""
    names = [name for name, _ in pairs or ()]
    if twice := [name for name in names if names.count(name) > 1]:
        raise Failure(Exit.USAGE, f"{flag} names {twice[0]} twice.")
    return dict(pairs) if pairs else None


def is_to_wait(args: Namespace) -> bool:
    return bool(args.wait or args.timeout)


def narrator(args: Namespace, describe: Callable[[Any], str]) -> Callable[[Any], None]:
    """An `on_wait` that says each piece of news once."""
    last_said = ""

    def say(row: Any) -> None:
        nonlocal last_said
        if (news := describe(row)) != last_said and not args.json:
            output.remark(news)
        last_said = news

    return say


@contextmanager
def detaching(hint: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        raise Failure(Exit.INTERRUPTED, f"Detached; nothing was cancelled. {hint}", "detached") from None


@contextmanager
def each_of(rows: Iterable[R], act: Callable[[R], T]) -> Iterator[list[T]]:
    """Act on each row once, and give the results. One that is refused holds back no other, and fails the command."""
    targets = {row["id"]: row for row in rows}  # All are looked up first, so that after a typing mistake none is done.
    results, refused = [], []
    for row in targets.values():
        try:
            results.append(act(row))
        except Failure as failure:
            if len(targets) == 1 or failure.status not in (Exit.REFUSED, Exit.NOT_FOUND):
                raise
            refused.append((row, failure))
    yield results
    if refused:
        message = " ".join(f"{row['name']}: {failure}" for row, failure in refused)
        first = refused[0][1]
        raise Failure(first.status, message, first.code, {"ids": [row["id"] for row, _ in refused]})
