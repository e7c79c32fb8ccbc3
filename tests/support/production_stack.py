"""Run a command beside a PostgreSQL and a Redis of its own: `python -m tests.support.production_stack pytest`."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from signal import SIGINT

import psycopg
import redis

from tests.support.needs import in_ci
from tests.support.ports import free_port
from tests.support.waiting import wait_for


def main(command):
    # Debian keeps PostgreSQL's server programs off PATH.
    path = os.pathsep.join([os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))])
    programs = {name: shutil.which(name, path=path) for name in ("initdb", "postgres", "redis-server")}
    if missing := [name for name, found in programs.items() if not found]:
        print(f"{'FAILED' if in_ci() else 'SKIPPED'} the pass on PostgreSQL and Redis: {missing[0]} is not installed")
        return int(in_ci())
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gshare-stack-")))
        stores = {
            "GSHARE_TEST_DATABASE_URL": start_postgres(stack, folder, programs),
            "GSHARE_TEST_REDIS_URL": start_redis(stack, folder, programs),
        }
        return subprocess.call(command, env=os.environ | stores)


def start_postgres(stack, folder, programs):
    user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    if user:
        shutil.chown(folder, user)
    data, port = folder / "postgres", free_port()
    initdb = [
        programs["initdb"],
        "-D",
        data,
        "-U",
        "gshare",
        "-A",
        "trust",
        "-E",
        "UTF8",
        "--locale=C",
        "--no-sync",
    ]
    subprocess.run(initdb, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    options = ["-p", str(port), "-h", "127.0.0.1", "-k", "", "-c", "fsync=off", "-c", "max_connections=200"]
    serve(stack, [programs["postgres"], "-D", data, *options], user=user, cwd=folder)
    url = f"postgresql://gshare@127.0.0.1:{port}/postgres"

    def postgres_answers():
        with suppress(psycopg.OperationalError), psycopg.connect(url):
            return True

    wait_for(postgres_answers)
    return url


def start_redis(stack, folder, programs):
    port = free_port()
    serve(
        stack,
        [programs["redis-server"], "--port", str(port), "--bind", "127.0.0.1", "--save", ""],
        cwd=folder,
    )
    url = f"redis://127.0.0.1:{port}"

    def redis_answers():
        with suppress(redis.ConnectionError):
            return redis.Redis.from_url(url).ping()

    wait_for(redis_answers)
    return url


def serve(stack, command, **options):
    process = stack.enter_context(
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)
    )
    stack.callback(process.send_signal, SIGINT)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
