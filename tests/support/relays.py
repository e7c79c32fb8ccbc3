"""A run's ports without a control plane: the gateway's own way to a relay, behind a port on loopback."""

import asyncio
import socket
import threading
from contextlib import suppress
from dataclasses import fields
from functools import cache

from apps.runtimes.admissions import Admission
from apps.runtimes.relay import APP, RelayLock
from apps.runtimes.relay_script import join
from workers.gateway.relays import Relays, Unreachable

CREDENTIAL = "the gateway's credential"
RELAY_LOCK = RelayLock.for_credential(CREDENTIAL, "the run's countersign")


def admission_to(relay_address, **overrides):
    given = {"relay_address": relay_address, "credential": CREDENTIAL, "countersign": RELAY_LOCK.countersign}
    return Admission(**{field.name: "" for field in fields(Admission)} | {"port": APP} | given | overrides)


def connect(relay_address, port=APP, **overrides):
    connection = asyncio.run(Relays().to_port(admission_to(relay_address, **overrides), port))
    connection.setblocking(True)
    return connection


@cache
def url_through(relay_address, port=APP):
    """With no "/" at its end. It serves until the tests end."""
    listener = socket.create_server(("127.0.0.1", 0))

    def carry(client):
        with client, suppress(Unreachable, OSError), connect(relay_address, port) as server:
            join(client, server)

    def serve():
        while True:
            threading.Thread(target=carry, args=[listener.accept()[0]], daemon=True).start()

    threading.Thread(target=serve, daemon=True).start()
    return f"http://127.0.0.1:{listener.getsockname()[1]}"
