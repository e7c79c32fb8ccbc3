from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

_CREATE_FUNCTION = """
CREATE OR REPLACE FUNCTION gshare_refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION USING ERRCODE = 'restrict_violation', MESSAGE = TG_TABLE_NAME || ' is append-only';
END $$
"""


def make_append_only(table: str) -> migrations.RunPython:
    """Have PostgreSQL itself refuse to change the table's rows. Released migrations call this.

    SQLite gets no trigger, because Django rebuilds its tables in migrations and would drop it.
    """

    def execute(editor: BaseDatabaseSchemaEditor, *statements: str) -> None:
        if editor.connection.vendor == "postgresql":
            for statement in statements:
                editor.execute(statement)

    create = f"CREATE TRIGGER append_only BEFORE UPDATE OR DELETE ON {table} FOR EACH ROW "
    create += "EXECUTE FUNCTION gshare_refuse_change()"
    return migrations.RunPython(
        lambda _apps, editor: execute(editor, _CREATE_FUNCTION, create),
        lambda _apps, editor: execute(editor, f"DROP TRIGGER append_only ON {table}"),
    )
