import smtplib

import pytest
from django.core import mail

from apps.notifications import services


def test_mail_that_the_server_refused_is_sent_later_and_once(world, alice, monkeypatch):
    def refuse(*_):
        raise smtplib.SMTPServerDisconnected

    services.notify(alice, "A name\r\nBcc: eve@example.org", "Details", path="/inbox/")
    with monkeypatch.context() as patch, pytest.raises(smtplib.SMTPException):  # noqa: PT012
        patch.setattr(services, "send_mail", refuse)
        world.run_task("tidy")
    for _ in range(3):
        world.outage(minutes=2)
        world.run_task("tidy")

    [message] = mail.outbox
    assert (message.recipients(), message.subject) == ([alice.email], "[gShare] A name Bcc: eve@example.org")
    assert message.body == "Details\n\nhttp://127.0.0.1:8000/inbox/\n"
