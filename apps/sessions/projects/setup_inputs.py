"""What a setup's result depends on, and so when it has to run again.

That is everything, unless its command does nothing but install packages. Then it is what the command names, and what
the lists of requirements among those name in turn. A word that only looks like a name costs a run too many at worst.
"""

import json
import posixpath
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from string import Template

from django.core.exceptions import ValidationError

from apps.sessions.projects.listings import Entry, Listing, folders_in

# Beyond these, reading takes too long, and the whole project counts.
_MOST_BYTES = 2**20
_MOST_LISTS = 50
_MOST_SEARCHES = 50
_PYTHON = r"(\S*/)?python[\d.]*"
# These read no file of the project but those that they name.
_PLAIN_COMMAND = re.compile(
    rf"(({_PYTHON} -m |uv |\S*/)?pip[\d.]* (install|uninstall|list|check|--version)"
    rf"|{_PYTHON} -m venv|uv venv|(conda|mamba|micromamba) (install|create|activate|env (create|update))"
    r"|(source|\.) \S*/activate|set|export|echo|true)( .*)?|",
    re.DOTALL,
)
_SCRIPT = re.compile(r"((ba)?sh|source|\.) (?P<path>\S+)|(?P<program>\./\S+\.sh)")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=.*", re.DOTALL)
_SEPARATORS = "();|&\n"
_READ_UNASKED = ("environment.yml", "environment.yaml", "uv.toml", "pyproject.toml", ".python-version", ".condarc")
_FOR_INSTALLERS = re.compile(r"(PIP|UV|CONDA|MAMBA|CMAKE|CUDA|TORCH)_.*|CC|CXX|(C|CXX|CPP|LD)FLAGS|.*_PROXY", re.I)


@dataclass(frozen=True)
class Inputs:
    files: Listing
    variables: dict[str, str]
    may_read_volumes: bool


class _CannotTellError(Exception):
    pass


def find(
    command: str, patterns: Sequence[str], listing: Listing, variables: Mapping[str, str], read: Callable[[str], bytes]
) -> Inputs:
    """`patterns` are the files that its owner says it depends on. `read` gives a file's content."""
    reader = _Reader(listing, variables, read)
    for pattern in patterns:
        if not reader.take(posixpath.normpath(pattern)):
            raise ValidationError({"setup_inputs": f"Nothing in the project matches “{pattern}”."})
    try:
        reader.read_script(command)
    except _CannotTellError:
        return Inputs(reader.files if patterns else listing, dict(variables), may_read_volumes=True)
    words = set(re.findall(r"\w+", "\n".join(reader.texts)))
    named = {name: value for name, value in variables.items() if name in words or _FOR_INSTALLERS.fullmatch(name)}
    return Inputs(reader.files, named, may_read_volumes="volumes" in " ".join([*reader.texts, *named.values()]))


@dataclass
class _Reader:
    listing: Listing
    variables: Mapping[str, str]
    read: Callable[[str], bytes]
    files: Listing = field(default_factory=dict)
    texts: list[str] = field(default_factory=list)
    _opened: set[str] = field(default_factory=set)
    _searched: set[tuple[str, bool]] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._folders = folders_in(self.listing) | {"."}

    def read_script(self, script: str) -> None:
        self.texts.append(script)
        if script.startswith("#!") and not re.match(r"#!.*\b(ba)?sh\b", script):
            raise _CannotTellError
        for words in _commands(self._expanded(script)):
            line = " ".join(_without_assignments(words))
            if _PLAIN_COMMAND.fullmatch(line):
                named = words[:-2] if line.startswith(". ") else words  # That dot is no folder.
                self._follow([*named, *(_READ_UNASKED if re.match(r"uv |\w+ env ", line) else ())], {""})
            elif called := _SCRIPT.fullmatch(line):
                self.read_script(self._open(posixpath.normpath(called["path"] or called["program"])))
            else:
                raise _CannotTellError

    def take(self, pattern: str, *, is_editable: bool = False) -> bool:
        """Add a file, a folder or what a pattern matches, and return whether there was any."""
        if pattern in self._folders:
            found = [path for path in self.listing if pattern == "." or f"{path}/".startswith(f"{pattern}/")]
        elif pattern in self.listing:
            found = [pattern]
        elif re.search(r"[*?[]", pattern):
            found = [path for path in self.listing if fnmatchcase(path, pattern) or fnmatchcase(path, f"{pattern}/*")]
        else:
            found = []
        for path in found:
            # What is installed as editable is imported from each job's own copy, so only its modules' names count.
            if is_editable and path.endswith(".py") and posixpath.basename(path) != "setup.py":
                self.files.setdefault(path, Entry())
            else:
                self.files[path] = self.listing[path]
        return bool(found) or pattern == "."

    def _follow(self, words: Sequence[str], folders: set[str]) -> None:
        """A path is relative to the project or to the list that it stands in, depending on the option."""
        for before, word in zip(["", *words], words, strict=False):
            for path in {posixpath.normpath(posixpath.join(each, name)) for each in folders for name in _names(word)}:
                self._check_for_links(path)
                is_editable = before in ("-e", "--editable") or word.startswith(("-e", "--editable="))
                if self.listing.get(path):
                    self.take(path)
                    if path not in self._opened and not _is_package(path):
                        self._read_list(path)
                elif (path in self._folders or re.search(r"[*?]", path)) and (path, is_editable) not in self._searched:
                    self._searched.add((path, is_editable))
                    if len(self._searched) > _MOST_SEARCHES:
                        raise _CannotTellError
                    self.take(path, is_editable=is_editable)

    def _read_list(self, path: str) -> None:
        self.texts.append(text := self._open(path))
        if not path.endswith(".toml"):  # Of which an installer reads only its own settings.
            bare = re.sub(r"(^|\s)#.*", "", self._expanded(text).replace("\\\n", ""))
            words = [word.strip("'\"") for word in re.findall(r""""[^"\n]*"|'[^'\n]*'|[^\s;]+""", bare)]
            self._follow([*words, *(line.strip() for line in bare.splitlines())], {"", posixpath.dirname(path)})

    def _open(self, path: str) -> str:
        entry = self.listing.get(path, {})
        room = _MOST_BYTES - sum(map(len, self.texts))
        if "size" not in entry or entry["size"] > room or len(self.texts) > _MOST_LISTS:
            raise _CannotTellError
        self._opened.add(path)
        self.files[path] = entry
        content = self.read(path)
        return "\n".join(content.decode(json.detect_encoding(content), "replace").splitlines())

    def _check_for_links(self, path: str) -> None:
        """What one leads to is not among the names."""
        while path.strip("/"):
            if "link" in self.listing.get(path, {}):
                raise _CannotTellError
            path = posixpath.dirname(path)

    def _expanded(self, text: str) -> str:
        return Template(text).safe_substitute({**self.variables, "PWD": "."})


def _commands(script: str) -> Iterator[list[str]]:
    if "`" in script or "$(" in script or re.search(r"\{[^}]*,", script):
        raise _CannotTellError
    bare = re.sub(
        r"(^|\s)#[^'\"\n]*$|^\s*#.*", "", script.replace("\r\n", "\n").replace("\\\n", ""), flags=re.MULTILINE
    )
    lexer = shlex.shlex(bare, posix=True, punctuation_chars=_SEPARATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    words: list[str] = []
    try:
        for word in lexer:
            if word and not word.strip(_SEPARATORS):
                yield words
                words = []
            else:
                words.append(word)
    except ValueError:  # A quote that is not closed. The shell will say so.
        raise _CannotTellError from None
    yield words


def _without_assignments(words: list[str]) -> list[str]:
    first = next((place for place, word in enumerate(words) if not _ASSIGNMENT.fullmatch(word)), len(words))
    return words[first:]


def _names(word: str) -> set[str]:
    """The paths that a word may stand for: -rbase.txt, --find-links=wheels, .[dev], name@file:./wheels/a.whl."""
    names = {word, word.partition("=")[2], word[2:] if re.match(r"-\w", word) else "", word.partition("file:")[2]}
    names |= {re.sub(r"\[[^]]*]$|#.*", "", name).removeprefix("//").removeprefix("<") for name in names}
    return {name.replace("\\", "/") for name in names if name and not re.search(r"[=<>!~]=|://", name)}


def _is_package(path: str) -> bool:
    return path.endswith((".whl", ".zip", ".gz", ".tgz", ".bz2", ".xz", ".tar", ".conda"))
