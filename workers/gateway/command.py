"""`gshare gateway`."""

import argparse
import asyncio
import logging
import os
import signal
import socket
import sys

import uvloop

from workers.common.command_line import Parser, start_logging
from workers.gateway import listening
from workers.gateway.control_plane import ControlPlane
from workers.gateway.gateway import Gateway
from workers.gateway.relays import Relays
from workers.gateway.visits import Visits

logger = logging.getLogger(__name__)

GRACE_SECONDS = 20  # Kubernetes kills after 30.


def build_parser() -> Parser:
    parser = Parser("gateway", "Lead browsers, programs and SSH into this cluster's sessions.", role="gateway")
    parser.add_argument("--host", help="the IP address to listen on, by default all of them")
    parser.add_argument("--port", type=int, default=8080, help="the port to listen on")
    for flag, variable, meaning in (
        ("--tls-certificate", "GSHARE_TLS_CERTIFICATE", "a PEM file of certificates, to serve https itself"),
        ("--tls-key", "GSHARE_TLS_KEY", "the PEM file of its key"),
    ):
        parser.add_argument(flag, default=os.environ.get(variable), metavar="FILE", help=f"{meaning}, or {variable}")
    return parser


def main(arguments: list[str]) -> None:
    parser = build_parser()
    flags = parser.parse_args(arguments)
    if bool(flags.tls_certificate) != bool(flags.tls_key):
        parser.error("give both --tls-certificate and --tls-key, or neither")
    token = parser.token()
    start_logging()
    try:
        uvloop.run(_serve(flags, token))
    except listening.CannotListen as problem:
        sys.exit(f"gshare gateway: {problem}")


async def _serve(flags: argparse.Namespace, token: str) -> None:
    certificate = listening.Certificate(flags.tls_certificate, flags.tls_key) if flags.tls_key else None
    every_address = "::" if socket.has_dualstack_ipv6() else "0.0.0.0"  # noqa: S104 - it is the way in
    listener = listening.listen(flags.host or every_address, flags.port)
    control_plane = ControlPlane(flags.url, flags.cluster_id, token)
    gateway = Gateway(control_plane, visits := Visits(control_plane), Relays())
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with (
        gateway.running(),
        listening.serving(gateway.handle, [listener], certificate, grace_seconds=GRACE_SECONDS),
    ):
        logger.info("Serving the sessions of %s on port %d, for gShare at %s.", flags.cluster_id, flags.port, flags.url)
        endings = [asyncio.create_task(event.wait()) for event in (stop, visits.is_disowned)]
        await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
    if visits.is_disowned.is_set():
        sys.exit(1)  # It has logged why. A restart reads its token anew.
