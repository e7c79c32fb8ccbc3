import io
import json
import shlex
from dataclasses import dataclass

import pytest

from apps.accounts.services import issue_token
from apps.sessions import long_poll
from gsharectl import api
from gsharectl.cli import main
from tests.gsharectl.site import serving


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def error(self):
        return json.loads(self.err.splitlines()[-1])["error"]


class Time:
    """Whenever the client sleeps, the next of `events` happens and the server's tasks run."""

    def __init__(self, world):
        self.world = world
        self.now = 0
        self.events = []

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds
        assert self.now < 1000, "It would wait for ever."
        if self.events:
            self.events.pop(0)()
        if self.now < 10:  # No scene takes longer to play out, and long waits stay cheap.
            self.world.settle()


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    folder = tmp_path / "home"
    folder.mkdir()
    monkeypatch.setenv("HOME", str(folder))
    for name in ("XDG_CONFIG_HOME", "SSH_AUTH_SOCK"):
        monkeypatch.delenv(name, raising=False)
    return folder


@pytest.fixture
def time(world, monkeypatch):
    monkeypatch.setattr(api, "time", fake := Time(world))
    monkeypatch.setattr(long_poll, "MAX_WAITERS", 0)  # As on a busy server, so the client does the waiting.
    return fake


@pytest.fixture
def site(time):
    with serving() as site:
        yield site


@pytest.fixture
def token(alice):
    return issue_token(alice, name="laptop", actor=alice)[1]


@pytest.fixture
def anonymous(capsys, monkeypatch):
    def run(line, stdin=""):
        monkeypatch.setattr(
            "sys.stdin", io.TextIOWrapper(io.BytesIO(stdin if isinstance(stdin, bytes) else stdin.encode()))
        )
        capsys.readouterr()
        return Result(main(shlex.split(line)), *capsys.readouterr())

    return run


@pytest.fixture
def ctl(anonymous, site, token, monkeypatch):
    """The client, as Alice."""
    monkeypatch.setenv("GSHARE_URL", site.url)
    monkeypatch.setenv("GSHARE_TOKEN", token)
    return anonymous
