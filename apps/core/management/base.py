from argparse import ArgumentParser
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor

from apps.core import data_folder
from apps.core.errors import Refusal, describe


class ServiceCommand(BaseCommand):
    """A command that reports refusals as one line, not as a traceback."""

    requires_system_checks = []
    needs_migrated_database = True

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            if self.needs_migrated_database:
                self._require_migrations()
            return super().execute(*args, **options)
        except (Refusal, ValidationError) as error:
            raise CommandError(describe(error)) from None
        except OperationalError as error:
            if data_folder.is_for_lack_of_room(error) and (room := data_folder.full_room()):
                raise CommandError(data_folder.advice(room)) from None
            raise CommandError(f"The database cannot be used: {error}") from None

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        lines = [[str(cell or "-") for cell in row] for row in (header, *rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        for line in lines:
            self.stdout.write("  ".join(map(str.ljust, line, widths)).rstrip())

    def _require_migrations(self) -> None:
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            raise CommandError(
                "The database is not set up or not up to date. Run `gshare up` or `gshare bootstrap` first, "
                "or check GSHARE_DATA_DIR and DATABASE_URL."
            )


class VerbCommand(ServiceCommand):
    """A command with subcommands, each a method whose docstring is its help."""

    def verbs_of(self, parser: ArgumentParser) -> Callable[[Callable[..., None]], ArgumentParser]:
        subparsers = parser.add_subparsers(required=True, metavar="VERB")

        def add_verb(method: Callable[..., None]) -> ArgumentParser:
            subparser = subparsers.add_parser(method.__name__.replace("_", "-"), help=method.__doc__)
            subparser.set_defaults(verb=method)
            return subparser

        return add_verb

    def handle(self, *args: Any, verb: Callable[..., None], **options: Any) -> None:
        verb(**options)
