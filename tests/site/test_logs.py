import io
import json
import logging

import pytest
from celery.contrib.testing.worker import start_worker
from django.test import Client

from apps.fleet.services.operators import issue_gateway_token
from gshare_site import logs
from gshare_site.celery import app
from tests.support.waiting import wait_for

pytestmark = pytest.mark.embedded

SECRET = "s3cret-0f-a-l1nk"


class Log(logging.StreamHandler):
    def __init__(self):
        super().__init__(io.StringIO())
        self.addFilter(logs.RequestFilter())
        self.setFormatter(logs.JsonFormatter())

    @property
    def text(self):
        return self.stream.getvalue()

    def lines(self, logger=logs.ACCESS):
        return [line for line in map(json.loads, self.text.splitlines()) if line["logger"] == logger]


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.INFO, logs.ACCESS)
    logging.root.addHandler(handler := Log())
    yield handler
    logging.root.removeHandler(handler)


def test_each_request_has_one_line_with_its_id(world, alice, log):
    response = world.api(alice).get(f"/api/v1/users/{alice.pk}?q={SECRET}")
    [line] = log.lines()
    assert line.pop("duration_ms") > 0
    assert line.pop("message").startswith(f"GET /api/v1/users/{alice.pk} 200 ")
    assert line == {
        "time": "2030-03-10T09:00:00.000+00:00",
        "level": "INFO",
        "logger": "gshare.access",
        "request_id": response["X-Request-Id"],
        "method": "GET",
        "path": f"/api/v1/users/{alice.pk}",
        "status": 200,
        "user": alice.pk,
        "address": "127.0.0.1",
    }


def test_a_line_of_text_has_the_id_and_the_person_too(world, alice, log):
    log.setFormatter(logs.TextFormatter())
    response = world.signed_in(alice).get("/tokens/")
    assert f" INFO gshare.access [{response['X-Request-Id']}]: GET /tokens/ 200 " in log.text
    assert log.text.endswith(f" ms {alice.pk} 127.0.0.1\n")


def test_no_link_gives_its_secret_to_the_log(world, alice, log):
    reset = f"/accounts/password/reset/key/{alice.pk}-{SECRET}"
    links = {
        f"{reset}/": "/accounts/password/reset/key/<uidb36>-<key>/",
        reset: "(no route)",
        f"/accounts/confirm-email/{SECRET}/": "/accounts/confirm-email/<key>/",
        f"/invitations/{alice.pk}/?key={SECRET}": f"/invitations/{alice.pk}/",
    }
    for link in links:
        Client().get(link)
    assert [line["path"] for line in log.lines()] == list(links.values())
    refused = Client(enforce_csrf_checks=True).post(f"{reset}/")
    assert [line["request_id"] for line in log.lines("django.security.csrf")] == [refused["X-Request-Id"]]
    assert SECRET not in log.text


def test_a_crash_is_one_line_with_its_traceback_and_without_the_link(world, alice, log, monkeypatch):
    monkeypatch.setattr("apps.signin.adapter.ResetLinkForm.clean", lambda _: 1 / 0)
    link = f"/accounts/password/reset/key/{alice.pk}-{SECRET}/"
    response = Client(raise_request_exception=False).get(link)
    [crash], [access] = log.lines("django.request"), log.lines()
    assert crash["exception"].endswith("ZeroDivisionError: division by zero")
    assert (crash["request_id"], access["status"]) == (response["X-Request-Id"], 500)
    assert SECRET not in log.text


def test_probes_scrapes_and_a_gateways_polls_write_nothing(world, log, settings):
    settings.METRICS_TOKEN = "token"
    client = Client(headers={"Authorization": "Bearer token"})
    assert [client.get(path).status_code for path in ("/healthz", "/readyz", "/metrics")] == [200, 200, 200]
    world.cluster.session_domain = "*.gpu.test"
    gateway = Client(headers={"Authorization": f"Bearer {issue_gateway_token(world.cluster, actor=None)}"})
    poll = gateway.post(f"/internal/gateway/{world.cluster.pk}/changes", {"known": ""}, "application/json")
    assert poll.status_code == 200
    assert log.text == ""


@pytest.mark.django_db(transaction=True)
def test_a_worker_logs_under_the_id_of_the_request_that_nudged_it(world, alice, log, monkeypatch):
    monkeypatch.delattr(app, "send_task")  # The world's, which keeps messages from the broker.
    monkeypatch.setattr("apps.core.tasks.single_flight", lambda *_: 1 / 0)
    app.control.purge()
    with start_worker(app, perform_ping_check=False, loglevel="WARNING"):
        logging.root.addHandler(log)  # A worker sets Django up again, and logging with it.
        response = world.api(alice).post("/api/v1/sessions", {"name": "thesis"})
        app.send_task("reconcile_run", ["as a sweep would"])
        wait_for(lambda: len(log.lines("celery.app.trace")) == 2, what=lambda: log.text)
    assert [line.get("request_id") for line in log.lines("celery.app.trace")] == [response["X-Request-Id"], None]
