"""The released pods go on serving from the migrated database until the new ones are ready."""

from django.db.migrations.loader import MigrationLoader

from tests.upgrade.releases import RELEASES, export


def test_the_last_release_can_still_insert_its_rows(tmp_path):
    release, loader = export(RELEASES[-1], tmp_path / "release"), MigrationLoader(None)
    released = [
        key
        for key, migration in loader.disk_migrations.items()
        if not migration.__module__.startswith("apps.")
        or (release / migration.__module__.replace(".", "/")).with_suffix(".py").exists()
    ]
    before, now = loader.project_state(released).models, loader.project_state().models

    unfilled = [
        f"{model.name}.{name}"
        for key, model in now.items()
        if key in before
        for name, field in model.fields.items()
        if name not in before[key].fields and not (field.null or field.many_to_many or field.has_db_default())
    ]

    assert unfilled == []
