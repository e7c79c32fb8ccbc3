import json
from datetime import timedelta

from django.utils import timezone

from apps.sessions.usage.models import UsageReading

GIB = 2**30


def readouts(page):
    """Each chart on a page, as its lines' values on hover by their labels, and its columns' titles under "titles"."""
    charts = map(json.loads, page.values_of("data-readout"))
    return [
        {"titles": chart["titles"], **{line["label"]: line["values"] for line in chart["lines"]}} for chart in charts
    ]


def run_for(world, session, *, minutes, gpu=0, gpu_memory=0, cores=0.9, memory=1.5 * GIB):
    """Let time pass, with the readings that sweeps would have left."""
    run, began = session.runs.first(), timezone.now()
    figures = {"cpu_cores": cores, "memory_bytes": memory}
    if run.gpu_count:
        figures |= {"gpu_percent": gpu, "gpu_memory_bytes": gpu_memory}
    times = [began + timedelta(minutes=minute) for minute in range(minutes)]
    UsageReading.objects.bulk_create(
        UsageReading(run=run, since=time, until=time + timedelta(minutes=1), **figures) for time in times
    )
    world.clock.shift(timedelta(minutes=minutes))
    world.run_task("poll_clusters")
