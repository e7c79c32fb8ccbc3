"""What `--workdir` leaves out, held against git itself."""

import os
import random
import subprocess

import pytest

from gsharectl.errors import Failure
from gsharectl.workdir import scanning

pytestmark = pytest.mark.embedded

FILES = [
    *("a.py", "a.pyc", "b.log", "keep.log", "#note", "!bang", "sp ace", "tail ", "1x", "]", "ü.txt", "build"),
    *("data/keep", "data/big.bin", "data/deep/keep", "data/deep/a.py", "src/a.py", "src/b.log", "src/build/out"),
    *("src/data/a.py", "src/pkg/data", "src/pkg/keep.log", "runs/1/model", "runs/2/deep/model", ".env"),
]
PATTERNS = [
    *("*", "*/", "**", "/*", "*.log", "*.py[cod]", "*.py", "build", "build/", "/build", "data", "data/", "/data/"),
    *("data/*", "data/**", "data/**/", "**/keep", "data/keep", "data/**/keep", "src/*/", "src/**/a.py", "runs/*/model"),
    *("keep.log", "#note", r"\#note", r"\!bang", "sp ace", "tail ", r"tail\ ", "[[:digit:]]x", "[!a].log", "[]]"),
    *("[a-c].*", "[z-a].py", "?.py", "[a", "a\\", "/", "ü.txt", ".*", "d**a", "pkg/data", "src", "deep/", "a.py  "),
]


def make(folder, paths):
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).touch()


def git(folder, *arguments):
    return subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=True, text=True).stdout


def sent(folder):
    try:
        return {path for path in scanning.scan(folder) if not (folder / path).is_dir()}
    except Failure as failure:
        if "nothing to send" not in str(failure):
            raise
        return set()


def test_it_leaves_out_what_git_does(tmp_path):
    make(folder := tmp_path / "repository", FILES)
    git(folder, "init", "-q")
    choose = random.Random(1)
    mixes = [[choose.choice(["", "", "!"]) + p for p in choose.sample(PATTERNS, 7)] for _ in range(80)]
    idioms = [["*", "!*/", "!*.py"], ["data/**", "!data/keep"], ["data/", "!data/keep"], ["/*", "!/src"]]

    for lines in [*([pattern] for pattern in PATTERNS), *idioms, *mixes]:
        (folder / ".gitignore").write_text("\n".join(lines[:4]))
        (folder / "src/.gitignore").write_text("\n".join(lines[4:]))

        by_git = set(git(folder, "ls-files", "-z", "--others", "--exclude-standard").split("\0")[:-1])
        assert sent(folder) == by_git, lines
        if inside := {path.removeprefix("src/") for path in by_git if path.startswith("src/")}:
            assert sent(folder / "src") == inside, lines


def test_a_repositorys_and_a_persons_own_rules_count_and_gshareignore_has_the_last_word(tmp_path, home):
    make(folder := tmp_path / "repository", ["a.py", ".env", "notes", "small.csv", "large.csv", "paper/main.tex"])
    git(folder, "init", "-q")
    (home / ".gitconfig").write_text("[core]\nexcludesFile = ~/mine\n")
    (home / "mine").write_text(".env\n")
    (folder / ".git/info/exclude").write_text("notes\n")
    (folder / ".gitignore").write_text("*.csv\n")
    (folder / ".gshareignore").write_text("!small.csv\npaper/\n.g*\n")

    assert sent(folder) == {"a.py", "small.csv"}


def test_a_folder_that_its_repository_ignores_is_a_project_of_its_own(home):
    make(home, ["code/thesis/a.py"])
    git(home, "init", "-q")
    (home / ".gitignore").write_text("*\n")

    assert sent(home / "code/thesis") == {"a.py"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_rules_hold_however_an_editor_saved_them(tmp_path, encoding, line_end):
    make(folder := tmp_path / "project", ["a.py", ".env", "données/x"])
    (folder / ".gitignore").write_bytes(line_end.join([".env", "données/", ".gitignore"]).encode(encoding))

    assert sent(folder) == {"a.py"}


def test_a_rule_or_a_name_that_cannot_be_read_stops_it(tmp_path):
    make(folder := tmp_path / "project", ["a.py", os.fsdecode(b"caf\xe9")])
    with pytest.raises(Failure, match=r"caf\\udce9' is not in UTF-8"):
        scanning.scan(folder)

    (folder / ".gitignore").write_bytes("# café\ndonnées/\n".encode("cp1252"))
    with pytest.raises(Failure, match=r"Line 2 of .*\.gitignore is not in UTF-8"):
        scanning.scan(folder)
