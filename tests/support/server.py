"""A real gShare in other processes, driven as an operator and an API client would."""

import os
import shutil
import signal
import subprocess
import sys
import uuid
from contextlib import suppress
from pathlib import Path

import psycopg
import redis
import requests

from apps.runtimes.local.runtime import LocalRuntime
from apps.runtimes.protocol import WorkloadRef, WorkspaceRef
from tests.support.ports import free_port
from tests.support.waiting import wait_for

CHECKOUT = Path(__file__).parents[2]
ADMIN = "admin@example.org"
PASSWORD = "a password for tests"


class Api:
    def __init__(self, url, token):
        self.url = f"{url}/api/v1"
        self.headers = {"Authorization": f"Bearer {token}"}

    def request(self, method, path, body=None):
        response = requests.request(method, self.url + path, json=body, headers=self.headers, timeout=60)
        assert response.ok, f"{method} {path}: {response.status_code} {response.text}"
        return response.json()

    def get(self, path):
        return self.request("GET", path)

    def post(self, path, body=None):
        return self.request("POST", path, body)

    def patch(self, path, body):
        return self.request("PATCH", path, body)

    def results(self, path):
        return self.get(path)["results"]

    def wait_until(self, session, state, timeout=120):
        path = f"/sessions/{session['id']}"

        def arrived():
            return (now := self.get(path))["state"] == state and now

        def story():
            return f"{state}: {self.results(path + '/timeline')}"

        return wait_for(arrived, timeout=timeout, interval=0.2, what=story)


class Server:
    """On SQLite this is `gshare up`. On PostgreSQL it is `gshare web`, `gshare worker` and `gshare beat`."""

    def __init__(self, folder, *, template=None):
        self.template = template
        self.folder = folder
        self.data_dir = folder / "data"
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.command = [sys.executable, str(CHECKOUT / "manage.py")]
        self.processes = []
        self.env = os.environ | {
            "GSHARE_DATA_DIR": str(self.data_dir),
            "GSHARE_PUBLIC_URL": self.url,
            "GSHARE_BOOTSTRAP_ADMIN_PASSWORD": PASSWORD,
            "GSHARE_LOCAL_RUNTIME": "admins",
        }
        del self.env["DJANGO_SETTINGS_MODULE"]
        self.postgres = os.environ["DATABASE_URL"]
        self.database = f"gshare_{uuid.uuid4().hex}"

    def __enter__(self):
        self.create_database()
        return self

    def create_database(self):
        if self.postgres:
            template = self.template.database if self.template else "template1"
            self._sql(f"CREATE DATABASE {self.database} TEMPLATE {template}")
            self.env["DATABASE_URL"] = f"{self.postgres.rpartition('/')[0]}/{self.database}"
            redis.Redis.from_url(self.env["REDIS_URL"]).flushdb()
        elif self.template:
            shutil.copytree(self.template.data_dir, self.data_dir)

    def __exit__(self, *_):
        self.kill()
        print(self.output())  # Shown by pytest when the test fails.
        self._end_local_sessions()
        if self.postgres:
            self._sql(f"DROP DATABASE {self.database} WITH (FORCE)")

    def start(self, *, demo=False):
        flags = ["--demo"] if demo else []
        if self.postgres:
            self.env["PYTHONPATH"] = str(CHECKOUT)  # Whichever checkout the environment has installed.
            self.spawn(*self.command, "bootstrap", *flags).wait()
            self.spawn(*self.command, "web", "--port", str(self.port))
            self.spawn(*self.command, "worker")
            self.spawn(*self.command, "beat")
        else:
            self.spawn(*self.command, "up", "--port", str(self.port), *flags)
        self.wait_until_ready()
        return self

    def spawn(self, *command):
        with (self.folder / "server.log").open("a") as log:
            process = subprocess.Popen(
                command, env=self.env, cwd=self.folder, stdout=log, stderr=log, start_new_session=True
            )
        self.processes.append(process)
        return process

    def wait_until_ready(self):
        def is_ready():
            with suppress(requests.RequestException):
                return requests.get(f"{self.url}/readyz", timeout=5).ok

        wait_for(is_ready, what=lambda: f"the server, which said:\n{self.output()}")

    def kill(self):
        """`kill -9` each process that `start` made, with its process group."""
        while self.processes:
            process = self.processes.pop()
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def output(self):
        log = self.folder / "server.log"
        return log.read_text() if log.exists() else ""

    def run(self, *arguments):
        """The limit is there for a command that hangs. A first migration can take minutes on a busy machine."""
        command = [*self.command, *map(str, arguments)]
        return subprocess.run(command, env=self.env, cwd=self.folder, capture_output=True, text=True, timeout=600)

    def manage(self, *arguments):
        result = self.run(*arguments)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def api(self, email=ADMIN):
        return Api(self.url, self.manage("create_token", email).strip())

    def _sql(self, statement):
        with psycopg.connect(self.postgres, autocommit=True) as connection:
            connection.execute(statement)

    def _end_local_sessions(self):
        """They are built to outlive their server."""
        runtime = LocalRuntime(self.data_dir / "local")

        def all_gone():
            workloads = runtime.observe().workloads
            for workload in workloads:
                runtime.remove(WorkloadRef(WorkspaceRef("any", "any"), workload.run_id), force=True)
            return not workloads

        wait_for(all_gone)
        for server in runtime.file_servers.all():
            runtime.file_servers.remove(server.ref)
