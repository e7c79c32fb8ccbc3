"""A real JupyterHub on the lab, on the same PostgreSQL as gShare."""

import os
import subprocess
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import pytest
import requests

from tests.support.waiting import wait_for

URL = "http://10.71.0.1:8000"
HEADERS = {"Authorization": "token bench-token-0123456789"}


def hub(method, path, **options):
    response = requests.request(method, f"{URL}/hub/api{path}", headers=HEADERS, timeout=300, **options)
    assert response.ok, response.text
    return response


@contextmanager
def running_jupyterhub(folder):
    if not (home := os.environ.get("GSHARE_TEST_PEER")):
        pytest.fail("Run this through `make bench`, which installs JupyterHub.", pytrace=False)
    postgres, database = os.environ["DATABASE_URL"], f"hub_{uuid.uuid4().hex}"
    with psycopg.connect(postgres, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {database}")
    env = os.environ | {
        "PATH": os.pathsep.join([f"{home}/bin", f"{home}/node_modules/.bin", os.environ["PATH"]]),
        "PEER_IMAGE": os.environ["GSHARE_TEST_IMAGE"],
        "PEER_DATABASE_URL": f"{postgres.rpartition('/')[0]}/{database}".replace("postgresql:", "postgresql+psycopg:"),
    }
    command = [f"{home}/bin/jupyterhub", "-f", Path(__file__).with_name("jupyterhub_config.py")]
    log = folder / "jupyterhub.log"

    def answers():
        with suppress(requests.ConnectionError):
            return requests.get(f"{URL}/hub/api/users?limit=1", headers=HEADERS, timeout=30).ok

    with (
        log.open("w") as output,
        subprocess.Popen(command, env=env, cwd=folder, stdout=output, stderr=output) as process,
    ):
        try:
            wait_for(answers, what=log.read_text)
            yield
        finally:
            process.terminate()
