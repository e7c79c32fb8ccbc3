"""`gshare` and `manage.py`."""

import argparse
import atexit
import gc
import os
import socket
import sys
import tempfile
from importlib import import_module
from ipaddress import ip_address
from pathlib import Path

from gshare_site import commands
from gshare_site.folders import default_data_dir
from gsharectl import __version__


def main() -> None:
    match sys.argv[1:]:
        case [] | ["help" | "--help" | "-h"]:
            sys.stdout.write(commands.overview())
        case ["version" | "--version"]:
            sys.stdout.write(f"gshare {__version__}\n")
        case ["help", name] if name in commands.PROGRAMS:
            import_module(commands.PROGRAMS[name]).main(["--help"])
        case [name, *arguments] if name in commands.PROGRAMS:
            import_module(commands.PROGRAMS[name]).main(arguments)
        case _:
            _run_django_command()


def _run_django_command() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "gshare_site.settings")
    gc.set_threshold(50_000)  # Collecting after every 700 new objects, the default, is a third of a migration's time.
    atexit.register(gc.freeze)  # Collecting Django's objects on the way out is a quarter of a short command's time.
    if sys.argv[1:2] == ["up"]:
        _settle_environment_for_up(sys.argv[2:])
    _find_scratch_folder()

    from django.core.exceptions import ImproperlyConfigured
    from django.core.management import execute_from_command_line

    try:
        execute_from_command_line()
    except ImproperlyConfigured as error:
        sys.exit(f"gshare: {error}")


def add_up_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--demo", action="store_true", help="add simulated cards and sample people")
    add_address_arguments(parser)


def add_address_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", type=address, default="127.0.0.1", help="the IP address to listen on")
    parser.add_argument("--port", type=port, default=8000, help="the port to listen on")


def address(text: str) -> str:
    return "127.0.0.1" if text == "localhost" else str(ip_address(text))


def port(text: str) -> int:
    if not 1 <= int(text) <= 65535:
        raise ValueError(text)
    return int(text)


def _find_scratch_folder() -> None:
    """With its data and its key elsewhere, gShare can run in a container whose home folder is read-only."""
    keeps_nothing = os.environ.get("DATABASE_URL") and os.environ.get("GSHARE_SECRET_KEY")
    if keeps_nothing and not os.environ.get("GSHARE_DATA_DIR"):
        try:
            default_data_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError:
            os.environ["GSHARE_DATA_DIR"] = str(Path(tempfile.gettempdir(), "gshare"))


def _settle_environment_for_up(arguments: list[str]) -> None:
    """These flags decide settings, so they are read before Django is."""
    parser = argparse.ArgumentParser(prog="gshare up", add_help=False)
    add_up_arguments(parser)
    flags, _ = parser.parse_known_args(arguments)
    host = socket.gethostname() if ip_address(flags.host).is_unspecified else flags.host
    defaults = {
        "GSHARE_DATA_DIR": str(default_data_dir(demo=flags.demo)),
        "GSHARE_PUBLIC_URL": f"http://[{host}]:{flags.port}" if ":" in host else f"http://{host}:{flags.port}",
    }
    for name, value in defaults.items():
        os.environ[name] = os.environ.get(name) or value
    os.environ["GSHARE_LISTEN_HOST"] = flags.host
