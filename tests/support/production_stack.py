"""Run a command beside a PostgreSQL and a Redis of its own: `python -m tests.support.production_stack pytest`."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from signal import SIGINT

import psycopg
import redis

from tests.support.needs import in_ci
from tests.support.ports import free_port
from tests.support.waiting import wait_for


def main(command):
    if missing := [name for name, found in find_programs().items() if not found]:
        print(f"{'FAILED' if in_ci() else 'SKIPPED'} the pass on PostgreSQL and Redis: {missing[0]} is not installed")
        return int(in_ci())
    with running_stores() as (postgres, broker):
        stores = {"GSHARE_TEST_DATABASE_URL": postgres.url, "GSHARE_TEST_REDIS_URL": broker.url}
        return subprocess.call(command, env=os.environ | stores)


def find_programs():
    # Debian keeps PostgreSQL's server programs off PATH.
    path = os.pathsep.join([os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))])
    return {name: shutil.which(name, path=path) for name in ("initdb", "postgres", "redis-server")}


@contextmanager
def running_stores():
    with tempfile.TemporaryDirectory(prefix="gshare-stack-") as folder:
        programs = find_programs()
        with Postgres(Path(folder), programs) as postgres, Redis(Path(folder), programs) as broker:
            yield postgres, broker


class Store:
    """It can be stopped and started again, at the same address."""

    user = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(self.command, user=self.user, cwd=self.folder, **quiet)
        try:
            wait_for(self.answers, what=self.url)
        except BaseException:
            self.stop()
            raise

    def stop(self, signal=SIGINT):
        self.process.send_signal(signal)
        self.process.wait()


class Postgres(Store):
    def __init__(self, folder, programs):
        if os.geteuid() == 0:  # It refuses to run as root.
            self.user = "nobody"
            shutil.chown(folder, self.user)
        data, port = folder / "postgres", free_port()
        initdb = [programs["initdb"], "-D", data, "-U", "gshare", "-A", "trust", "-E", "UTF8", "--locale=C"]
        subprocess.run([*initdb, "--no-sync"], user=self.user, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        options = ["-p", str(port), "-h", "127.0.0.1", "-k", "", "-c", "fsync=off", "-c", "max_connections=200"]
        self.folder, self.command = folder, [programs["postgres"], "-D", data, *options]
        self.url = f"postgresql://gshare@127.0.0.1:{port}/postgres"

    def answers(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url):
            return True


class Redis(Store):
    def __init__(self, folder, programs):
        port = free_port()
        self.folder, self.url = folder, f"redis://127.0.0.1:{port}"
        self.command = [programs["redis-server"], "--port", str(port), "--bind", "127.0.0.1", "--save", ""]

    def answers(self):
        with suppress(redis.ConnectionError):
            return redis.Redis.from_url(self.url).ping()

    def flush(self):
        redis.Redis.from_url(self.url).flushall()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
