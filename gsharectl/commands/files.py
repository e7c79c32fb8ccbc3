import stat
import sys
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from gsharectl import output
from gsharectl.client.files import Files, Progress, is_remote, name_of_copy
from gsharectl.commands.common import signed_in
from gsharectl.errors import Exit, Failure
from gsharectl.transfer.copying import Copied
from gsharectl.transfer.entries import FILE, FOLDER, LINK, Entry, shown
from gsharectl.transfer.room import amount

_LETTERS = {FILE: "-", FOLDER: "d", LINK: "l"}
_REDRAW_SECONDS = 0.2


def cp(args: Namespace) -> None:
    target = args.destination
    if not (is_remote(target) or all(map(is_remote, args.sources))):
        raise Failure(Exit.USAGE, "Give the source or the target as NAME:PATH, as in thesis:results or thesis:.")
    if len(args.sources) > 1 and not target.endswith(("/", ":")):
        target += "/"  # Or each would take the place of the one before.
    for name, times in Counter(map(name_of_copy, dict.fromkeys(args.sources))).items():
        if name and times > 1:
            advice = "One would overwrite the other, so copy each to a target of its own."
            raise Failure(Exit.USAGE, f"{times} sources are called {shown(name)}. {advice}")
    files, total = signed_in().files, Copied()
    try:
        for source in args.sources:
            with _meter(args) as progress:
                copied = _copy(files, source, target, args.recursive, progress)
            total.files, total.unchanged = total.files + copied.files, total.unchanged + copied.unchanged
            total.size_bytes += copied.size_bytes
            total.skipped += copied.skipped
    except KeyboardInterrupt:
        raise Failure(Exit.INTERRUPTED, "Interrupted. Run the same command again to carry on.") from None
    facts = {"files": total.files, "unchanged": total.unchanged, "size_bytes": total.size_bytes}
    text = f"Copied {total.files:,} file{'s' * (total.files != 1)} ({amount(total.size_bytes)})"
    text += f", of which {total.unchanged:,} had not changed." if total.unchanged else "."
    output.result(args, facts | {"skipped": [each._asdict() for each in total.skipped]}, text)


def ls(args: Namespace) -> None:
    entries = signed_in().files.ls(args.remote, recursive=args.recursive)
    rows = map(_details, entries) if args.long else ([_name(entry)] for entry in entries)
    output.table(args, [entry._asdict() for entry in entries], rows)
    for entry in entries:
        if entry.problem:
            output.remark(entry.problem)


def rm(args: Namespace) -> None:
    if local := [each for each in args.remotes if not is_remote(each)]:
        raise Failure(Exit.USAGE, f"Give {shown(local[0])} as NAME:PATH, as in thesis:results.")
    files = signed_in().files
    for remote in args.remotes:
        files.remove(remote, recursive=args.recursive)
    output.result(args, {"deleted": args.remotes}, f"Deleted {', '.join(map(shown, args.remotes))}.")


def _copy(files: Files, source: str, target: str, recursive: bool, progress: Progress | None) -> Copied:
    if not is_remote(source):
        return files.upload(source, target, recursive=recursive, progress=progress)
    move = files.copy if is_remote(target) else files.download
    return move(source, target, recursive=recursive, progress=progress)


@contextmanager
def _meter(args: Namespace) -> Iterator[Progress | None]:
    if args.json or not sys.stderr.isatty():
        yield None
        return
    due = 0.0

    def show(done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() >= due and total:
            due = time.monotonic() + _REDRAW_SECONDS
            sys.stderr.write(f"\x1b[K{100 * done // total}% of {amount(total)}\r")
            sys.stderr.flush()

    try:
        yield show
    finally:
        sys.stderr.write("\x1b[K")


def _name(entry: Entry) -> str:
    return shown(entry.path) + "/" * (entry.type == FOLDER)


def _details(entry: Entry) -> list[str | None]:
    mode = _LETTERS.get(entry.type, "?") + stat.filemode(entry.mode)[1:]
    modified = entry.modified_ns and datetime.fromtimestamp(entry.modified_ns // 10**9, UTC).isoformat()
    name = _name(entry) + (f" -> {shown(entry.target)}" if entry.target else "")
    return [mode, amount(entry.size) if entry.type == FILE else "", output.moment(modified or None), name]
