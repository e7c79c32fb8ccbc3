"""Folders that are hard to copy, and a way to compare two."""

import os
import stat
from pathlib import Path

ODD_NAMES = [
    "a b",
    "line\nbreak",
    "-rf",
    "--",
    "tab\there",
    "100%25 ?#&+.txt",
    "ü ☃",
    "\\",
    "x" * 255,
    "\x1b[31m",
    "...",
]
NOT_UTF8 = os.fsdecode(b"caf\xe9")


def make_awkward(top):
    (top / "deep/er").mkdir(parents=True)
    (top / "empty").mkdir(0o750)
    for name in [*ODD_NAMES, NOT_UTF8]:
        (top / name).write_bytes(os.fsencode(name))
    (top / "deep" / NOT_UTF8).mkdir()
    (top / "deep" / NOT_UTF8 / "nothing").touch()
    (top / "deep/er/data").write_bytes(os.urandom(1_300_000))
    for name, mode in {"run.sh": 0o755, "secret": 0o600, "frozen": 0o444}.items():
        (top / name).write_text("\n\n{}\n")
        (top / name).chmod(mode)
    for name, target in {"inside": "deep/er", "absolute": "/etc", "dangling": "../../nowhere"}.items():
        (top / name).symlink_to(target)
    os.utime(top / "run.sh", ns=(0, 1_234_567_890_123_456_789))
    (top / "deep/er").chmod(0o555)
    return top


def snapshot(top):
    """Everything that a copy has to keep, by path. Storage may add set-group-ID to folders."""
    found = {}
    for folder, folders, files in os.walk(top):
        for path in (Path(folder, name) for name in folders + files):
            facts = path.lstat()
            content = path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()
            found[str(path.relative_to(top))] = (
                stat.S_IFMT(facts.st_mode),
                facts.st_mode & 0o777,
                facts.st_mtime_ns,
                content,
            )
    return found
