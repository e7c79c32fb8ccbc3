"""Which paths of a folder git would ignore, whether or not git is installed.

Not with pathspec, whose patterns also match what lies below a path. A walk that skips ignored folders would then lose
`!data/keep` after `data/**`.
"""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path

from gsharectl.errors import Exit, Failure

FILE_NAMES = (".gitignore", ".gshareignore")  # In one folder, the later has the last word.
_TOKEN = re.compile(r"\\(?P<escaped>.)|(?P<stars>\*+)|\[(?P<not>[!^]?)(?P<set>\]?(?:\[:\w+:]|\\.|[^]])*)]|.", re.DOTALL)
_IN_A_SET = re.compile(r"\[:(?P<kind>\w+):]|\\?(?P<first>.)(?:-\\?(?P<last>.))?", re.DOTALL)
_KINDS = {"alnum": "a-zA-Z0-9", "alpha": "a-zA-Z", "digit": "0-9", "lower": "a-z", "upper": "A-Z", "space": r"\s"}
_KINDS |= {"blank": r" \t", "xdigit": "0-9a-fA-F", "punct": r"!-/:-@\[-`{-~", "graph": "!-~", "print": " -~"}
_NOTHING = "(?!)"


class Rules:
    """One file's. `below` is its folder's path in the project, and `above` the project's path in its folder."""

    def __init__(self, lines: Iterable[str], *, below: str = "", above: str = "") -> None:
        self._below, self._above = len(below), above
        self._verdicts: list[bool] = []
        by_name, by_path = list[str](), list[str]()
        for line in lines:
            if pattern := "" if line.startswith("#") else re.sub(r"(?<!\\) +$", "", line):
                body = pattern.removeprefix("!").removesuffix("/")
                end = "/" if pattern.endswith("/") else "/?"
                expression = f"{_translated(body.removeprefix('/'))}{end}(?P<n{len(self._verdicts)}>)"
                (by_path if "/" in body else by_name).append(expression)
                self._verdicts.append(not pattern.startswith("!"))
        # One expression for many rules is several times as quick. The last rule that matches counts.
        self._by_name, self._by_path = (
            re.compile("|".join(reversed(each)) or _NOTHING, re.DOTALL).fullmatch for each in (by_name, by_path)
        )

    def verdict(self, path: str, name: str) -> bool | None:
        """Whether to ignore it, if a rule says. Both end in a slash for a folder."""
        by_name, by_path = self._by_name(name), self._by_path(self._above + path[self._below :])
        if not (by_name or by_path):
            return None
        return self._verdicts[max(int(str(found.lastgroup)[1:]) for found in (by_name, by_path) if found)]


def is_ignored(rules: list[Rules], path: str, name: str) -> bool:
    for each in reversed(rules):
        if (verdict := each.verdict(path, name)) is not None:
            return verdict
    return False


def read(file: Path, *, below: str = "", above: str = "") -> list[Rules]:
    if not file.is_file():
        return []
    content = file.read_bytes()
    lines = re.split(r"\r\n?|\n", content.decode(json.detect_encoding(content), "replace"))
    for number, line in enumerate(lines, 1):
        if "\ufffd" in line and not line.startswith("#"):  # It would match nothing, and so what it names would be sent.
            raise Failure(Exit.THIS_COMPUTER, f"Line {number} of {file} is not in UTF-8. Save the file as UTF-8.")
    return [Rules(lines, below=below, above=above)]


def from_above(folder: Path) -> list[Rules]:
    """Those of the repository that the folder is in, and the person's own for all repositories."""
    top = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)
    if top is None:
        return []
    between = [each for each in reversed(folder.parents) if each.is_relative_to(top)]
    files = [(_own_file(top), top), (top / ".git/info/exclude", top)]
    files += [(each / name, each) for each in between for name in FILE_NAMES]
    # A folder that is ignored as a whole, in a repository of dotfiles say, is a project of its own.
    for place, inner in enumerate([*between[1:], folder] if between else []):
        outer = files[: 2 + len(FILE_NAMES) * (place + 1)]
        if is_ignored(_seen_from(inner.parent, outer), f"{inner.name}/", f"{inner.name}/"):
            return _seen_from(folder, [(_own_file(top), folder)])
    return _seen_from(folder, files)


def _seen_from(folder: Path, files: list[tuple[Path, Path]]) -> list[Rules]:
    def above(base: Path) -> str:
        return "".join(f"{name}/" for name in folder.relative_to(base).parts)

    return [rules for file, base in files for rules in read(file, above=above(base))]


def _own_file(repository: Path) -> Path:
    import subprocess

    command = ["git", "config", "--path", "core.excludesFile"]
    try:
        named = subprocess.run(command, cwd=repository, capture_output=True, check=False).stdout.strip()  # noqa: S603
    except OSError:
        named = b""
    settings = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return repository / os.fsdecode(named) if named else settings / "git/ignore"


def _translated(pattern: str) -> str:
    *folders, last = pattern.split("/")
    start = "".join("(?:[^/]+/)*" if _is_any_depth(name) else f"{_one_name(name)}/" for name in folders)
    # No name is empty, or `data/*` would match the folder itself by its slash.
    return start + ("[^/]+(?:/[^/]+)*" if folders and _is_any_depth(last) else f"(?=[^/]){_one_name(last)}")


def _is_any_depth(name: str) -> bool:
    return len(name) > 1 and not name.strip("*")


def _one_name(pattern: str) -> str:
    def translated(token: re.Match[str]) -> str:
        if token["set"] is not None:
            members = "".join(map(_member, _IN_A_SET.finditer(token["set"])))
            return f"(?!/)[{'^' if token['not'] else ''}{members}]" if members else _NOTHING
        special = {"?": "[^/]", "[": _NOTHING, "\\": _NOTHING}  # The last two are not finished.
        return "[^/]*" if token["stars"] else special.get(token[0]) or re.escape(token["escaped"] or token[0])

    return _TOKEN.sub(translated, pattern)


def _member(found: re.Match[str]) -> str:
    if found["kind"]:
        return _KINDS.get(found["kind"], "")
    first, last = found["first"], found["last"] or ""
    return re.escape(first) + (f"-{re.escape(last)}" if last > first else "")
