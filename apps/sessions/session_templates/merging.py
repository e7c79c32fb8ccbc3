"""Bringing one workspace up to a handout, without ever replacing or deleting what its owner has changed."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import PurePosixPath

from apps.runtimes.setup_script import HANDOUTS
from apps.sessions.projects.models import Project
from apps.sessions.session_templates.limits import MAX_STARTER_BYTES, MAX_STARTER_FILES
from apps.sessions.session_templates.starter_files import checksums_of, files_in
from gsharectl.transfer import stream
from gsharectl.transfer.entries import FILE, FOLDER, Entry, FileError, line, names_in
from gsharectl.transfer.remote import RemoteFolder

_MAX_RECORD_BYTES = 8 * 2**20
_IN_THE_WAY = "something else"  # In place of a checksum.


@dataclass
class Outcome:
    arrived: list[str] = field(default_factory=list)
    put_beside: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


@dataclass
class Merge:
    """Safe to repeat. The workspace keeps the checksum of each file as it was last handed out."""

    workspace: RemoteFolder
    project: Project
    edition: int
    with_missing: bool  # Also bring back files that its owner has deleted, and that have not changed since.
    still_ours: Callable[[], None]  # Called between steps. It raises if another task has taken over.
    outcome: Outcome = field(default_factory=Outcome)
    _listings: dict[str, dict[str, Entry]] = field(default_factory=dict)

    def carry_out(self) -> Outcome:
        had, wanted, absent = self._read_record(), checksums_of(self.project), []
        for path in had.keys() - wanted.keys():
            if self._checksum(path) == had[path]:
                self.workspace.delete(path)
                self._listing(path.rpartition("/")[0]).pop(path.rpartition("/")[2], None)
        for path, checksum in wanted.items():
            is_news = had.get(path) != checksum
            if (is_news or self.with_missing) and self._entry(path) is None:
                absent.append(path)
            elif is_news:
                self._update(path, had.get(path), checksum)
        failed = self._add(absent)
        record = {"edition": self.edition, "files": {path: wanted[path] for path in wanted.keys() - failed}}
        self.workspace.write(HANDOUTS, json.dumps(record).encode())
        return self.outcome

    def _update(self, path: str, had: str | None, wanted: str) -> None:
        [(_, file)] = files_in(self.project, [path])  # First, so that little time passes between looking and writing.
        if (found := self._checksum(path)) == wanted:
            return
        target = path if had and found == had else self._place_beside(path, wanted)
        try:
            self.workspace.write(target, file.content, mode=file.mode)
        except FileError as error:
            if error.code == "no_room":
                raise
            self.outcome.problems.append(str(error))
        else:
            (self.outcome.arrived if target == path else self.outcome.put_beside).append(target)

    def _place_beside(self, path: str, wanted: str) -> str:
        original = PurePosixPath(path)
        for number in count(self.edition):
            beside = str(original.with_stem(f"{original.stem}.handout-{number}"))
            if self._checksum(beside) in (None, wanted):
                break
        return beside

    def _add(self, paths: list[str]) -> set[str]:
        """In one request, since a first handout is all of this kind. Return those that could not be written."""

        def body() -> Iterator[bytes]:
            for path, file in files_in(self.project, paths):
                self.still_ours()
                yield line(Entry(path, FILE, len(file.content), file.mode)._asdict())
                yield file.content
                yield line({"sha256": checksums_of(self.project)[path]})
            yield stream.END

        answer = self.workspace.at("").unpack(stream.in_chunks(filter(None, body()))) if paths else {"problems": []}
        failed = {str(problem["path"]): str(problem["message"]) for problem in answer["problems"]}
        self.outcome.arrived += [path for path in paths if path not in failed]
        self.outcome.problems += failed.values()
        return set(failed)

    def _checksum(self, path: str) -> str | None:
        """None if nothing is there."""
        self.still_ours()
        if (entry := self._entry(path)) is None:
            return None
        if entry.type == FILE and entry.size <= MAX_STARTER_BYTES:
            with suppress(FileError):
                return str(self.workspace.ask("GET", path, {"do": "checksum"})["sha256"])
        return _IN_THE_WAY

    def _entry(self, path: str) -> Entry | None:
        folder, _, name = path.rpartition("/")
        return self._listing(folder).get(name)

    def _listing(self, folder: str) -> dict[str, Entry]:
        """A home folder can be huge, so only the handout's own folders are listed. No link is followed."""
        if folder not in self._listings:
            is_there = not folder or ((entry := self._entry(folder)) is not None and entry.type == FOLDER)
            self._listings[folder] = {each.path: each for each in self.workspace.ls(folder)} if is_there else {}
        return self._listings[folder]

    def _read_record(self) -> dict[str, str]:
        """Its owner can do anything to it. Without it, every file that differs counts as theirs."""
        with suppress(FileError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
            files = json.loads(self.workspace.read(HANDOUTS, max_bytes=_MAX_RECORD_BYTES))["files"]
            if len(files) <= MAX_STARTER_FILES:
                return {path: str(checksum) for path, checksum in files.items() if names_in(path)}
        return {}
