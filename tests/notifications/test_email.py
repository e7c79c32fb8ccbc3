import socketserver
import threading

import pytest

from apps.audit.models import AuditEntry
from apps.notifications.models import Topic
from apps.notifications.services import notify
from tests.support.mail_server import MailServer

pytestmark = [pytest.mark.embedded, pytest.mark.quick]


@pytest.fixture
def smtp(settings):
    with MailServer() as server:
        settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
        settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", server.port
        yield server


def let_retries_pass(world):
    for _ in range(3):
        world.outage(minutes=2)
        world.run_task("nudge_emails")


def test_mail_that_the_server_put_off_is_sent_later_and_once(world, alice, smtp):
    notify(alice, "A name\r\nBcc: eve@example.org 학습", "Details\n.\nand more, café", path="/inbox/")
    smtp.refusal = "451 Try again later"
    world.run_task("nudge_emails")
    assert smtp.received == []
    smtp.refusal = None
    let_retries_pass(world)

    [(recipients, message)] = smtp.received
    assert (recipients, message["Subject"].strip()) == ([alice.email], "[gShare] A name Bcc: eve@example.org 학습")
    assert message["Auto-Submitted"] == "auto-generated"
    assert message.get_content().splitlines() == [
        *("Details", ".", "and more, café", ""),
        *("http://127.0.0.1:8000/inbox/", ""),
        "Choose what gShare emails you: http://127.0.0.1:8000/inbox/settings/",
    ]


def test_an_address_that_the_server_rejects_is_not_tried_again(world, alice, smtp):
    notify(alice, "News", "Details")
    smtp.refusal = "550 No such user"
    world.run_task("nudge_emails")
    smtp.refusal = None
    let_retries_pass(world)
    assert (smtp.received, alice.notifications.get().emailed_at) == ([], None)


def test_one_message_that_is_put_off_holds_up_no_other(world, alice, smtp):
    for title in ("First", "Second"):
        notify(alice, title, "")
    smtp.refusal = "451 Try again later"
    world.run_task("nudge_emails")
    assert not alice.notifications.due_for_email().exists()


def test_a_dead_server_is_tried_once_a_round_and_then_gets_news_of_sessions_first(world, alice, smtp, settings):
    for number in range(3):
        notify(alice, f"Grant {number}", "", topic=Topic.CREDITS)
    notify(alice, "Pausing", "", topic=Topic.SESSIONS)
    calls = []
    with socketserver.TCPServer(("127.0.0.1", 0), lambda *call: calls.append(call)) as hangs_up:
        threading.Thread(target=hangs_up.serve_forever, args=[0.01], daemon=True).start()
        settings.EMAIL_PORT = hangs_up.server_address[1]
        world.run_task("nudge_emails")
        hangs_up.shutdown()
    assert len(calls) == 1

    settings.EMAIL_PORT = smtp.port
    let_retries_pass(world)
    subjects = [message["Subject"].removeprefix("[gShare] ") for _, message in smtp.received]
    assert (subjects[0], sorted(subjects[1:])) == ("Pausing", ["Grant 0", "Grant 1", "Grant 2"])


def test_a_topic_that_is_unticked_reaches_only_the_inbox(world, alice, smtp):
    bob = world.person("bob")
    world.signed_in(alice).post("/inbox/settings/", {"topics": ["credits", "people"]})
    for person in (alice, bob):
        notify(person, "Paused", "", topic=Topic.SESSIONS)
    notify(alice, "Low", "", topic=Topic.CREDITS)
    world.run_task("nudge_emails")

    sent = {(recipients[0], message["Subject"]) for recipients, message in smtp.received}
    assert sent == {(bob.email, "[gShare] Paused"), (alice.email, "[gShare] Low")}
    assert alice.notifications.count() == 2
    assert AuditEntry.objects.get(action="user.choose_email").after == {"email": ["credits", "people"]}


def test_the_api_keeps_the_same_preferences_and_marks_only_the_callers_as_read(world, alice):
    api, path = world.api(alice), "/api/v1/notifications/preferences"
    assert api.get(path).json() == {"email": ["sessions", "credits", "storage", "people"]}
    assert api.put(path, {"email": ["weather"]}).status_code == 400
    assert api.put(path, {"email": ["storage"]}).json() == api.get(path).json() == {"email": ["storage"]}

    for person in (alice, world.admin):
        notify(person, "News", "")
    world.api(world.admin).post("/api/v1/notifications/read")
    assert (alice.notifications.unread().count(), world.admin.notifications.unread().count()) == (1, 0)
