"""Schemathesis against every operation of the API: `make fuzz-api`. docs/develop/testing.md lists the checks.

The API takes addresses and then contacts them, so this runs only where there is no network but loopback.
"""

import json
import os
import re
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from wsgiref.simple_server import WSGIRequestHandler, make_server

import psutil
import pytest
from django.core.handlers.wsgi import WSGIHandler
from django.core.signals import request_finished, request_started
from django.db import close_old_connections, connection, transaction
from django.urls import reverse

from apps.accounts.services import issue_token
from apps.core.ids import ID_PATTERN
from apps.core.models import IdempotencyKey
from apps.fleet import runtimes
from apps.fleet.runtimes import runtime_for
from apps.sessions import long_poll
from tests.site.scene import ROUTES, Scene
from tests.support import needs

pytestmark = [pytest.mark.soak, pytest.mark.postgres, pytest.mark.django_db(transaction=True)]

SEED = os.environ.get("GSHARE_TEST_SEED", "1")
EXAMPLES = int(os.environ.get("GSHARE_TEST_EXAMPLES", "10"))
PATHS = os.environ.get("GSHARE_TEST_PATHS", ".")
HOOKS = {"SCHEMATHESIS_HOOKS": str(Path(__file__).with_name("schemathesis_checks.py"))}
# Request fields, and the scene's rows that they refer to.
REFERENCES = {
    **{name: name for name in ("cluster", "group", "image", "organization", "preset", "session", "user", "volume")},
    "owner": "user",
    "pool": "nodepool",
    "storage_class": "storageclass",
}
CHECKS_LEFT_OUT = [
    "positive_data_acceptance",  # A schema cannot say that an id must exist, or that one field rules out another.
    "object_level_authorization",  # It needs two callers, and test_routes.py tries every route as eight.
    "negative_data_rejection",  # schemathesis_checks.py runs it, and the next.
    "use_after_free",
]
CHECKS = """
[checks]
negative_data_rejection.expected-statuses = [400, 401, 402, 403, 404, 405, 406, 409, 415, 422]
"""


@pytest.fixture(autouse=True)
def only_loopback():
    if [name for name, interface in psutil.net_if_stats().items() if interface.isup] != ["lo"]:
        needs.missing("it needs a network with only loopback: make fuzz-api")


@pytest.fixture
def scene(world, settings, monkeypatch):
    settings.API_REQUESTS_PER_MINUTE = settings.ANONYMOUS_REQUESTS_PER_MINUTE = 0  # The clock stands still.
    monkeypatch.setattr(long_poll, "MAX_WAITERS", 0)  # No worker runs, so every wait would last to its end.
    scene = Scene(world)

    def fake_or_real(cluster, **options):
        return world.lab if cluster.pk == world.cluster.pk else runtime_for(cluster, **options)

    monkeypatch.setattr(runtimes, "runtime_for", fake_or_real)
    return scene


@pytest.mark.parametrize("caller", ["super", "group", "owner"])
def test_schemathesis_finds_nothing(scene, caller, client, tmp_path):
    user = scene.people[caller]
    token = issue_token(user, name="Schemathesis", actor=user)[1]
    schema = client.get(reverse("api:schema"), {"format": "json"}).json()
    operations = list(operations_in(schema, scene))
    for route, _path, operation in operations:
        if (body := scene.bodies.get(route.name)) and "requestBody" in operation:
            operation["requestBody"]["content"]["application/json"]["example"] = body
    (tmp_path / "schema.json").write_text(json.dumps(schema))
    statuses = Counter()

    def run(phases, configuration, *, examples, keeps_scene):
        (tmp_path / "schemathesis.toml").write_text(configuration)
        with served(keeps_scene, statuses) as server:
            command = [
                *(sys.executable, "-m", "schemathesis.cli", "run", "schema.json", "--phases", phases),
                *("--url", f"http://127.0.0.1:{server.server_port}", "--header", f"Authorization: Bearer {token}"),
                *("--checks", "all", "--exclude-checks", ",".join(CHECKS_LEFT_OUT)),
                *("--seed", SEED, "--max-examples", str(examples), "--include-path-regex", PATHS, "--no-shrink"),
                *("--continue-on-failure", "--suppress-health-check", "all", "--warnings", "off"),
            ]
            with subprocess.Popen(command, cwd=tmp_path, env=os.environ | HOOKS) as schemathesis:
                while schemathesis.poll() is None:
                    server.handle_request()
        return schemathesis.returncode

    shared = CHECKS + references(scene)
    exits = [
        run("examples,coverage,fuzzing", shared + real_paths(operations, scene), examples=EXAMPLES, keeps_scene=True),
        run("stateful", shared, examples=10 * EXAMPLES, keeps_scene=False),
    ]
    print(f"{statuses.total():,} requests as {caller}: {dict(sorted(statuses.items()))}")
    assert exits == [0, 0]
    assert statuses["201" if PATHS == "." else "200"]  # It got past authentication and validation.


def operations_in(schema, scene):
    for route in ROUTES:
        if route.name.startswith("api:"):
            arguments = scene.arguments[route.about]
            path = reverse(route.name, args=arguments)
            path = path.removesuffix(f"/{arguments[0]}") + "/{id}" if route.name.endswith("-detail") else path
            path = re.sub(ID_PATTERN, "{id}", path)
            if operation := schema["paths"].get(path, {}).get(route.method.lower()):
                yield route, path, operation


def references(scene):
    lines = ["[parameters]"]
    for field in REFERENCES:
        lines += [f'"{place}.{field}" = {{dictionary = "{field}", probability = 0.8}}' for place in ("body", "query")]
    for field, model in REFERENCES.items():
        lines += [f"[dictionaries.{field}]", f"values = {json.dumps(scene.arguments[model])}"]
    return "\n".join([*lines, ""])


def real_paths(operations, scene):
    ids = {f"{route.method} {path}": scene.arguments[route.about] for route, path, _ in reversed(operations)}
    return "".join(
        f'[[operations]]\ninclude-name = "{name}"\nparameters = {{"path.id" = "{arguments[0]}"}}\n'
        for name, arguments in ids.items()
        if arguments
    )


class Quiet(WSGIRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def served(keeps_scene, statuses):
    """With `keeps_scene`, a change to an existing row is undone, so that the next request still finds it there."""
    django = WSGIHandler()

    def answer(environ, start_response):
        response = django(environ, start_response)
        statuses[str(response.status_code)] += 1
        try:
            return [b"".join(response)]
        finally:
            response.close()
            if "HTTP_IDEMPOTENCY_KEY" in environ:  # Schemathesis repeats keys, and would get little but 422.
                IdempotencyKey.objects.all().delete()

    def application(environ, start_response):
        if not (keeps_scene and re.search(ID_PATTERN, environ["PATH_INFO"])):
            return answer(environ, start_response)
        with transaction.atomic():
            connection.atomic_blocks[-1]._from_testcase = True
            body = answer(environ, start_response)
            transaction.set_rollback(True)
        return body

    for signal in (request_started, request_finished):
        signal.disconnect(close_old_connections)
    try:
        with make_server("127.0.0.1", 0, application, handler_class=Quiet) as server:
            server.timeout = 0.2
            yield server
    finally:
        for signal in (request_started, request_finished):
            signal.connect(close_old_connections)
