"""A real SMTP server on loopback."""

import email
import email.policy

from aiosmtpd.controller import Controller

from tests.support.ports import free_port


class MailServer:
    def __init__(self):
        self.received = []  # Of (recipients, message).
        self.refusal = None  # Its answer to RCPT TO.
        self.port = free_port()
        self._controller = Controller(self, "127.0.0.1", self.port, server_hostname="mail.test", ready_timeout=60)

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()

    async def handle_RCPT(self, _server, _session, envelope, address, _options):  # noqa: N802 (aiosmtpd's name)
        if not self.refusal:
            envelope.rcpt_tos.append(address)
        return self.refusal or "250 OK"

    async def handle_DATA(self, _server, _session, envelope):  # noqa: N802
        self.received.append((envelope.rcpt_tos, email.message_from_bytes(envelope.content, policy=email.policy.SMTP)))
        return "250 OK"
