"""The settings that every program in a cluster takes: where gShare is, which cluster this is, and a token."""

import argparse
import logging
import os
import re
import signal
from collections.abc import Callable
from urllib.parse import urlsplit


class Parser(argparse.ArgumentParser):
    """`role` is whose token the program holds: `operator` or `agent`."""

    def __init__(self, command: str, description: str, *, role: str) -> None:
        self._role = role
        self._token_variable = f"GSHARE_{role.upper()}_TOKEN"
        epilog = (
            f"The token comes only from {self._token_variable}, because anyone on a machine can read a command line."
        )
        super().__init__(prog=f"gshare {command}", description=description, epilog=epilog)
        self.add_setting("--url", "GSHARE_URL", _url, "gShare's address")
        self.add_setting("--cluster-id", "GSHARE_CLUSTER_ID", _cluster_id, "this cluster's clu_ id")

    def add_setting(self, flag: str, variable: str, parse: Callable[[str], object], meaning: str) -> None:
        """Add a flag that is required, unless the variable is set."""
        default = os.environ.get(variable) or None
        self.add_argument(flag, type=parse, default=default, required=not default, help=f"{meaning}, or {variable}")

    def token(self) -> str:
        token = os.environ.get(self._token_variable, "").strip()
        if not re.fullmatch(r"[!-~]+", token):
            self.error(f"set {self._token_variable} to what `gshare cluster {self._role}-token NAME` printed")
        return token


def start_logging() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")


def on_termination(stop: Callable[[], None]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop())


def _url(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or re.search(r"[@?#\s]", text):
        raise argparse.ArgumentTypeError("it must look like https://gshare.example.org")
    return text.rstrip("/")


def _cluster_id(text: str) -> str:
    if not re.fullmatch(r"clu_[0-9A-Z]{26}", text):
        raise argparse.ArgumentTypeError("it must be the clu_ id that gShare's list of clusters shows")
    return text
