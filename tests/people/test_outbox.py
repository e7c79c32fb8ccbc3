"""Invitations, through a real SMTP server."""

import re

import pytest
from django.test import TestCase

from apps.people.imports.plan import Target
from apps.people.imports.rows import Row
from apps.people.models import Invitation
from apps.people.services import imports
from tests.support.mail_server import MailServer

pytestmark = pytest.mark.embedded

EMAILS = [f"s{number}@example.org" for number in range(3)]


@pytest.fixture
def smtp(world, lead, settings):
    """Not yet started, with three invitations waiting for it."""
    server = MailServer()
    settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
    settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", server.port
    with TestCase.captureOnCommitCallbacks(execute=True):
        imports.run([Row(*row) for row in enumerate(EMAILS)], Target(world.group, lead))
    return server


def states_after_a_retry(world):
    world.outage(minutes=5)
    world.run_task("send_invitations")
    return {row.state for row in Invitation.objects.all()}


def test_each_is_sent_once_when_the_mail_server_is_back(world, smtp, client):
    assert [name for name, *_ in world.messages].count("send_invitation") == 1  # The rest share one worker.
    assert states_after_a_retry(world) == {"sending"}
    with smtp:
        smtp.refusal = "451 Try again later"
        assert states_after_a_retry(world) == {"sending"}
        smtp.refusal = None
        assert states_after_a_retry(world) == states_after_a_retry(world) == {"sent"}
    assert sorted(address for [address], _ in smtp.received) == EMAILS
    for _, mail in smtp.received:
        assert mail["Auto-Submitted"] == "auto-generated"
        assert client.get(re.search(r"/invitations/\S+", mail.get_content())[0], follow=True).status_code == 200


def test_a_refused_address_is_shown_as_undeliverable(world, smtp):
    with smtp:
        smtp.refusal = "550 No such user"
        assert states_after_a_retry(world) == {"undeliverable"}
