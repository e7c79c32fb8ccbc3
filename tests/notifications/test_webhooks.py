import json
import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from django.db import transaction
from standardwebhooks import Webhook as Verifier
from standardwebhooks import WebhookVerificationError

from apps.audit.models import AuditEntry
from apps.notifications.models import Topic, Webhook, WebhookHost, WebhookMessage
from apps.notifications.services import notify
from apps.people.services.lifecycle import update_person

pytestmark = pytest.mark.embedded

PATH = "/hooks/only-the-owner-knows?team=1"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.received.append((self.path, dict(self.headers), body))
        if status := self.server.statuses.pop(0) if self.server.statuses else 204:  # With None it hangs up.
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.send_header("Content-Length", "0")
            self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver(world):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.statuses, server.origin = [], [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        assert world.api(world.admin).post("/api/v1/webhook-hosts", {"origin": f"{server.origin}/"}).status_code == 201
        yield server
        server.shutdown()


def add(world, user, url, **fields):
    return world.api(user).post("/api/v1/webhooks", {"name": "Chat", "url": url, **fields})


@pytest.fixture
def webhook(world, alice, receiver):
    return add(world, alice, receiver.origin + PATH, topics=["credits"]).json()


def tell(user, title="Low"):
    notify(user, title, "Details", path="/wallet/", topic=Topic.CREDITS)


def sweep(world, **after):
    world.outage(**after)
    world.run_task("nudge_webhooks")


def titles(receiver):
    return [json.loads(body)["data"]["title"] for _, _, body in receiver.received]


def test_a_receiver_can_verify_what_it_gets_and_gets_only_its_owners_topics(world, alice, receiver, webhook):
    tell(alice, "<!channel> @all [x](y) café")
    tell(world.person("bob"))
    notify(alice, "Paused", "", topic=Topic.SESSIONS)
    sweep(world)
    sweep(world)

    [(path, headers, body)] = receiver.received
    payload = Verifier(webhook["secret"]).verify(body, headers)
    assert (path, payload["type"]) == (PATH, "notification.credits")
    assert payload["data"] == {
        "id": alice.notifications.get(topic="credits").pk,
        "user": alice.pk,
        "title": "<!channel> @all [x](y) café",
        "body": "Details",
        "url": "http://127.0.0.1:8000/wallet/",
    }
    assert payload["text"] == "&lt;!channel&gt; @\u200ball [x] (y) café\nDetails\nhttp://127.0.0.1:8000/wallet/"
    with pytest.raises(WebhookVerificationError):
        Verifier(add(world, alice, receiver.origin).json()["secret"]).verify(body, headers)


def test_what_was_rolled_back_is_never_sent(world, alice, receiver, webhook):
    with suppress(RuntimeError), transaction.atomic():
        tell(alice)
        raise RuntimeError
    sweep(world)
    assert receiver.received == []


def test_a_refused_message_is_retried_under_its_id_and_holds_up_no_other(world, alice, receiver, webhook):
    receiver.statuses = [500, 204, 307]
    tell(alice, "First")
    tell(alice, "Second")
    for minutes, expected in [(0, 2), (0.9, 2), (0.1, 3), (4.9, 3), (0.1, 4), (600, 4)]:
        sweep(world, minutes=minutes)
        assert len(receiver.received) == expected

    assert titles(receiver) == ["First", "Second", "First", "First"]
    assert {path for path, _, _ in receiver.received} == {PATH}  # The redirect was not followed.
    assert len({headers["webhook-id"] for _, headers, _ in receiver.received}) == 2
    listed = world.api(alice).get(f"/api/v1/webhooks/{webhook['id']}/messages").json()["results"]
    assert [(each["state"], each["attempts"]) for each in listed] == [("delivered", 1), ("delivered", 3)]


def test_a_dead_receiver_is_tried_once_a_round_then_given_up_and_forgotten(world, alice, receiver, webhook):
    receiver.statuses = [None] * 100
    for _ in range(5):
        tell(alice)
    for _ in range(9):
        sweep(world, days=1)

    assert len(receiver.received) == 7
    page = world.signed_in(alice).get(f"/webhooks/{webhook['id']}/").text
    assert page.count("Abandoned") == page.count("broke off the connection") == 5
    world.outage(days=22)
    world.run_task("apply_retention")
    assert not WebhookMessage.objects.exists()


@pytest.mark.parametrize(
    ("url", "status"),
    [
        ("http://127.0.0.1:1/hook", 422),
        ("https://127.0.0.1:{port}/hook", 422),
        ("http://127.0.0.1:{port}0/hook", 422),
        ("http://127.0.0.1:{port}@127.0.0.1:1/", 400),
        ("http://127.0.0.1:{port}\\@127.0.0.1:1/", 400),
        ("http://127.0.0.1:{port}/a\r\nHost: other", 400),
        ("http://[127.0.0.1", 400),
        ("file:///hook", 400),
        ("http://127.0.0.1:{port}/" + "a" * 2000, 400),
    ],
    ids=lambda value: str(value)[:40],
)
def test_only_an_allowed_host_can_be_named(world, alice, receiver, url, status):
    assert add(world, alice, url.format(port=receiver.server_port)).status_code == status
    assert not Webhook.objects.exists()


@pytest.mark.parametrize("change", ["host", "person"])
def test_nothing_goes_out_once_the_host_is_withdrawn_or_the_person_disabled(world, alice, receiver, webhook, change):
    tell(alice)
    if change == "host":
        WebhookHost.objects.all().delete()
    else:
        update_person(alice, {"is_active": False}, actor=world.admin)
    sweep(world)
    assert receiver.received == []
    assert re.search("no longer allowed|disabled", WebhookMessage.objects.get().problem)


def test_a_webhook_is_added_tested_and_deleted_on_pages_that_never_show_its_url(world, alice, receiver):
    browser = world.signed_in(alice)
    form = {"name": "Chat", "url": "http://127.0.0.1:1/", "topics": ["credits"]}
    assert "Ask a super_admin to allow that host" in browser.post("/webhooks/new/", form).text
    created = browser.post("/webhooks/new/", form | {"url": receiver.origin + PATH}).text
    secret, path = re.search(r"whsec_[^<]+", created)[0], f"/webhooks/{Webhook.objects.get().pk}/"
    for _ in range(6):
        answer = browser.post(f"{path}test/", follow=True)
    sweep(world)

    assert "Wait a little" in answer.text
    assert [Verifier(secret).verify(body, headers)["data"]["title"] for _, headers, body in receiver.received] == [
        "A test of “Chat”"
    ] * 5
    kept = [browser.get(path).text, str(Webhook.objects.values()), str(list(AuditEntry.objects.values()))]
    assert [text for text in kept if secret in text or "only-the-owner-knows" in text] == []
    browser.post(f"{path}delete/")
    assert not Webhook.objects.exists()


def test_a_person_has_at_most_ten(world, alice, receiver):
    assert [add(world, alice, receiver.origin).status_code for _ in range(11)] == [201] * 10 + [409]
