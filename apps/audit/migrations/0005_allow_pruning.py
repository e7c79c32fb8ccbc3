"""On PostgreSQL, a transaction may delete seals, and sealed entries, up to a number that it has declared."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

_TRIGGER = "CREATE TRIGGER {} BEFORE {} ON {} FOR EACH ROW {} EXECUTE FUNCTION gshare_refuse_change()"
_UNLESS_PRUNED = "WHEN ((OLD.{} <= NULLIF(current_setting('gshare.pruned_through', true), '')::bigint) IS NOT TRUE)"


def replace_triggers(editor: BaseDatabaseSchemaEditor, *statements: str) -> None:
    if editor.connection.vendor == "postgresql":
        editor.execute("DROP TRIGGER append_only ON audit_auditentry")
        editor.execute("DROP TRIGGER append_only ON audit_seal")
        for statement in statements:
            editor.execute(statement)


def allow_pruning(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    replace_triggers(
        editor,
        _TRIGGER.format("append_only", "DELETE", "audit_auditentry", _UNLESS_PRUNED.format("seal_number")),
        _TRIGGER.format("append_only", "DELETE", "audit_seal", _UNLESS_PRUNED.format("number")),
        _TRIGGER.format("never_updated", "UPDATE", "audit_seal", ""),
    )


def refuse_every_deletion(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    replace_triggers(
        editor,
        "DROP TRIGGER never_updated ON audit_seal",
        _TRIGGER.format("append_only", "DELETE", "audit_auditentry", ""),
        _TRIGGER.format("append_only", "UPDATE OR DELETE", "audit_seal", ""),
    )


class Migration(migrations.Migration):
    dependencies = [("audit", "0004_seals")]

    operations = [migrations.RunPython(allow_pruning, refuse_every_deletion)]
