"""The tables as they are after some set of migrations, which need not be all that this version has."""

from collections.abc import Collection
from functools import cache

from django.apps import apps
from django.db import connection, models
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder

Migrations = frozenset[tuple[str, str]]
Tables = dict[str, type[models.Model]]


def applied() -> Migrations:
    return frozenset(MigrationRecorder(connection).applied_migrations())


@cache
def known() -> Migrations:
    return frozenset(MigrationLoader(None).graph.nodes)


def tables_after(migrations: Migrations) -> Tables:
    registry = apps if migrations >= known() else MigrationLoader(None).project_state(sorted(migrations)).apps
    return {
        model._meta.db_table: model
        for model in registry.get_models(include_auto_created=True)
        if model._meta.managed and not model._meta.proxy
    }


def migrate_to(migrations: Migrations) -> None:
    """Forwards only, and inside the caller's transaction."""
    if migrations <= applied():
        return
    executor = MigrationExecutor(connection, _run_pending_checks)
    everything = executor.migration_plan(executor.loader.graph.leaf_nodes())
    plan = [step for step in everything if (step[0].app_label, step[0].name) in migrations]
    executor.migrate(sorted(migrations), plan=plan)


def quoted(names: Collection[str]) -> str:
    return ", ".join(map(connection.ops.quote_name, names))


def _run_pending_checks(action: str, *_: object) -> None:
    """As a commit between two migrations would. PostgreSQL alters no table that has checks pending."""
    if action == "apply_start" and connection.vendor == "postgresql":
        connection.check_constraints()
