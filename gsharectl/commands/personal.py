"""A person's own keys, variables and images."""

import sys
from argparse import Namespace
from pathlib import Path

from gsharectl import credentials, lookup, orders, output
from gsharectl.api import Api, Row
from gsharectl.errors import Exit, Failure
from gsharectl.ssh import keys


def list_keys(args: Namespace) -> None:
    found = list(Api.signed_in().rows("/ssh-keys"))
    rows = [(key["name"], key["fingerprint"], output.moment(key["created_at"]), key["id"]) for key in found]
    output.table(args, found, rows, "NAME FINGERPRINT ADDED ID")


def add_key(args: Namespace) -> None:
    api = Api.signed_in()
    if args.file == "-":
        data = sys.stdin.buffer.read()
    elif path := Path(args.file) if args.file else keys.default_public_key():
        data = path.read_bytes()
    else:
        raise Failure(Exit.THIS_COMPUTER, keys.NONE_FOUND)
    key = keys.upload(api, data, args.name)
    output.result(args, key, f"Added {key['name']} ({key['fingerprint']}).")


def remove_key(args: Namespace) -> None:
    api = Api.signed_in()
    _remove(api, args, "/ssh-keys", lookup.among("key", args.key, api.rows("/ssh-keys")))


def list_secrets(args: Namespace) -> None:
    found = list(Api.signed_in().rows("/variables"))
    rows = [
        (row["name"], "hidden" if row["hide_in_logs"] else "shown", output.moment(row["updated_at"])) for row in found
    ]
    output.table(args, found, rows, "NAME IN-LOGS SET")


def set_secret(args: Namespace) -> None:
    if "=" in args.name:
        raise Failure(Exit.USAGE, "Give only the name. The value comes from a hidden prompt or stdin.")
    api = Api.signed_in()
    fields: Row = {"name": args.name, "value": credentials.read_secret(f"Value of {args.name}")}
    if not fields["value"]:  # Most likely an unset variable in the pipe, which must not replace a good value.
        raise Failure(Exit.USAGE, "The value is empty. To drop a secret, use `gsharectl secrets remove`.")
    if args.show_in_logs:
        fields["hide_in_logs"] = False
    variable = api.post("/variables", fields)
    output.result(args, variable, f"Set {variable['name']}. Sessions and jobs get it when they next start.")


def remove_secret(args: Namespace) -> None:
    api = Api.signed_in()
    _remove(api, args, "/variables", lookup.among("secret", args.name, api.rows("/variables")))


def list_images(args: Namespace) -> None:
    api = Api.signed_in()
    found = [row for row in api.rows("/images") if row["enabled"] and row["owner"] in (None, api.me["id"])]
    rows = [
        (row["name"], "yours" if row["owner"] else "shared", ",".join(row["apps"]), row["reference"]) for row in found
    ]
    output.table(args, found, rows, "NAME KIND APPS REFERENCE")


def add_image(args: Namespace) -> None:
    api = Api.signed_in()
    fields = orders.given(name=args.name, reference=args.reference, apps=args.app, private=True)
    if args.username:
        password = credentials.read_secret(f"Registry password of {args.username}")
        fields |= {"registry_username": args.username, "registry_password": password}
    image = api.post("/images", fields)
    output.result(args, image, f"Added {image['name']}.")


def remove_image(args: Namespace) -> None:
    api = Api.signed_in()
    own = [row for row in api.rows("/images") if row["owner"] == api.me["id"]]
    _remove(api, args, "/images", lookup.among("image of your own", args.image, own))


def _remove(api: Api, args: Namespace, path: str, row: Row) -> None:
    api.delete(f"{path}/{row['id']}")
    output.result(args, row, f"Removed {row['name']}.")
