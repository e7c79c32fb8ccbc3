"""What a folder holds, less what is ignored. No file is opened but those that say what to ignore."""

import os
import stat
from collections import Counter
from pathlib import Path

from gsharectl.errors import Exit, Failure
from gsharectl.workdir import ignoring

# The server's own limits, so that nothing is read or sent in vain.
MAX_BYTES = 256 * 2**20
MAX_FILES = 20_000
_GIVE_UP_AT = 10 * MAX_FILES  # It may be a whole home folder.
_ADVICE = "Name what jobs do not need in .gitignore or .gshareignore, and copy data to a volume with `gsharectl cp`."


def scan(folder: Path) -> dict[str, os.stat_result]:
    """By path, its files, its links, and the folders that would otherwise be missing."""
    found: dict[str, os.stat_result] = {}
    waiting = [("", ignoring.from_above(folder))]
    while waiting and len(found) < _GIVE_UP_AT:
        prefix, rules = waiting.pop()
        with os.scandir(folder / prefix) as listing:
            entries = {entry.name: entry for entry in listing if entry.name != ".git"}
        files = [folder / prefix / name for name in ignoring.FILE_NAMES if name in entries]
        rules = rules + [each for file in files for each in ignoring.read(file, below=prefix)]
        before = len(found) + len(waiting)
        for name, entry in entries.items():
            if entry.is_dir(follow_symlinks=False):
                if not ignoring.is_ignored(rules, f"{prefix}{name}/", f"{name}/"):
                    waiting.append((f"{prefix}{name}/", rules))
            elif not ignoring.is_ignored(rules, prefix + name, name):
                try:
                    status = entry.stat(follow_symlinks=False)
                except FileNotFoundError:  # An editor's scratch file, say.
                    continue
                if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                    found[prefix + name] = status
        if prefix and len(found) + len(waiting) == before:
            found[prefix[:-1]] = (folder / prefix).stat()
    _check(folder, found)
    return found


def _check(folder: Path, found: dict[str, os.stat_result]) -> None:
    if not found:
        raise Failure(Exit.USAGE, f"There is nothing to send in {folder}: it is empty, or all of it is ignored.")
    sizes = Counter({path: status.st_size for path, status in found.items() if stat.S_ISREG(status.st_mode)})
    if len(found) > MAX_FILES:
        fullest = _by_folder(Counter(dict.fromkeys(found, 1))).most_common(3)
        message = f"A project has at most {MAX_FILES:,} files, and {folder} has more."
        message += "".join(f" {count:,} are in {name}." for name, count in fullest)
        raise Failure(Exit.REFUSED, f"{message} {_ADVICE}", "project_too_large")
    if sizes.total() > MAX_BYTES:
        message = f"A project has at most {_mib(MAX_BYTES)}, and {folder} has {_mib(sizes.total())}."
        for kind, each in [("files", sizes.most_common(5)), ("folders", _by_folder(sizes).most_common(3))]:
            if each:
                message += f" Its largest {kind}: {', '.join(f'{path} ({_mib(size)})' for path, size in each)}."
        raise Failure(Exit.REFUSED, f"{message} {_ADVICE}", "project_too_large")
    for path, status in found.items():
        target = os.readlink(folder / path) if stat.S_ISLNK(status.st_mode) else ""  # noqa: PTH115 - as it is written
        try:
            (path + target).encode()
        except UnicodeError:
            raise Failure(Exit.THIS_COMPUTER, f"The name {path!a} is not in UTF-8. Rename it, or ignore it.") from None


def _by_folder(amounts: Counter[str]) -> Counter[str]:
    totals = Counter[str]()
    for path, amount in amounts.items():
        if "/" in path:
            totals[path.partition("/")[0] + "/"] += amount
    return totals


def _mib(size: int) -> str:
    return f"{size / 2**20:,.1f} MiB".replace(".0 ", " ")
