"""The tree of files that a sandbox sees, as bubblewrap's arguments. It begins empty."""

import os
from collections.abc import Iterator
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

_MOST_LINKS = 40


class _Kind(Enum):
    SHOWN = auto()  # The machine's own, read-only and at its own path.
    LINK = auto()
    HIDDEN = auto()
    MOUNTED = auto()


class _Entry(NamedTuple):
    kind: _Kind
    arguments: tuple[str, ...] = ()


class Mounts:
    """The order of calls does not matter: what is said of a deeper path wins."""

    def __init__(self) -> None:
        self._entries: dict[Path, _Entry] = {}

    def show(self, path: Path) -> None:
        """Also the links that lead to it. A missing path is left out."""
        if os.path.exists(path):  # noqa: PTH110 - `Path.exists` raises for a folder that may not be entered
            real = self._follow(path)
            self._entries.setdefault(real, _Entry(_Kind.SHOWN, ("--ro-bind", str(real))))

    def hide(self, path: Path) -> None:
        """Keep it out of sight, even if it lies in a folder that is shown."""
        if os.path.exists(path):  # noqa: PTH110
            cover = ("--tmpfs",) if path.is_dir() else ("--ro-bind", os.devnull)
            self._entries[path.resolve()] = _Entry(_Kind.HIDDEN, cover)

    def bind(self, source: Path, place: Path, *, writable: bool) -> None:
        self.mount(place, "--bind" if writable else "--ro-bind", str(source))

    def link(self, place: Path, target: Path) -> None:
        self.mount(place, "--symlink", str(target))

    def mount(self, place: Path, *arguments: str) -> None:
        self._entries[place] = _Entry(_Kind.MOUNTED, arguments)

    def reach(self, folder: Path) -> Path:
        """Return where this folder really is, and make its given path lead there, without showing what it holds."""
        return self._follow(folder)

    def places_in(self, folder: Path) -> list[Path]:
        return [place for place in self._entries if folder in place.parents]

    def arguments(self) -> Iterator[str]:
        made: dict[Path, _Kind] = {}
        for place, (kind, arguments) in sorted(self._entries.items()):
            is_in_sight = next((made[each] for each in place.parents if each in made), None) is _Kind.SHOWN
            if kind is _Kind.MOUNTED or is_in_sight == (kind is _Kind.HIDDEN):
                made[place] = kind
                yield from (*arguments, str(place))
        for place, kind in made.items():
            if kind is _Kind.HIDDEN and place.is_dir():
                yield from ("--remount-ro", str(place))

    def _follow(self, path: Path) -> Path:
        real, rest, links = Path("/"), list(path.absolute().parts[1:]), 0
        while rest:
            name = rest.pop(0)
            step = real.parent if name == ".." else real / name
            if step.is_symlink() and (links := links + 1) <= _MOST_LINKS:
                target = step.readlink()
                self._entries.setdefault(step, _Entry(_Kind.LINK, ("--symlink", str(target))))
                real, rest = Path("/"), [*(real / target).parts[1:], *rest]
            else:
                real = step
        return real
