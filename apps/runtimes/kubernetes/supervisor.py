"""Process 1 of a session's pod: it runs the app and the relay, and lets programs save before the pod ends.

Kubernetes signals only process 1, and passing that on to everyone at once loses work: Jupyter kills its
kernels, a kernel that dies takes its `!commands` along, and a closed terminal or pipe ends whatever
writes to it. So programs that handle SIGTERM get it first, while all that they lean on stays up. The rest
get it afterwards, which costs them nothing, as it kills them on the spot.

This file is sent with the pod and runs in the image's Python: standard library only, 3.8 or later.
Its arguments are the grace period in seconds, then the command of the app or the job.
"""

from __future__ import annotations

import json
import os
import re
import resource
import select
import shutil
import signal
import site
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

POLL_SECONDS = 0.1
STARTING_POLL_SECONDS = 0.03
APP_EXIT_SECONDS = 3
LAST_WORDS_SECONDS = 3
SHELLS = {"sh", "ash", "bash", "dash", "fish", "ksh", "tcsh", "zsh"}
MULTIPLEXERS = {"screen", "tmux"}
TERMINATION_LOG = "/dev/termination-log"
TIME_LIMIT = "/run/gshare/time-limit"
TIME_LIMIT_REACHED = "time limit reached"
FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC, among the flags in /proc/PID/stat
LAUNCHER = "/run/gshare/launch.py"
PERSONAL_PREFIX = "GSHARE_PERSONAL_"
RELAY = "/run/gshare/relay.py"
RELAY_SETTINGS = "/run/gshare/relay.json"
PARKING = Path("/run/gshare/parking")
MOST_OPEN_FILES = 65536
UMASK_KEEPER = f"/run/gshare/keep-umask-{os.uname().machine}.so"
# A node passes on only whole lines. gShare takes these two endings off again.
LINE_GOES_ON = b"\x1f\n"
OUTPUT_ENDS = b"\x1f[end of output]\n"
FRAME_SECONDS = 0.3


class Process(NamedTuple):
    pid: int
    parent: int
    wants_notice: bool


class JobOutput:
    """Copies what a job prints to the pod's log, and ends a progress bar's line now and then so that it shows."""

    def __init__(self, log: int = 1) -> None:
        self._outlet, self.inlet = os.pipe()
        self._log = log
        self._is_finishing = False
        self._copier = threading.Thread(target=self._copy, daemon=True)
        self._copier.start()

    def finish(self) -> None:
        self._is_finishing = True
        os.close(self.inlet)
        self._copier.join(APP_EXIT_SECONDS)

    def _copy(self) -> None:
        has_unshown_frame, shown_at = False, time.monotonic()
        while True:
            was_finishing = self._is_finishing  # Before the wait, or last words that came just after it would be lost.
            if not select.select([self._outlet], [], [], FRAME_SECONDS)[0]:
                if was_finishing:  # Something that the job left behind still has the pipe.
                    break
                self._write(LINE_GOES_ON * has_unshown_frame)
                has_unshown_frame = False
            elif piece := os.read(self._outlet, 65536):
                frame_start, line_end = piece.rfind(b"\r"), piece.rfind(b"\n")
                if frame_start > line_end and time.monotonic() - shown_at >= FRAME_SECONDS:
                    piece, shown_at = piece[:frame_start] + LINE_GOES_ON + piece[frame_start:], time.monotonic()
                has_unshown_frame = frame_start > line_end or (has_unshown_frame and line_end < 0)
                self._write(piece)
            else:
                break
        self._write(OUTPUT_ENDS)

    def _write(self, piece: bytes) -> None:
        with suppress(OSError):  # If copying stopped, the job would block.
            while piece:
                piece = piece[os.write(self._log, piece) :]


def main(grace_seconds: float, command: list[str]) -> int:
    is_job = "GSHARE_JOB_ID" in os.environ
    if missing := missing_programs():
        sys.stderr.write(f"{missing}\n")
        with suppress(OSError):
            Path(TERMINATION_LOG).write_text(missing)
        return 127
    with suppress(OSError):  # A full workspace must still start, or nobody could clear it.
        furnish_home()
    with suppress(OSError):
        keep_conda_environments()
    keep_umask()
    signals = {signal.SIGCHLD, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    # The image's own PATH finds the app; the person's commands come first only inside it.
    path = os.pathsep.join([str(Path.home() / ".local/bin"), *os.get_exec_path()])
    command = command if is_job else through_launcher(command)
    if probe := os.environ.pop("GSHARE_PROBE", ""):
        threading.Thread(target=answer_probes, kwargs=json.loads(probe), daemon=True).start()
    environment = {**os.environ, "PATH": path}
    output = JobOutput() if is_job else None
    streams = [(os.POSIX_SPAWN_DUP2, output.inlet, stream) for stream in (1, 2)] if output else []
    try:
        # Python ignores SIGPIPE, and a pipeline in a job would inherit that.
        app = os.posix_spawnp(
            command[0], command, environment, file_actions=streams, setsigmask=[], setsigdef=[signal.SIGPIPE]
        )
    except FileNotFoundError:
        sys.stderr.write(f"{command[0]} is not on this image's PATH\n")
        return 127
    threading.Thread(target=run_relay, args=[with_personal_variables(environment)], daemon=True).start()

    began = time.monotonic()
    while (exit_code := reap(app)) is None:
        if time.monotonic() - began >= time_limit():
            with suppress(OSError):
                Path(TERMINATION_LOG).write_text(TIME_LIMIT_REACHED)
            break
        received = signal.sigtimedwait(signals, 1)
        # Only a sender outside the pod has no pid here. `pkill python` must not end the session.
        if received and received.si_signo == signal.SIGTERM and received.si_pid == 0:
            break
    let_programs_save(None if is_job else app, deadline=time.monotonic() + grace_seconds)
    with suppress(ProcessLookupError):
        os.kill(-1, signal.SIGTERM)
    deadline = time.monotonic() + APP_EXIT_SECONDS
    while app in processes() and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    if output:
        output.finish()
    if exit_code is None and is_job:
        time.sleep(LAST_WORDS_SECONDS)  # A deleted pod's log goes with it, and gShare reads that every second.
        return 128 + signal.SIGTERM  # A job that was cut short must never look as if it had succeeded.
    return exit_code or 0


def time_limit() -> float:
    """In seconds. It is read anew each time, since gShare can change it."""
    with suppress(OSError, ValueError):
        return float(Path(TIME_LIMIT).read_text())
    return float("inf")


def missing_programs() -> str:
    required: dict[str, str] = json.loads(os.environ.pop("GSHARE_REQUIRED_PROGRAMS", "{}"))
    missing = [(program, app) for program, app in required.items() if not shutil.which(program)]
    return " ".join(f"The image has no `{program}`, which {app} needs." for program, app in missing)


def through_launcher(command: list[str]) -> list[str]:
    """Have the Python of the image's `jupyter lab` run gShare's launcher in its place."""
    if command[:2] != ["jupyter", "lab"]:
        return command
    images = [path for path in os.get_exec_path() if Path(path).is_absolute() and Path.home() not in Path(path).parents]
    python = sys.executable
    if script := shutil.which("jupyter-lab", path=os.pathsep.join(images)):
        python = shutil.which("python3", path=Path(script).resolve().parent) or python
        with suppress(OSError), Path(script).open("rb") as file:
            if named := re.match(rb"#! ?(/\S*/python[\d.]*)\s", file.readline(256)):
                python = os.fsdecode(named[1])
    return [python, "-I", LAUNCHER, *command[2:]]


def with_personal_variables(environment: dict[str, str]) -> dict[str, str]:
    """In a session they come under other names, so that they affect neither this process nor JupyterLab."""
    waiting = {name for name in environment if name.startswith(PERSONAL_PREFIX)}
    personal = {name[len(PERSONAL_PREFIX) :]: environment[name] for name in waiting}
    return {**{name: environment[name] for name in environment.keys() - waiting}, **personal}


def run_relay(environment: dict[str, str]) -> None:
    """In process 1, nothing in the pod can kill it. It is loaded only now, so that the app does not wait for that."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)  # Some runtimes allow 1,024, and a connection takes two.
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, MOST_OPEN_FILES)), hard))
    script, settings = load(Path(RELAY)), json.loads(Path(RELAY_SETTINGS).read_text())
    listener, given = script["listen"](settings["port"]), settings["lock"]
    with suppress(OSError):  # A pod without cards has none of its files.
        given["tell_wishes"] = start_parking_helper(environment).tell_wishes
    script["Relay"](**given, environment=environment, app_port=lambda: settings["app_port"]).serve(listener)


def start_parking_helper(environment: dict[str, str]) -> Any:
    settings = json.loads((PARKING / "settings.json").read_text())
    script = load(PARKING / "processes.py", PARKING / "helper.py")
    driver = script["Driver"](str(PARKING / "driver.py"), environment)
    helper = script["Helper"](script["Processes"](driver, settings["cards"], settings["share_mib"]))
    helper.start(settings["address"])
    return helper


def load(*paths: Path) -> dict[str, Any]:
    script: dict[str, Any] = {"__name__": paths[-1].stem, "__package__": ""}
    for path in paths:
        exec(compile(path.read_bytes(), path, "exec"), script)  # noqa: S102 - gShare's own, mounted read-only
    return script


def answer_probes(probe_port: int, app_port: int, path: str) -> None:
    """Keep the kubelet's probe waiting until the app answers, so that it passes at that very moment."""
    both = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    with socket.create_server(("", probe_port), family=family, dualstack_ipv6=both) as listener:
        began = time.monotonic()
        while not app_answers(app_port, path):  # A slow start is most often short of CPU, so ask less and less.
            time.sleep(min(max(STARTING_POLL_SECONDS, (time.monotonic() - began) / 50), 1))
        while True:
            with suppress(OSError), listener.accept()[0] as kubelet:
                kubelet.settimeout(1)
                kubelet.recv(4096)
                kubelet.sendall(b"HTTP/1.0 200 OK\r\n\r\n")


def app_answers(port: int, path: str) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=5) as app:
        app.sendall(f"GET {path} HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n".encode())
        with app.makefile("rb") as reply:
            return reply.readline().split()[1:2] == [b"200"]
    return False


def furnish_home() -> None:
    """Make up for the volume hiding the image's own home folder, and send `pip install` to it."""
    # Python and login shells skip these folders if they are missing at the moment they start.
    Path(site.getusersitepackages()).mkdir(parents=True, exist_ok=True)
    (Path.home() / ".local/bin").mkdir(exist_ok=True)
    for template in Path("/etc/skel").glob(".*"):
        if template.is_file() and not os.path.lexists(Path.home() / template.name):
            shutil.copy(template, Path.home())
    # pip turns to the home folder unasked only where it cannot write to the image, and in Jupyter's images
    # it can. PIP_USER would say the same as this file, but would break pip in every virtual environment.
    if sys.prefix == sys.base_prefix and os.access(sys.prefix, os.W_OK):
        with Path(sys.prefix, "pip.conf").open("x") as pip_config:
            pip_config.write("[install]\nuser = true\n")


def keep_conda_environments() -> None:
    """Send `conda create -n` to the home folder. The person's own ~/.condarc and variables still come first."""
    if any(shutil.which(program) for program in ("conda", "mamba", "micromamba")):
        settings = Path.home() / ".conda/condarc.d/gshare.yaml"
        settings.parent.mkdir(parents=True, exist_ok=True)
        (Path.home() / ".conda/envs").mkdir(exist_ok=True)
        if not (settings.exists() and settings.stat().st_size):  # A full disk may have left it empty.
            settings.write_text("envs_dirs:\n  - ~/.conda/envs\n")


def keep_umask() -> None:
    """Only a GPU share's pod has the file. Named in the pod's own variables, it would displace the image's."""
    if Path(UMASK_KEEPER).exists():
        os.environ["LD_PRELOAD"] = f"{UMASK_KEEPER} {os.environ.get('LD_PRELOAD', '')}".strip()


def reap(app: int) -> int | None:
    """Collect every child that has ended, orphans too. Return the app's exit code if it is among them."""
    exit_code = None
    with suppress(ChildProcessError):
        while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG):
            if ended.si_pid == app:
                exit_code = ended.si_status + (0 if ended.si_code == os.CLD_EXITED else 128)
    return exit_code


def let_programs_save(app: int | None, *, deadline: float) -> None:
    """Signal each program that handles SIGTERM, with its descendants, and wait until they have gone."""
    saving: set[int] = set()
    while time.monotonic() < deadline:
        alive = processes()
        # What a program starts after its signal is part of saving: it is waited for, and not signalled.
        saving = with_descendants(saving & alive.keys(), alive)
        handlers = {process.pid for process in alive.values() if process.wants_notice and process.pid != app}
        for pid in sorted(with_descendants(handlers, alive) - saving):
            saving.add(pid)
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
                os.kill(pid, signal.SIGCONT)  # It may have been suspended with Ctrl-Z.
        if not saving:
            return
        time.sleep(POLL_SECONDS)


def with_descendants(pids: set[int], alive: dict[int, Process]) -> set[int]:
    family = set(pids)
    while children := {process.pid for process in alive.values() if process.parent in family} - family:
        family |= children
    return family


def processes() -> dict[int, Process]:
    """List the pod's living processes, other than this one."""
    alive = {}
    for folder in Path("/proc").glob("[0-9]*"):
        pid = int(folder.name)
        try:
            stat = (folder / "stat").read_bytes().rpartition(b")")[2].split()
            argv = os.fsdecode((folder / "cmdline").read_bytes()).split("\0")[:-1]
        except OSError:
            continue  # It has just ended.
        state, parent, flags, blocked, caught = stat[0], stat[1], stat[6], stat[29], stat[31]
        if pid != os.getpid() and state != b"Z":
            handles_sigterm = bool((int(blocked) | int(caught)) & 1 << (signal.SIGTERM - 1))
            is_terminal = serves_a_terminal(argv, is_fork=bool(int(flags) & FORKED_WITHOUT_EXEC))
            alive[pid] = Process(pid, int(parent), wants_notice=handles_sigterm and not is_terminal)
    return alive


def serves_a_terminal(argv: list[str], *, is_fork: bool) -> bool:
    """Tell a prompt, which never leaves on SIGTERM, or sshd or a multiplexer, which would hang up on theirs."""
    program = Path(argv[0]).name.lstrip("-").lower() if argv else ""
    if program in SHELLS:
        # A job typed in parentheses is a fork of the prompt, with the same command line.
        return not is_fork and all(argument.startswith("-") for argument in argv[1:])
    return program in MULTIPLEXERS or is_sshd(argv)


def is_sshd(argv: list[str]) -> bool:
    """It renames itself, to the likes of "sshd: jovyan@pts/0"."""
    return bool(argv) and Path(argv[0].partition(":")[0]).name in ("sshd", "sshd-session")


if __name__ == "__main__":
    if os.getpid() != 1:
        sys.exit("This signals every process that it can see, so it runs only as a container's process 1.")
    sys.exit(main(float(sys.argv[1]), sys.argv[2:]))
