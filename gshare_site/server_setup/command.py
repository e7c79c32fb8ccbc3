import argparse
import os
import pwd
import sys
from pathlib import Path

from gshare_site.server_setup import files
from gshare_site.server_setup.site import Layout, Refused, Site

_SETTINGS = {
    "url": ("GSHARE_PUBLIC_URL", "the console's address, such as https://gpu.example.org"),
    "session-domain": (
        "GSHARE_SESSION_DOMAIN",
        "ports on a second hostname, or a wildcard; by default one below the URL",
    ),
    "admin-email": ("GSHARE_BOOTSTRAP_ADMIN_EMAIL", "the first super_admin's"),
    "data-dir": ("GSHARE_DATA_DIR", "for the database and people's files; by default /var/lib/gshare"),
    "snapshot-dir": ("GSHARE_SNAPSHOT_DIR", "for backups, best on another disk; by default /var/backups/gshare"),
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gshare set_up_server",
        description="Write the systemd units, settings and folders with which this release serves https on one server. "
        "It starts nothing. Run it without flags to switch to another release. Settings and the certificate stay.",
    )
    for flag, (_, meaning) in _SETTINGS.items():
        parser.add_argument(f"--{flag}", help=meaning)
    parser.add_argument("--user", help="an existing account; by default the data folder's owner, or gshare")
    parser.add_argument(
        "--root", type=Path, default=Path("/"), metavar="FOLDER", help="write below this, in place of /"
    )
    return parser


def main(arguments: list[str]) -> None:
    flags = vars(build_parser().parse_args(arguments))
    given = {name: value for flag, (name, _) in _SETTINGS.items() if (value := flags[flag.replace("-", "_")])}
    try:
        site = Site.settle(Layout(flags["root"].absolute()), given)
        written = files.write_all(site, _account(flags["user"], site.data))
    except Refused as refusal:
        sys.exit(f"gshare: {refusal}")
    except OSError as error:
        advice = " Run this with sudo." if isinstance(error, PermissionError) and os.geteuid() else ""
        sys.exit(f"gshare: {error.filename}: {error.strerror}.{advice}")
    sys.stdout.write("".join(f"Wrote {path}\n" for path in written))
    sys.stdout.write("For systemd to read them, run: sudo systemctl daemon-reload\n")


def _account(name: str | None, data: Path) -> pwd.struct_passwd:
    owner = data.stat().st_uid if data.exists() else 0
    try:
        account = pwd.getpwuid(owner) if owner and not name else pwd.getpwnam(name or "gshare")
    except KeyError:
        raise Refused(f"The account is missing. Run: sudo useradd --system --create-home {name or 'gshare'}") from None
    if not account.pw_uid:
        raise Refused("gShare must not run as root, since people's code runs as its user. Name another --user.")
    return account
