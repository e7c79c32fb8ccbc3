import os
import re
import sys
import tempfile
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from cryptography import x509
from django.conf import settings
from django.core.management import CommandError

from apps.clusters.attach.addons import ADDONS, Addon
from apps.clusters.attach.administrator import Administrator
from apps.clusters.attach.attachment import Attachment, Request
from apps.clusters.attach.enrolment import Enrolment
from apps.clusters.attach.gateway import INGRESS, LOAD_BALANCER
from apps.clusters.attach.programs import Installation
from apps.core.management.base import ServiceCommand
from apps.core.text import decode
from apps.fleet import validators
from apps.fleet.management.arguments import add_cluster_settings, credentials_in, settings_in
from apps.fleet.services.operators import Program
from apps.runtimes.kubernetes.kubeconfig import MAX_KUBECONFIG_BYTES
from apps.runtimes.protocol import RuntimeFailure

_ADDON_OPTIONS = {
    "chart": ("LOCATION", "a folder, an archive, a URL or REPO/NAME, in place of the project's own chart"),
    "chart-version": ("VERSION", "in place of HAMi 2.10.0, or of another add-on's newest"),
    "values": ("FILE", "values for its chart, which override gShare's"),
}


class Command(ServiceCommand):
    help = (
        "Give gShare a least-privilege credential in a cluster, register and check the cluster, and install the "
        "gateway, the operator and the agent there. It is safe to run again."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", help="the cluster's name in gShare")
        parser.add_argument("kubeconfig", help="an administrator's, which is not kept: a file, or - for standard input")
        parser.add_argument("--dry-run", action="store_true", help="say what would change, and change nothing")
        parser.add_argument(
            "--wait", type=int, default=300, metavar="SECONDS", help="for add-ons and programs; 0 does not wait"
        )
        programs = parser.add_argument_group("gShare's programs")
        programs.add_argument("--operator", action=BooleanOptionalAction, default=True, help="install the operator")
        programs.add_argument(
            "--agent", action=BooleanOptionalAction, help="install the node agent; by default, with the operator"
        )
        programs.add_argument(
            "--gateway",
            action=BooleanOptionalAction,
            help="install the gateway; by default, with the operator if the cluster has a session domain",
        )
        programs.add_argument(
            "--entrance",
            type=_entrance,
            help=f"the way to the gateway: {INGRESS} (at first), {LOAD_BALANCER}, or a Gateway's NAMESPACE/NAME",
        )
        programs.add_argument("--image", default=os.environ.get("GSHARE_IMAGE"), help="gShare's, or GSHARE_IMAGE")
        programs.add_argument("--image-pull-secret", default="", metavar="NAME", help="in each program's namespace")
        programs.add_argument("--gshare-url", default=settings.PUBLIC_URL, help="gShare's address, from that cluster")
        programs.add_argument("--gshare-ca", type=_certificates, default="", metavar="FILE", help="its private CA")
        addons = parser.add_argument_group("add-ons, which take helm")
        addons.add_argument("--install", action="append", default=[], choices=ADDONS, help="may be repeated")
        addons.add_argument(
            "--parking", action="store_true", help="set HAMi up for parking; only gShare may then use its cards"
        )
        for flag, (value, meaning) in _ADDON_OPTIONS.items():
            addons.add_argument(
                f"--{flag}", action="append", default=[], type=_for_addon, metavar=f"ADDON={value}", help=meaning
            )
        add_cluster_settings(parser)

    def handle(self, *args: Any, name: str, dry_run: bool, **options: Any) -> None:
        with _as_file(options["kubeconfig"]) as kubeconfig:
            request = Request(
                administrator=Administrator(kubeconfig, options["context"]),
                enrolment=Enrolment(name, settings_in(options), credentials_in(options)),
                api_server=options["api_server"],
                addons=_addons_in(options),
                programs=_programs_in(options),
                deploy=settings.DEPLOY_DIR,
                wait_seconds=options["wait"],
                entrance=options["entrance"] or "",
                needs_gateway=bool(options["gateway"] or options["entrance"]),
            )
            try:
                attachment = Attachment(request, self._say)
                if dry_run:
                    attachment.preview()
                    self._say("Nothing was changed.")
                    return
                cluster = attachment.carry_out()
            except RuntimeFailure as failure:
                raise CommandError(str(failure)) from None
        for warning in (*cluster.warnings, *cluster.metric_warnings):
            self.stderr.write(f"Warning. {warning}", self.style.WARNING)
        if options["wait"] > 0:
            attachment.await_programs(cluster)
        self._say(f"{cluster} is attached, as {cluster.pk}.")

    def _say(self, line: str) -> None:
        self.stdout.write(line)
        self.stdout.flush()


@contextmanager
def _as_file(path: str) -> Iterator[Path]:
    """helm needs a file, and paths in a kubeconfig are relative to where it lies."""
    if path != "-":
        if not (file := Path(path).expanduser()).is_file():
            raise CommandError(f"{path} is not a file.")
        yield file
        return
    content = sys.stdin.buffer.read(MAX_KUBECONFIG_BYTES + 1)
    if len(content) > MAX_KUBECONFIG_BYTES:
        raise CommandError(f"The kubeconfig is larger than {MAX_KUBECONFIG_BYTES // 1024} KiB.")
    with tempfile.NamedTemporaryFile() as private_file:
        private_file.write(content)
        private_file.flush()
        yield Path(private_file.name)


def _certificates(path: str) -> str:
    if not path:
        return ""
    try:
        pem = decode(Path(path).expanduser().read_bytes())
        x509.load_pem_x509_certificates(pem.encode())
    except (OSError, ValueError):
        raise ArgumentTypeError(f"{path} is not a readable file of PEM certificates") from None
    if "PRIVATE KEY" in pem:
        raise ArgumentTypeError(f"{path} holds a private key, which must not be copied to the cluster")
    return pem


def _entrance(text: str) -> str:
    if text not in (INGRESS, LOAD_BALANCER) and not re.match(validators.namespaced_name.regex, text):
        raise ArgumentTypeError(f"give {INGRESS}, {LOAD_BALANCER} or NAMESPACE/NAME")
    return text


def _for_addon(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if name not in ADDONS or not value or value.startswith("-"):
        raise ArgumentTypeError(f"give ADDON=VALUE, where ADDON is one of {', '.join(ADDONS)}")
    return name, value


def _addons_in(options: dict[str, Any]) -> tuple[Addon, ...]:
    charts, versions, values = (dict(options[key]) for key in ("chart", "chart_version", "values"))
    if unasked := sorted({*charts, *versions, *values} - {*options["install"]}):
        raise CommandError(f"Add --install {unasked[0]}, or leave out its other flags.")
    if options["parking"] and "hami" not in options["install"]:
        raise CommandError("Add --install hami. For a HAMi that is installed already, see docs/operate/parking.md.")
    further = {"hami": "hami/parking.yaml"} if options["parking"] else {}
    files = {name: Path(path).expanduser() for name, path in values.items()}
    if missing := [file for file in files.values() if not file.is_file()]:
        raise CommandError(f"{missing[0]} is not a file.")
    return tuple(
        replace(
            addon,
            chart=charts.get(name, ""),
            version=versions.get(name, addon.version),
            values=files.get(name),
            further_values=further.get(name, ""),
        )
        for name, addon in ADDONS.items()
        if name in options["install"]
    )


def _programs_in(options: dict[str, Any]) -> tuple[Installation, ...]:
    if options["entrance"] and not (options["operator"] if options["gateway"] is None else options["gateway"]):
        raise CommandError("Add --gateway, or leave out --entrance.")
    programs = [each for each in Program if (options["operator"] if options[each] is None else options[each])]
    url = options["gshare_url"].rstrip("/")
    if programs:
        if not options["image"]:
            raise CommandError("Give --image, gShare's image as that cluster can pull it, or else --no-operator.")
        validators.url(url)
        if urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1"):
            raise CommandError(f"No pod can reach gShare at {url}. Give --gshare-url, or set GSHARE_PUBLIC_URL.")
    return tuple(
        Installation(program, options["image"], url, options["gshare_ca"], options["image_pull_secret"])
        for program in programs
    )
