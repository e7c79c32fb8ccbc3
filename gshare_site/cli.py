"""`gshare` and `manage.py`. The index loads no command, so that help needs neither settings nor a data folder."""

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

from gshare_site.folders import default_data_dir
from gsharectl import __version__

# These have no database, so Django is never loaded for them.
PROGRAMS = {
    "agent": "workers.agent.command",
    "device-plugin": "workers.device_plugin.command",
    "gateway": "workers.gateway.command",
    "operator": "workers.operator.command",
    "set_up_server": "gshare_site.server_setup.command",
}

BY_PURPOSE = {
    "Run gShare": {
        "up": "Run all of gShare in one process",
        "set_up_server": "Write the systemd units and settings for one server",
        "bootstrap": "Set up or migrate the database",
        "web": "Serve the pages and the API",
        "worker": "Run background tasks",
        "beat": "Send periodic tasks to the workers",
        "await_database": "Wait until the database answers",
    },
    "Check an installation": {
        "doctor": "Find what is wrong, and say how to fix it",
        "check_ledger": "Verify the books",
        "verify_audit_log": "Verify that the audit log is unaltered",
        "reap": "Look for idle sessions now",
    },
    "Back up and restore": {
        "backup": "Write a backup to one file",
        "snapshot": "Back up the database and this machine's workspaces",
        "restore": "Put a backup into an empty database",
        "confirm_restore": "Let a restored gShare act on its clusters again",
        "accept_new_key": "Let gShare start with another secret key",
    },
    "Manage people": {
        "import_users": "Import people from CSV or xlsx",
        "create_token": "Make an API token for a person",
        "changepassword": "Replace a forgotten password",
        "reset_totp": "Remove a lost authenticator app",
        "restore_emergency_admin": "Let the emergency admin back in",
    },
    "Manage clusters": {
        "attach_cluster": "Set a cluster up for gShare, and register it",
        "register_cluster": "Register a cluster that is already set up",
        "register_local_cluster": "Register the cluster that gShare runs in",
        "cluster": "List, check, edit and deregister clusters",
        "node": "List, cordon, drain and delete nodes",
        "node_pool": "Manage pools of nodes",
        "device": "Show and change the health of GPUs and NICs",
    },
    "Monitor and measure": {
        "check_monitoring": "Name the series that Prometheus lacks",
        "monitoring_rules": "Print the recording rules and alerts",
        "replay_trace": "Measure placement on a trace of pods",
    },
    "Run in a cluster": {
        "operator": "Report a cluster's changes as they happen",
        "gateway": "Lead browsers, programs and SSH into a cluster's sessions",
        "agent": "Report a node's usage and the health of its cards",
        "device-plugin": "Offer a node's healthy NICs to the kubelet",
    },
}


def main() -> None:
    match sys.argv[1:]:
        case [] | ["help" | "--help" | "-h"]:
            sys.stdout.write(overview())
        case ["version" | "--version"]:
            sys.stdout.write(f"gshare {__version__}\n")
        case ["help", name] if name in PROGRAMS:
            import_module(PROGRAMS[name]).main(["--help"])
        case [name, *arguments] if name in PROGRAMS:
            import_module(PROGRAMS[name]).main(arguments)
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


def overview() -> str:
    width = max(len(name) for summaries in BY_PURPOSE.values() for name in summaries)
    lines = ["usage: gshare COMMAND [ARGUMENT ...]"]
    for purpose, summaries in BY_PURPOSE.items():
        lines += ["", f"{purpose}:", *(f"  {name:{width}}  {summary}" for name, summary in summaries.items())]
    lines += [
        "",
        "`gshare COMMAND --help` explains a command, and `gshare --version` prints the version.",
        "Django's own commands run too. `gshare help --commands` names them.",
    ]
    return "".join(f"{line}\n" for line in lines)
