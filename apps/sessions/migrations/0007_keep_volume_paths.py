"""Record the folder at which each session last found each volume, and which volumes its unfinished jobs need."""

from collections import defaultdict
from datetime import datetime

from django.apps.registry import Apps
from django.db import migrations
from django.utils.text import slugify


def keep_paths(apps: Apps, schema_editor: object) -> None:
    Mount = apps.get_model("gpu_sessions", "Mount")
    Session = apps.get_model("gpu_sessions", "Session")
    VolumePath = apps.get_model("gpu_sessions", "VolumePath")
    folders: defaultdict[str, dict[str, str]] = defaultdict(dict)
    dated = []

    def give(session_id: str, volume_id: str, choices: list[str], moment: datetime) -> None:
        given = folders[session_id]
        folder = next((name for name in choices if name not in given.values()), None)
        if folder and volume_id not in given:
            given[volume_id] = folder
            dated.append((moment, VolumePath(session_id=session_id, volume_id=volume_id, folder=folder)))

    # Nobody saw the folders of a start that failed.
    seen = Mount.objects.exclude(run__phase="ended", run__ready_at=None).order_by("-run__created_at", "-pk")
    rows = seen.values_list("run__session", "volume", "folder", "run__created_at")
    for session_id, volume_id, folder, moment in rows.iterator():
        give(session_id, volume_id, [folder], moment)
    ticks = Session.volumes.through.objects.order_by("volume__created_at", "volume_id")
    ticked = ticks.values_list("session", "volume", "volume__name", "session__created_at")
    for session_id, volume_id, name, moment in ticked.iterator():
        plain = slugify(name, allow_unicode=True)[:50] or volume_id.lower()
        give(session_id, volume_id, [plain, f"{plain}.{volume_id[-6:].lower()}", f"volume.{volume_id.lower()}"], moment)
    # Oldest first, since a new session follows the latest row.
    VolumePath.objects.bulk_create((path for _, path in sorted(dated, key=lambda pair: pair[0])), batch_size=500)


def keep_needs_of_jobs(apps: Apps, schema_editor: object) -> None:
    """What could be written to when a job was submitted is not on record. Its session's last run comes nearest."""
    Job = apps.get_model("gpu_sessions", "Job")
    Mount = apps.get_model("gpu_sessions", "Mount")
    for job in Job.objects.filter(state__in=["queued", "running"]).select_related("session"):
        mounts = Mount.objects.filter(run__session=job.session_id).order_by("pk")
        read_only = dict(mounts.values_list("volume", "read_only"))
        job.volumes = {pk: not read_only.get(pk, True) for pk in job.session.volumes.values_list("pk", flat=True)}
        job.save(update_fields=["volumes"])


class Migration(migrations.Migration):
    dependencies = [("gpu_sessions", "0006_volume_paths")]

    operations = [
        migrations.RunPython(keep_paths, migrations.RunPython.noop),
        migrations.RunPython(keep_needs_of_jobs, migrations.RunPython.noop),
    ]
