"""What the fleet's commands share."""

import json
import sys
from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction
from pathlib import Path
from typing import Any

from django.core.management import CommandError
from django.db import models
from django.db.models import Q

from apps.core.models import Row
from apps.fleet.models import Cluster
from apps.fleet.prometheus_credentials import Credentials
from apps.fleet.services.probing import Access
from apps.runtimes.kubernetes.kubeconfig import MAX_KUBECONFIG_BYTES


def add_cluster_settings(parser: ArgumentParser) -> None:
    parser.add_argument("--context", default="", help="instead of the kubeconfig's current one")
    parser.add_argument("--api-server", default="", help="instead of the kubeconfig's")
    parser.add_argument(
        "--prometheus-credentials",
        metavar="FILE",
        help="a JSON object with any of token, username, password, ca and headers; an empty one forgets them",
    )
    for field in Cluster._meta.concrete_fields:
        if field.name in Cluster.SETTINGS:
            options: dict[str, Any] = {"default": SUPPRESS, "help": str(field.help_text)}
            if isinstance(field, models.BooleanField):
                options["action"] = BooleanOptionalAction
            elif isinstance(field, models.JSONField):
                options["type"] = json.loads
            elif field.choices:
                options["choices"] = [value for value, _ in field.flatchoices]
            parser.add_argument(f"--{field.name.replace('_', '-')}", **options)


def settings_in(options: dict[str, Any]) -> dict[str, Any]:
    return {name: options[name] for name in Cluster.SETTINGS if name in options}


def access_in(options: dict[str, Any]) -> Access:
    kubeconfig = _read(options["kubeconfig"]) if options["kubeconfig"] else b""
    return Access(kubeconfig, options["context"], options["api_server"])


def credentials_in(options: dict[str, Any]) -> Credentials | None:
    """From a file, as an argument would show in `ps` and in the shell's history."""
    if not (path := options["prometheus_credentials"]):
        return None
    try:
        return Credentials.from_json(json.loads(_read(path)))
    except (ValueError, RecursionError):
        raise CommandError(f"{path} is not JSON of at most 1 MiB.") from None


def find(rows: models.QuerySet[Row], name_or_id: str) -> Row:
    noun = rows.model._meta.verbose_name
    match list(rows.filter(Q(pk=name_or_id) | Q(name=name_or_id))[:5]):
        case [row]:
            return row
        case []:
            raise CommandError(f"There is no {noun} “{name_or_id}”.")
        case several:
            raise CommandError(f"More than one {noun} has that name. Give an id: {', '.join(r.pk for r in several)}.")


def _read(path: str) -> bytes:
    """Read one byte past the limit, which is enough to refuse a larger file."""
    try:
        with sys.stdin.buffer if path == "-" else Path(path).expanduser().open("rb") as file:
            content = file.read(MAX_KUBECONFIG_BYTES + 1)
    except OSError as error:
        raise CommandError(f"Cannot read {path}: {error.strerror}.") from None
    if not content:
        raise CommandError(f"{path} is empty.")
    return content
