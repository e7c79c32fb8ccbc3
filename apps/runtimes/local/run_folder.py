"""A run's files, which are all that the server and the run's supervisor share.

Each of them is made before the run starts, so that nothing about it has to find room on the disk later.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from apps.runtimes.local import reserved_file

MOST_RECORDED_PROCESSES = 1000
_STATE_BYTES = 128 * 1024  # Holds that many, and `unwritten_output`.
_NUMBER_BYTES = 32


@dataclass(frozen=True)
class Launch:
    """What the server asks for. The secret is not part of it, so that it is never stored."""

    workspace: str
    grace_seconds: int
    job: list[str] | None = None  # The command that runs in place of JupyterLab.
    volumes: list[str] = field(default_factory=list)  # The folders of those that gShare made, and that it may write to.
    base_path: str = "/"
    is_in_sandbox: bool = False  # Only in the copy that a sandbox has.
    environment: str = ""  # The folder of the Python that it borrows packages from, if not the server's.
    cards: list[str] | None = None  # The UUIDs of its real ones. With None, it has no helper for parking.
    share_mib: int | None = None


@dataclass
class State:
    """What the supervisor knows. Times are seconds since the epoch."""

    heartbeat_at: float | None = None
    url: str = ""  # JupyterLab's, as the run itself reaches it.
    ended_at: float | None = None
    end_reason: str = ""
    app_pid: int | None = None
    timed_out: bool = False
    started_at: float | None = None  # These three are a job's.
    exit_code: int | None = None
    unwritten_output: str = ""  # The end of what it printed, if the disk had no room for that.
    init_pid: int | None = None  # Of a sandbox's process 1, from which all its others descend.
    notice: str = ""  # For its owner.
    # A process is its id and its start time together, since ids alone are reused.
    processes: list[tuple[int, float]] = field(default_factory=list)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.run_id = path.name
        self.supervisor_lock = path / "supervisor.lock"
        self.sweeper_lock = path / "sweeper.lock"
        self.log = path / "output.log"
        self.job_output = path / "output"
        self.jupyter_data = path / "jupyter"
        self.volumes = path / "volumes"
        self.relay_socket = path / "relay" / "socket"
        self.activity_socket = path / "relay" / "activity"
        self.sandbox_plan = path / "sandbox.json"  # These three are a sandboxed run's.
        self.egress = path / "egress.json"
        self.scratch = path / "tmp"
        self._launch = path / "launch.json"
        self._state = path / "state.json"
        self._port = path / "port"
        self._time_limit = path / "time-limit"
        self._stop = path / "stop"
        self._kill = path / "kill"

    def create(self, launch: Launch, *, time_limit_seconds: int | None = None) -> None:
        self.path.mkdir(mode=0o700)
        self.relay_socket.parent.mkdir()
        reserved_file.create(self._state, "null", size=_STATE_BYTES)
        reserved_file.create(self._time_limit, _spelled(time_limit_seconds), size=_NUMBER_BYTES)
        for path in (_unsent(self._stop), _unsent(self._kill), self.sweeper_lock):
            path.touch()
        self.furnish(launch)

    def furnish(self, launch: Launch) -> None:
        """Make the files that the run's own processes use. A sandbox has a copy of these alone."""
        reserved_file.create(self._port, "", size=_NUMBER_BYTES)
        self._launch.write_text(json.dumps(asdict(launch)))

    def read_launch(self) -> Launch:
        return Launch(**known_to(Launch, json.loads(self._launch.read_text())))

    def write_state(self, state: State, *, is_durable: bool = False) -> None:
        reserved_file.rewrite(self._state, json.dumps(asdict(state)), is_durable=is_durable)

    def read_state(self) -> State | None:
        """None means that no supervisor has got as far as starting anything."""
        if not (self._state.exists() and self.is_whole()):  # Making the folder may have been cut short.
            return None
        try:
            fields = json.loads(reserved_file.read(self._state))
        except ValueError:
            return State()  # A power cut can leave the file empty.
        return None if fields is None else State(**fields)

    def write_port(self, port: int) -> None:
        reserved_file.rewrite(self._port, str(port))

    def read_port(self) -> int | None:
        return _number_in(self._port)

    def write_time_limit(self, seconds: int | None) -> None:
        reserved_file.rewrite(self._time_limit, _spelled(seconds))

    def read_time_limit(self) -> int | None:
        return _number_in(self._time_limit)

    def request_stop(self, *, force: bool) -> None:
        request = self._kill if force else self._stop
        try:
            _unsent(request).rename(request)
        except FileNotFoundError:
            request.touch()

    def stop_requested(self) -> bool:
        return self._stop.exists() or self.kill_requested()

    def kill_requested(self) -> bool:
        return self._kill.exists()

    def is_whole(self) -> bool:
        return self._launch.exists()


def known_to(kind: Any, stored: Mapping[str, Any]) -> dict[str, Any]:
    """The fields that this dataclass has. Runs outlive upgrades, so another release may have written more."""
    return {name: value for name, value in stored.items() if name in kind.__dataclass_fields__}


def _unsent(request: Path) -> Path:
    return request.with_suffix(".unsent")


def _spelled(number: int | None) -> str:
    return "" if number is None else str(number)


def _number_in(path: Path) -> int | None:
    text = reserved_file.read(path)
    return int(text) if text.isdecimal() else None
