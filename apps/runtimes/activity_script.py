"""Looks, from inside a session, at what its person has going. Looking changes none of it.

A server's own "last activity" will not do: JupyterLab's moves whenever an open tab polls, and code-server's for as
long as a tab is connected. The signs read here are moved only by work, and alike by every app.

This file is sent to the pod and runs in the image's Python: standard library only, 3.8 or later. It prints JSON, with
times as ages in seconds, so that the pod's clock need not agree with gShare's.
"""

from __future__ import annotations

import heapq
import json
import os
import sys
import termios
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple
from urllib.request import ProxyHandler, Request, build_opener

JUPYTER_SECONDS = 4
SEARCH_SECONDS = 1
MAX_ENTRIES = 5000
CLOCK_SKEW_SECONDS = 60
PSEUDO_TERMINAL_MAJOR = 136
SHELLS = {"sh", "ash", "bash", "dash", "fish", "ksh", "tcsh", "zsh"}
RELAYS = (b"tmux", b"screen", b"sshd")  # They pass on whatever `top` draws.
# VS Code keeps a copy of each file that it saves, so this tells of a save that the search would not reach.
VS_CODE_HISTORY = ".local/share/code-server/User/History"
SSH_MARK = "/dev/shm/.gshare-ssh/used"  # noqa: S108 - touched when an SSH command begins, and a tunnel is busy or closes


class Seat(NamedTuple):
    """A process that has a terminal."""

    terminal: str
    is_in_foreground: bool
    argv: list[str]


class Process(NamedTuple):
    started: int
    pid: int
    parent: int
    login: int  # Its session, in the sense of `setsid`. Each terminal, kernel and SSH command has its own.
    is_on_screen: bool  # In a terminal's foreground, or a relay.
    argv: list[str]
    moved_bytes: int


def main(url: str, token: str, home: str | None = None, pids: list[int] | None = None) -> None:
    """Without `pids`, every process that can be seen is the session's, as in a pod."""
    kernels = ask_jupyter(url, token, "kernels")
    seats, processes = list(find_seats(pids)), list(find_processes(pids))
    terminals = {seat.terminal for seat in seats}
    working = {seat.terminal for seat in seats if seat.is_in_foreground and not is_prompt(seat.argv)}
    # Without /proc there is only Jupyter's word, which counts a terminal's output too.
    typed = input_times(terminals) if sys.platform == "linux" else activity_times(ask_jupyter(url, token, "terminals"))
    found = {
        "busy_kernels": sum(kernel["execution_state"] == "busy" for kernel in kernels),
        "running_commands": sum(map(is_in_line_mode, working)) + (count_ssh_commands() if pids is None else 0),
        "kernel_age": age_of_latest(activity_times(kernels)),
        "typed_age": age_of_latest([*typed, *ssh_times()]),
        "saved_age": age_of_latest(save_times(Path(home or Path.home()))),
        "moved_bytes": count_moved_bytes(processes),
        "gpu_programs": count_gpu_programs(processes, [kernel["id"] for kernel in kernels]),
    }
    json.dump(found, sys.stdout)


def ask_jupyter(url: str, token: str, listing: str) -> Any:
    address = f"{url}api/{listing}?no_track_activity=1"
    request = Request(address, headers={"Authorization": f"token {token}"})  # noqa: S310 - gShare's own http address
    with build_opener(ProxyHandler({})).open(request, timeout=JUPYTER_SECONDS) as reply:
        return json.load(reply)


def activity_times(listing: list[dict[str, str]]) -> list[float]:
    return [datetime.fromisoformat(each["last_activity"].replace("Z", "+00:00")).timestamp() for each in listing]


def process_folders(pids: list[int] | None) -> Iterable[Path]:
    return Path("/proc").glob("[0-9]*") if pids is None else [Path("/proc", str(pid)) for pid in pids]


def find_processes(pids: list[int] | None) -> Iterator[Process]:
    for folder in process_folders(pids):
        with suppress(OSError):  # It has just ended.
            name, _, rest = (folder / "stat").read_bytes().partition(b"(")[2].rpartition(b")")
            _, parent, group, login, _, foreground, *more = rest.split()
            argv = os.fsdecode((folder / "cmdline").read_bytes()).split("\0")[:-1]
            is_on_screen = group == foreground or name.startswith(RELAYS)
            yield Process(int(more[13]), int(folder.name), int(parent), int(login), is_on_screen, argv, read_io(folder))


def read_io(folder: Path) -> int:
    """Bytes read and written, also by the children that it has waited for."""
    with suppress(OSError):  # Some programs, such as ssh-agent, keep theirs private.
        counters = dict(line.split(": ") for line in (folder / "io").read_text().splitlines())
        return int(counters["rchar"]) + int(counters["wchar"])
    return 0


def count_moved_bytes(processes: list[Process]) -> int:
    """What the person's background programs and kernels have read and written so far.

    The apps are left out with all their helpers, which log, index and poll by themselves. So is whatever came from
    outside the pod and has no parent in it, such as this script.
    """
    oldest = min(processes, default=None)
    apps = {
        each.login
        for each in processes
        if each is oldest or each.parent == 0 or "code-server" in " ".join(each.argv[:2])  # And .vscode-server.
    }
    return sum(
        each.moved_bytes
        for each in processes
        if not each.is_on_screen and (each.login not in apps or "ipykernel_launcher" in each.argv)
    )


def count_gpu_programs(processes: list[Process], kernel_ids: list[str]) -> int:
    """A kernel of JupyterLab's has its id in the name of its connection file. VS Code starts kernels of its own."""
    others = (each for each in processes if not any(kernel_id in " ".join(each.argv) for kernel_id in kernel_ids))
    return sum(has_started_cuda(each.pid) for each in others)


def has_started_cuda(pid: int) -> bool:
    """That opens nvidia-uvm, which `nvidia-smi` does not."""
    with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as links:
        for link in links:
            with suppress(OSError):
                if os.readlink(link).endswith("/nvidia-uvm"):  # noqa: PTH115 - `Path.readlink` takes Python 3.9
                    return True
    return False


def find_seats(pids: list[int] | None) -> Iterator[Seat]:
    for folder in process_folders(pids):
        with suppress(OSError):  # It has just ended.
            state, _, group, _, device, foreground = (folder / "stat").read_bytes().rpartition(b")")[2].split()[:6]
            if os.major(int(device)) == PSEUDO_TERMINAL_MAJOR and state != b"Z":
                argv = os.fsdecode((folder / "cmdline").read_bytes()).split("\0")[:-1]
                yield Seat(f"/dev/pts/{os.minor(int(device))}", group == foreground, argv)


def count_ssh_commands() -> int:
    """Those without a terminal, such as rsync. A bare shell is not one: VS Code keeps one open while connected."""
    servers, children = set(), []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # It has just ended.
            name, _, rest = (folder / "stat").read_bytes().partition(b"(")[2].rpartition(b")")
            state, parent, _, _, device = rest.split()[:5]
            if name in (b"sshd", b"sshd-session"):
                servers.add(int(folder.name))
            elif device == b"0" and state != b"Z":
                children.append((int(parent), os.fsdecode((folder / "cmdline").read_bytes()).split("\0")[:-1]))
    return sum(parent in servers and not is_prompt(argv) for parent, argv in children)


def ssh_times() -> Iterator[float]:
    with suppress(OSError):
        yield Path(SSH_MARK).stat().st_mtime


def is_prompt(argv: list[str]) -> bool:
    is_shell = bool(argv) and Path(argv[0]).name.lstrip("-") in SHELLS
    return is_shell and all(argument.startswith("-") for argument in argv[1:])


def is_in_line_mode(terminal: str) -> bool:
    """A job leaves its terminal so. What waits for keys does not: a REPL, an editor, `top`, `watch` or `tmux`."""
    with suppress(OSError, termios.error):
        descriptor = os.open(terminal, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
        try:
            return bool(termios.tcgetattr(descriptor)[3] & termios.ICANON)
        finally:
            os.close(descriptor)
    return False


def input_times(terminals: Iterable[str]) -> Iterator[float]:
    for terminal in terminals:
        with suppress(OSError):
            yield Path(terminal).stat().st_atime  # Moved by input alone, in steps of eight seconds.


def save_times(home: Path) -> Iterator[float]:
    """When files were changed, as far as a short search gets. It enters the folders that changed last first."""
    deadline = time.monotonic() + SEARCH_SECONDS
    folders = [(-float("inf"), str(folder)) for folder in (home, home / VS_CODE_HISTORY)]
    entries_left = MAX_ENTRIES
    while folders and entries_left > 0 and time.monotonic() < deadline:
        # A share for each folder, so that one data set does not use up the search.
        for entry in visible_entries(heapq.heappop(folders)[1], most=MAX_ENTRIES // 5):
            entries_left -= 1
            with suppress(OSError):
                changed_at = entry.stat(follow_symlinks=False).st_mtime
                if entry.is_dir(follow_symlinks=False):
                    heapq.heappush(folders, (-changed_at, entry.path))
                else:
                    yield changed_at


def visible_entries(folder: str, *, most: int) -> Iterator[os.DirEntry[str]]:
    """Hidden ones are left out, as that is where apps keep their logs and heartbeats."""
    with suppress(OSError), os.scandir(folder) as entries:
        for count, entry in enumerate(entries):
            if count == most:
                return
            if not entry.name.startswith("."):
                yield entry


def age_of_latest(timestamps: Iterable[float]) -> float | None:
    now = time.time()
    # A file dated next year, as an archive may hold, would otherwise look new until then.
    ages = [max(now - timestamp, 0) for timestamp in timestamps if timestamp < now + CLOCK_SKEW_SECONDS]
    return min(ages, default=None)
