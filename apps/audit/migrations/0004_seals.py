from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

from apps.audit import signatures
from apps.core.append_only import make_append_only

_TRIGGER = "CREATE TRIGGER {} BEFORE {} ON audit_auditentry FOR EACH ROW {} EXECUTE FUNCTION gshare_refuse_change()"
_MORE_THAN_SEALING = (
    "WHEN (OLD.seal_number IS NOT NULL OR to_jsonb(OLD) - 'seal_number' <> to_jsonb(NEW) - 'seal_number')"
)


def on_postgresql(editor: BaseDatabaseSchemaEditor, *statements: str) -> None:
    if editor.connection.vendor == "postgresql":
        for statement in statements:
            editor.execute(statement)


def sign_and_allow_sealing(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    on_postgresql(editor, "DROP TRIGGER append_only ON audit_auditentry")
    model = apps.get_model("audit", "AuditEntry")
    entries, after = model.objects.using(editor.connection.alias).order_by("pk").values(), ""
    while batch := list(entries.filter(pk__gt=after)[:2000]):
        with editor.connection.cursor() as cursor:
            signed = [(signatures.of_entry(entry), entry["id"]) for entry in batch]
            cursor.executemany("UPDATE audit_auditentry SET signature = %s WHERE id = %s", signed)
        after = batch[-1]["id"]
    on_postgresql(
        editor,
        _TRIGGER.format("append_only", "DELETE", ""),
        _TRIGGER.format("sealed_once", "UPDATE", _MORE_THAN_SEALING),
    )


def refuse_every_update(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    on_postgresql(
        editor,
        "DROP TRIGGER sealed_once ON audit_auditentry",
        "DROP TRIGGER append_only ON audit_auditentry",
        _TRIGGER.format("append_only", "UPDATE OR DELETE", ""),
    )


class Migration(migrations.Migration):
    dependencies = [
        ("audit", "0003_organization"),
    ]

    operations = [
        migrations.CreateModel(
            name="Seal",
            fields=[
                ("number", models.PositiveBigIntegerField(primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField()),
                ("entry_count", models.PositiveIntegerField(verbose_name="entries")),
                ("digest", models.CharField(help_text="Of its entries.", max_length=64)),
                (
                    "previous",
                    models.CharField(blank=True, help_text="The signature of the seal before it.", max_length=64),
                ),
                ("signature", models.CharField(max_length=64)),
            ],
            options={
                "ordering": ["-number"],
            },
        ),
        migrations.AddField(
            model_name="auditentry",
            name="seal_number",
            field=models.PositiveBigIntegerField(blank=True, editable=False, null=True, verbose_name="seal"),
        ),
        migrations.AddField(
            model_name="auditentry",
            name="signature",
            field=models.CharField(blank=True, editable=False, max_length=64),
        ),
        migrations.AddIndex(
            model_name="auditentry",
            index=models.Index(fields=["seal_number", "id"], name="audit_entries_by_seal"),
        ),
        migrations.RunPython(sign_and_allow_sealing, refuse_every_update),
        make_append_only("audit_seal"),
    ]
