"""A person's own keys, variables and images."""

import sys
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gsharectl import credentials, output
from gsharectl.commands.common import signed_in
from gsharectl.errors import Exit, Failure
from gsharectl.ssh import keys


def list_keys(args: Namespace) -> None:
    found = signed_in().keys.list()
    rows = [(key["name"], key["fingerprint"], output.moment(key["created_at"]), key["id"]) for key in found]
    output.table(args, found, rows, "NAME FINGERPRINT ADDED ID")


def add_key(args: Namespace) -> None:
    client = signed_in()
    if args.file == "-":
        data = sys.stdin.buffer.read()
    elif path := Path(args.file) if args.file else keys.default_public_key():
        data = path.read_bytes()
    else:
        raise Failure(Exit.THIS_COMPUTER, keys.NONE_FOUND)
    key = client.keys.add(data, name=args.name)
    output.result(args, key, f"Added {key['name']} ({key['fingerprint']}).")


def remove_key(args: Namespace) -> None:
    _say_removed(args, signed_in().keys.remove(args.key))


def list_secrets(args: Namespace) -> None:
    found = signed_in().secrets.list()
    rows = [
        (row["name"], "hidden" if row["hide_in_logs"] else "shown", output.moment(row["updated_at"])) for row in found
    ]
    output.table(args, found, rows, "NAME IN-LOGS SET")


def set_secret(args: Namespace) -> None:
    if "=" in args.name:
        raise Failure(Exit.USAGE, "Give only the name. The value comes from a hidden prompt or stdin.")
    client = signed_in()
    value = credentials.read_secret(f"Value of {args.name}")
    variable = client.secrets.set(args.name, value, show_in_logs=args.show_in_logs)
    output.result(args, variable, f"Set {variable['name']}. Sessions and jobs get it when they next start.")


def remove_secret(args: Namespace) -> None:
    _say_removed(args, signed_in().secrets.remove(args.name))


def list_images(args: Namespace) -> None:
    found = signed_in().images.list()
    rows = [
        (row["name"], "yours" if row["owner"] else "shared", ",".join(row["apps"]), row["reference"]) for row in found
    ]
    output.table(args, found, rows, "NAME KIND APPS REFERENCE")


def add_image(args: Namespace) -> None:
    client = signed_in()
    password = credentials.read_secret(f"Registry password of {args.username}") if args.username else None
    image = client.images.add(args.name, args.reference, apps=args.app, username=args.username, password=password)
    output.result(args, image, f"Added {image['name']}.")


def remove_image(args: Namespace) -> None:
    _say_removed(args, signed_in().images.remove(args.image))


def _say_removed(args: Namespace, row: Mapping[str, Any]) -> None:
    output.result(args, row, f"Removed {row['name']}.")
