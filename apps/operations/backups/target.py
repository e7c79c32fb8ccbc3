"""The database that a backup goes into. All of this happens in the restore's one transaction."""

from django.core.management.color import no_style
from django.db import OperationalError, connection, transaction

from apps.core.errors import Refusal
from apps.core.wording import listed
from apps.operations.backups import schema
from apps.operations.backups.schema import Migrations, Tables

_MIGRATIONS_TABLE = "django_migrations"
_LOCK_ATTEMPTS = 100
# With more rows than a first start leaves in these, someone has begun to use the installation.
_SIGNS_OF_USE = {
    "accounts_user": (1, "people"),
    "accounts_group": (0, "groups"),
    "accounts_organization": (0, "organizations"),
    "gpu_sessions_session": (0, "sessions"),
    "storage_volume": (0, "volumes"),
    "personal_variable": (0, "variables"),
    "personal_sshkey": (0, "SSH keys"),
    "onboarding_invitation": (0, "invitations"),
    "notifications_webhook": (0, "webhooks"),
}


def claim(*, replace: bool) -> None:
    """Refuse a database that holds anyone's work, and keep others out of it from here on."""
    if not (present := set(connection.introspection.table_names())):
        return
    applied = schema.applied()
    ours = schema.tables_after(applied & schema.known())
    if applied - schema.known() or present - {*ours, _MIGRATIONS_TABLE}:
        raise Refusal("The database has tables of another program or of a newer gShare. Restore into an empty one.")
    _refuse_if_used(ours)  # Before the lock too, which would stall an installation that is in use.
    if not replace:
        raise Refusal("The database is set up already, though nobody has used it. Pass --replace to replace it.")
    if connection.vendor == "postgresql":
        _lock(present)
        _refuse_if_used(ours)


def prepare(migrations: Migrations) -> Tables:
    """Leave the tables of these migrations, with no rows."""
    if schema.applied() - migrations:
        _drop_everything()
    schema.migrate_to(migrations)
    tables = schema.tables_after(migrations)
    connection.check_constraints()  # PostgreSQL truncates no table that has checks pending.
    _execute(connection.ops.sql_flush(no_style(), list(tables)))  # Append-only triggers do not see TRUNCATE.
    return tables


def finish_loading(tables: Tables) -> None:
    connection.check_constraints()
    _execute(connection.ops.sequence_reset_sql(no_style(), list(tables.values())))


def _refuse_if_used(tables: Tables) -> None:
    signs = [
        name
        for table, (most, name) in _SIGNS_OF_USE.items()
        if table in tables and tables[table]._base_manager.count() > most
    ]
    if signs:
        raise Refusal(
            f"The database is in use: it has {listed(signs)}. "
            "Point DATABASE_URL at an empty database or, on SQLite, move the gshare.sqlite3* files out of the data "
            "folder. Leave the rest of that folder, which holds people's files."
        )


def _lock(tables: set[str]) -> None:
    """All or none, giving way sooner than PostgreSQL looks for a deadlock with a worker."""
    for _ in range(_LOCK_ATTEMPTS):
        try:
            with transaction.atomic():
                lock = f"LOCK TABLE {schema.quoted(tables)} IN ACCESS EXCLUSIVE MODE"
                _execute(["SET LOCAL lock_timeout = '300ms'", lock, "SET LOCAL lock_timeout = DEFAULT"])
        except OperationalError:
            continue
        return
    raise Refusal("Another process keeps the database busy. Stop gShare's worker and beat, and restore again.")


def _drop_everything() -> None:
    connection.check_constraints()
    cascade = " CASCADE" if connection.vendor == "postgresql" else ""
    _execute([f"DROP TABLE {schema.quoted([table])}{cascade}" for table in connection.introspection.table_names()])


def _execute(statements: list[str]) -> None:
    with connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)
