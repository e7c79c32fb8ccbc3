from collections import defaultdict

from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def tell_namesakes_apart(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    groups = apps.get_model("accounts", "Group").objects.using(schema_editor.connection.alias)
    by_name = defaultdict(list)
    for group in groups.select_related("organization", "personal_for"):
        by_name[group.name.lower()].append(group)
    for namesakes in by_name.values():
        homes = [group.organization_id for group in namesakes if not group.personal_for]
        for group in namesakes if len(namesakes) > 1 else ():
            if group.personal_for:
                qualifier = group.personal_for.email
            elif homes.count(group.organization_id) > 1:
                qualifier = group.namespace
            elif len(homes) > 1:
                qualifier = group.organization.name if group.organization else "no organization"
            else:
                continue
            groups.filter(pk=group.pk).update(qualifier=qualifier)


class Migration(migrations.Migration):
    dependencies = [("accounts", "0004_consent_and_credentials")]

    operations = [
        migrations.AddField(
            model_name="group",
            name="qualifier",
            field=models.CharField(blank=True, db_default="", default="", editable=False, max_length=254),
        ),
        migrations.RunPython(tell_namesakes_apart, migrations.RunPython.noop),
    ]
