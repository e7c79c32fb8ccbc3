"""A run's files, which are all that the server and the run's supervisor share."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Launch:
    """What the server asks for. The secret is not part of it, so that it is never stored."""

    workspace: str
    host: str
    cookie_name: str
    grace_seconds: int
    job: list[str] | None = None  # The command that runs in place of JupyterLab.


@dataclass
class State:
    """What the supervisor knows. Times are seconds since the epoch."""

    heartbeat_at: float | None = None
    url: str = ""
    ended_at: float | None = None
    end_reason: str = ""
    app_pid: int | None = None
    started_at: float | None = None  # These two are a job's.
    exit_code: int | None = None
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
        self._launch = path / "launch.json"
        self._state = path / "state.json"
        self._port = path / "port"
        self._stop = path / "stop"
        self._kill = path / "kill"

    def create(self, launch: Launch) -> None:
        self.path.mkdir(mode=0o700)
        _write_atomically(self._launch, json.dumps(asdict(launch)))

    def read_launch(self) -> Launch:
        return Launch(**json.loads(self._launch.read_text()))

    def write_state(self, state: State) -> None:
        _write_atomically(self._state, json.dumps(asdict(state)))

    def read_state(self) -> State | None:
        """None means that no supervisor has got as far as starting anything."""
        try:
            return State(**json.loads(self._state.read_text()))
        except FileNotFoundError:
            return None
        except ValueError:
            return State()  # A power cut can leave the file empty.

    def write_port(self, port: int) -> None:
        _write_atomically(self._port, str(port))

    def read_port(self) -> int | None:
        try:
            return int(self._port.read_text())
        except FileNotFoundError:
            return None

    def request_stop(self, *, force: bool) -> None:
        (self._kill if force else self._stop).touch()

    def stop_requested(self) -> bool:
        # With the data folder gone, nobody could ever ask.
        return self._stop.exists() or self.kill_requested() or not self._launch.exists()

    def kill_requested(self) -> bool:
        return self._kill.exists()


def _write_atomically(path: Path, text: str) -> None:
    draft = path.with_suffix(".draft")
    draft.write_text(text)
    draft.replace(path)
