from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from apps.sessions.models import Job, Sweep
from apps.sessions.projects import outputs
from apps.sessions.projects.models import JobFiles


class OutputsSerializer(serializers.Serializer[outputs.Place]):
    volume = serializers.CharField(source="volume.pk")
    path = serializers.CharField()


class WithFiles(serializers.Serializer[Any]):
    """What a job and a sweep both say of their files."""

    FIELDS = ("project", "setup", "setup_job", "outputs")

    project = serializers.SerializerMethodField()
    setup = serializers.SerializerMethodField()
    setup_job = serializers.SerializerMethodField(help_text="The job that runs or ran the setup, and has its log.")
    outputs = serializers.SerializerMethodField(help_text="Null until it has had a node, or if it has no such folder.")

    def get_project(self, work: Job | Sweep) -> str | None:
        return files.project_id_of(work) if (files := JobFiles.of(work)) else None

    def get_setup(self, work: Job | Sweep) -> str:
        return files.setup_command if (files := JobFiles.of(work)) else ""

    def get_setup_job(self, work: Job | Sweep) -> str | None:
        return files.setup.job_id if (files := JobFiles.of(work)) and files.setup else None

    @extend_schema_field(OutputsSerializer(allow_null=True))
    def get_outputs(self, work: Job | Sweep) -> dict[str, str] | None:
        return OutputsSerializer(place).data if (place := outputs.place_of(work)) else None
