"""Keeping workspaces and volumes usable after the data folder has moved.

pip, venv and Jupyter write whole paths into what they install. Before a run uses a workspace or a volume that was
last used somewhere else, those paths are changed to the present one. A person's other files are left as they are.
"""

import errno
import os
import re
import shlex
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

MAX_FILE_BYTES = 2**20
_MAX_SHEBANG_BYTES = 127
_SCRIPT_FOLDERS = {"bin", "condabin", "profile.d"}
_SHELL_FILES = ("activate", "activate.csh", "activate.fish", "conda.sh", ".bashrc", ".bash_profile", ".profile")
_OTHER_FILES = ("pyvenv.cfg", "kernel.json", "*.pth", "*.egg-link", "__editable__*.py", "direct_url.json")
_TREES = rb"'?/(?:workspaces|volumes)/"  # The quote is one that an earlier move has added.
# Where a workspace's own environment says that it was made, or that a script of it was installed.
_EVIDENCE = re.compile(
    rb"""^(?:command = .* -m venv(?: --\S+)* |#!|'''exec' ["']?)(/.*?)/workspaces/\w+/\.gshare/python""", re.MULTILINE
)
# What pip writes in place of a first line that the kernel could not read.
_SHELL_START = b"#!/bin/sh\n'''exec' \"%s\" \"$0\" \"$@\"\n' '''\n"


@dataclass(frozen=True)
class Move:
    """What a run has to bring up to date. It does that itself, since nothing outside may follow its links."""

    root: str
    former_roots: list[str]
    trees: list[str]


def pending(workspace: Path, volumes: Sequence[str]) -> Move:
    root, trees = workspace.parents[1], [workspace, *map(Path, volumes)]
    unsettled = [str(tree) for tree in trees if _last_root(root, tree) != bytes(root)]
    return Move(str(root), sorted(map(os.fsdecode, _known_roots(root))) if unsettled else [], unsettled)


def carry_out(move: Move) -> bool:
    """Return whether it was done. A full disk is noted in the log, and does not end the run."""
    present, trees = os.fsencode(move.root), [Path(tree) for tree in move.trees]
    # The first release kept no record, and a workspace can also arrive by itself.
    former = {*map(os.fsencode, move.former_roots), *(root for tree in trees for root in _evidence_in(tree))}
    try:
        for tree in trees if former - {present} else ():
            if count := _Repointer(former - {present}, present).repoint(tree):
                _say(f"the data folder has moved, so {count} scripts, links and settings now name {tree}.")
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        _say("the disk is full, so installed scripts were not checked for paths of a former data folder.")
        return False
    return True


def note_done(move: Move) -> None:
    with suppress(OSError):  # The next run does it again.
        for tree in move.trees:
            _mark(Path(move.root), Path(tree)).write_bytes(os.fsencode(move.root))


def forget(root: Path, tree: Path) -> None:
    _mark(root, tree).unlink(missing_ok=True)


def _mark(root: Path, tree: Path) -> Path:
    return root / "places" / tree.name


def _last_root(root: Path, tree: Path) -> bytes:
    with suppress(FileNotFoundError):
        return _mark(root, tree).read_bytes()
    return b""


def _known_roots(root: Path) -> set[bytes]:
    """Every place that the folder has been in. What a workspace claims is not among them: it may be made up."""
    record, recorded = root / "places" / "all", set[bytes]()
    with suppress(OSError):  # The disk is full.
        record.parent.mkdir(exist_ok=True)
        with record.open("a+b") as file:
            file.seek(0)
            if bytes(root) not in (recorded := set(file.read().split(b"\0")[:-1])):
                file.write(bytes(root) + b"\0")
    return recorded


def _evidence_in(tree: Path) -> set[bytes]:
    found: set[bytes] = set()
    with suppress(OSError):
        for prefix in tree.glob(".gshare/python*"):
            for path in (prefix / "pyvenv.cfg", *prefix.glob("bin/*")):
                found.update(_EVIDENCE.findall(_text_of(path)))
    return found


def _text_of(path: Path) -> bytes:
    """Empty for anything but a small file of text."""
    with suppress(OSError):
        found = path.lstat()
        if stat.S_ISREG(found.st_mode) and found.st_size <= MAX_FILE_BYTES and b"\0" not in (text := path.read_bytes()):
            return text
    return b""


class _Repointer:
    def __init__(self, former: set[bytes], present: bytes) -> None:
        self._present = present
        # The present one too, since a former one may be the end of it.
        roots = b"|".join(map(re.escape, sorted({*former, present}, key=len, reverse=True)))
        self._pattern = re.compile(rb"(?<![\w.-])(?:%s)(?=%s)" % (roots, _TREES))

    def repoint(self, tree: Path) -> int:
        """Return how many files it changed. One that was cut short can be done again."""
        count = 0
        for path in _candidates(tree):
            try:
                count += self._repoint_link(path) if path.is_symlink() else self._repoint_text(path)
            except OSError as error:
                if error.errno in (errno.ENOSPC, errno.EDQUOT):
                    raise
                _say(f"{path} still names the former data folder: {error.strerror}.")
        return count

    def _repoint_link(self, path: Path) -> bool:
        target = bytes(path.readlink())
        if not (found := self._pattern.match(target)) or found[0] == self._present:
            return False
        draft = _draft_of(path)
        draft.symlink_to(os.fsdecode(self._present + target[found.end() :]))
        draft.replace(path)
        return True

    def _repoint_text(self, path: Path) -> bool:
        text = _text_of(path)
        is_shell = path.name in _SHELL_FILES or text.startswith(b"#!/bin/sh\n'''exec' ")

        def present(found: re.Match[bytes]) -> bytes:
            line = text[text.rfind(b"\n", 0, found.start()) + 1 : found.start()]
            is_bare = is_shell and not (line.count(b'"') % 2 or line.count(b"'") % 2)
            return os.fsencode(shlex.quote(os.fsdecode(self._present))) if is_bare else self._present

        if (changed := self._pattern.sub(present, text)) == text:
            return False
        draft = _draft_of(path)
        try:
            draft.write_bytes(self._with_readable_first_line(changed))
            shutil.copymode(path, draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        return True

    def _with_readable_first_line(self, text: bytes) -> bytes:
        """The kernel takes only a short path, and none with a space."""
        found = re.match(rb"#!(%s\S*/python[\d.]*)\n" % re.escape(self._present), text)
        if found and (b" " in found[1] or len(found[0]) > _MAX_SHEBANG_BYTES):
            return _SHELL_START % found[1] + text[found.end() :]
        return text


def _candidates(tree: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(tree):
        has_scripts = Path(parent).name in _SCRIPT_FOLDERS
        for name in (*folders, *files):
            path = Path(parent, name)
            if has_scripts or any(fnmatchcase(name, each) for each in _SHELL_FILES + _OTHER_FILES) or _is_link(path):
                yield path


def _is_link(path: Path) -> bool:
    with suppress(OSError):
        return path.is_symlink()
    return False


def _draft_of(path: Path) -> Path:
    return path.with_name(f".gshare-draft-{os.getpid()}")


def _say(sentence: str) -> None:
    print(f"gShare: {sentence}", flush=True)  # noqa: T201 - this is the run's log
