import re
from argparse import ArgumentTypeError
from collections.abc import Callable
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from apps.monitoring.rules import groups
from apps.monitoring.rules.builders import Site


class Command(BaseCommand):
    help = "Print gShare's recording rules and alerts."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--kind",
            choices=[groups.PLAIN, *groups.RESOURCES],
            default=groups.PLAIN,
            help="a plain rule file, or a resource for the Prometheus or VictoriaMetrics operator",
        )
        parser.add_argument(
            "--exporter-namespaces",
            nargs="+",
            type=_spelled("[a-z0-9][a-z0-9-]{0,62}", "a namespace"),
            default=Site.exporter_namespaces,
            metavar="NAME",
            help=f"where exporters and gShare run, besides kube-*, in place of {', '.join(Site.exporter_namespaces)}",
        )
        parser.add_argument(
            "--keep-labels",
            nargs="+",
            type=_spelled("[a-zA-Z_][a-zA-Z0-9_]*", "a label name"),
            default=Site.kept_labels,
            metavar="LABEL",
            help="the labels that tell clusters apart in this Prometheus, in place of cluster",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        site = Site(tuple(options["exporter_namespaces"]), tuple(options["keep_labels"]))
        self.stdout.write(groups.as_yaml(site, options["kind"]))


def _spelled(pattern: str, description: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ArgumentTypeError(f"{text!r} is not {description}")
        return text

    return check
