from typing import Any, cast

import django_filters
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts.models import ApiToken
from apps.audit.api.base import NamedViewSet, idempotent
from apps.core.api.serializers import Credits, FixedPoint, ModelSerializer, Seconds, Strict, VisibleRelation
from apps.core.limits import MAX_COMMAND_BYTES, MAX_COMMAND_WORDS, MAX_DEPENDENCIES, MAX_PATH_LENGTH
from apps.runtimes.origins import HIGHEST_PORT
from apps.sessions import job_facts, readiness
from apps.sessions.api import names
from apps.sessions.api.job_fields import AwaitedField, TimeLimitField, VariablesField, VariableValue, check_size_of
from apps.sessions.api.serializers import (
    GpuSerializer,
    LinkSerializer,
    OrderSerializer,
    SizeSerializer,
    TunnelSerializer,
)
from apps.sessions.job_places import JobPlace, places_of
from apps.sessions.models import Dependency, Job, Session
from apps.sessions.orders import draft_session
from apps.sessions.projects.api.fields import WithFiles
from apps.sessions.projects.limits import MAX_SETUP_INPUTS
from apps.sessions.projects.models import Project
from apps.sessions.projects.shipments import Shipment
from apps.sessions.services import access, job_output, jobs

_JOB_FIELDS = ("name", "command", "directory", "requeue", "discard_workspace", "variables", "time_limit")
_SHIPMENT_FIELDS = ("project", "setup", "setup_inputs")
_NEEDS_SUCCESS = {"after": True, "after_any": False}


class CommandField(serializers.ListField):
    child = serializers.CharField(allow_blank=True, trim_whitespace=False)

    def to_internal_value(self, data: Any) -> list[str]:
        if isinstance(data, str):
            data = [data]
        if isinstance(data, list) and len(data) > MAX_COMMAND_WORDS:
            raise serializers.ValidationError(f"A command has at most {MAX_COMMAND_WORDS:,} words.")
        command = super().to_internal_value(data)
        if not (command and command[0].strip()):
            raise serializers.ValidationError("Name a program to run.")
        if sum(len(word.encode()) for word in command) > MAX_COMMAND_BYTES:
            raise serializers.ValidationError(f"A command has at most {MAX_COMMAND_BYTES:,} bytes. Put it in a script.")
        return command


class NewJobSerializer(OrderSerializer):
    """With `session`, it runs in that workspace, and `gpu`, `image` and `preset` apply to this job alone."""

    command = CommandField(help_text="A program and its arguments, which no shell reads, or else one script.")
    session = VisibleRelation(queryset=Session.objects.all(), alias=names.SESSIONS, required=False, allow_null=True)
    directory = serializers.CharField(
        max_length=MAX_PATH_LENGTH, required=False, allow_blank=True, help_text="Absolute, or from the home folder."
    )
    requeue = serializers.BooleanField(required=False, help_text="Begin again after a drain or a node's fault.")
    discard_workspace = serializers.BooleanField(
        required=False, help_text="Terminate its new session afterwards. With `project`, this is the default."
    )
    env = VariablesField(source="variables", child=VariableValue(), required=False, help_text="Variables to set.")
    time = TimeLimitField(source="time_limit", required=False, allow_null=True, help_text="Such as `2h` or `1:30:00`.")
    after = serializers.ListField(
        child=AwaitedField(), max_length=MAX_DEPENDENCIES, required=False, help_text="Jobs or sweeps that must succeed."
    )
    after_any = serializers.ListField(
        child=AwaitedField(), max_length=MAX_DEPENDENCIES, required=False, help_text="Those that only have to end."
    )
    project = VisibleRelation(
        queryset=Project.objects.all(), required=False, allow_null=True, help_text="It runs in its own copy of this."
    )
    setup = serializers.CharField(
        required=False, allow_blank=True, help_text="A script that runs first, unless it has with the same inputs."
    )
    setup_inputs = serializers.ListField(
        child=serializers.CharField(max_length=MAX_PATH_LENGTH),
        max_length=MAX_SETUP_INPUTS,
        required=False,
        help_text="The files, folders or patterns in the project that the setup depends on.",
    )

    def validate_setup(self, script: str) -> str:
        return script and CommandField().to_internal_value(script)[0]

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        check_size_of(attrs.get("variables", {}))
        if attrs.get("session"):
            for_new = attrs.keys() - {
                "session",
                *SizeSerializer().fields,
                *_JOB_FIELDS,
                *_NEEDS_SUCCESS,
                *_SHIPMENT_FIELDS,
            } | {"discard_workspace"}
            if misplaced := {name: "This is only for a new workspace." for name in for_new if attrs.get(name)}:
                raise serializers.ValidationError(misplaced)
        return attrs


class JobSizeSerializer(serializers.Serializer[job_facts.JobSize]):
    gpu = GpuSerializer(allow_null=True)
    offerings = serializers.SerializerMethodField(help_text="The models that it accepts, until it has one.")
    cpus = FixedPoint(source="cpu_millis", places=3, read_only=True)
    memory_mib = serializers.IntegerField()
    image_name = serializers.CharField(allow_null=True, help_text="Null if its session has changed to another since.")
    image_reference = serializers.CharField()

    def get_offerings(self, size: job_facts.JobSize) -> list[str]:
        return [offering.pk for offering in size.offerings]


def take_job(order: dict[str, Any]) -> tuple[Job, list[Dependency]]:
    """Take an unsaved job out of a parsed order, which leaves what is about its session."""
    after = [
        Dependency.on(awaited, needs_success=needs_success)
        for name, needs_success in _NEEDS_SUCCESS.items()
        for awaited in dict.fromkeys(order.pop(name, ()))
    ]
    return Job(**{name: order.pop(name) for name in _JOB_FIELDS if name in order}), after


def take_shipment(order: dict[str, Any], job: Job) -> Shipment:
    project, setup, patterns = (order.pop(name, None) for name in _SHIPMENT_FIELDS)
    return Shipment.of(project, setup or "", patterns or (), job.variables)


def resizing(order: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in order.items() if value or name in ("gpu", "spot")}


class JobListSerializer(serializers.ListSerializer[Any]):
    def to_representation(self, data: Any) -> Any:
        rows = list(data)
        cast(JobSerializer, self.child).places = places_of(rows)
        return super().to_representation(rows)


class JobSerializer(WithFiles, ModelSerializer[Job]):
    places: dict[str, JobPlace] | None = None  # Read once for a page.

    owner = serializers.CharField(source="session.owner_id")
    command = serializers.ListField(child=serializers.CharField(allow_blank=True))
    command_line = serializers.CharField(help_text="As it was typed.")
    is_named = serializers.SerializerMethodField(help_text="False if its name is only made of its command.")
    phase = serializers.SerializerMethodField(help_text=f"Finer than `state`. One of: {', '.join(job_facts.PHASES)}.")
    reason = serializers.CharField()
    cost = Credits(source="cost_micros", read_only=True, help_text="Of all its attempts.")
    running_seconds = serializers.SerializerMethodField()
    started_at = serializers.DateTimeField(allow_null=True, help_text="Of its latest attempt.")
    env = serializers.DictField(source="variables", child=serializers.CharField(allow_blank=True))
    time_limit_seconds = Seconds(source="time_limit", allow_null=True)
    after = serializers.SerializerMethodField()
    after_any = serializers.SerializerMethodField()
    position = serializers.SerializerMethodField(help_text="In the queue for hardware, from 1.")
    waiting = serializers.SerializerMethodField(help_text="With `position`: how many want any of the same hardware.")
    jobs_ahead = serializers.SerializerMethodField(
        help_text="Of its session or its sweep, before it gets to that queue."
    )

    class Meta:
        model = Job
        list_serializer_class = JobListSerializer
        fields = ["id", "name", "session", "owner", "command", "directory", "state", "reason", "exit_code", "requeue"]
        fields += ["spot"]
        fields += ["command_line", "attempt", "cost", "running_seconds", "created_at", "started_at", "ended_at"]
        fields += ["is_named", "phase"]
        fields += ["env", "time_limit_seconds", "after", "after_any", "sweep", "array_index"]
        fields += ["position", "waiting", "jobs_ahead", *WithFiles.FIELDS]

    def get_after(self, job: Job) -> list[str]:
        return [each.awaited.pk for each in readiness.dependencies_of(job) if each.needs_success]

    def get_after_any(self, job: Job) -> list[str]:
        return [each.awaited.pk for each in readiness.dependencies_of(job) if not each.needs_success]

    def get_position(self, job: Job) -> int | None:
        return self._place(job).position

    def get_waiting(self, job: Job) -> int | None:
        return self._place(job).waiting

    def get_jobs_ahead(self, job: Job) -> int:
        return self._place(job).jobs_ahead

    def _place(self, job: Job) -> JobPlace:
        if self.places is None:
            self.places = places_of([job])
        return self.places.get(job.pk, JobPlace())

    def get_is_named(self, job: Job) -> bool:
        return (job.sweep or job).name != jobs.default_name(job.command)

    def get_phase(self, job: Job) -> str:
        return job_facts.phase_of(job)

    def get_running_seconds(self, job: Job) -> float:
        return job.running_time.total_seconds()


class OffsetSerializer(Strict):
    offset = serializers.IntegerField(min_value=0, max_value=2**62, default=0, help_text="In characters.")


class JobLogSerializer(serializers.Serializer[job_output.Page]):
    text = serializers.CharField(allow_blank=True)
    offset = serializers.IntegerField(help_text="Where `text` begins: later than was asked, if that part is dropped.")
    next_offset = serializers.IntegerField()
    is_complete = serializers.BooleanField(help_text="The job is over, and nothing follows.")


class JobPortSerializer(Strict):
    port = serializers.IntegerField(min_value=1, max_value=HIGHEST_PORT)


class JobConnectSerializer(JobPortSerializer):
    path = serializers.CharField(max_length=MAX_PATH_LENGTH, required=False, allow_blank=True)


class JobFilter(django_filters.FilterSet):  # type: ignore[misc]  # django-filter has no types.
    session = names.OwnFilter()
    sweep = names.OwnFilter()
    owner = django_filters.CharFilter("session__owner")

    class Meta:
        model = Job
        fields = ["state", "name", "array_index"]


class JobViewSet(NamedViewSet[Job]):
    queryset = Job.objects.with_runs().with_dependencies()
    serializer_class = JobSerializer
    filterset_class = JobFilter
    naming = names.JOBS

    def filter_queryset(self, queryset: Any) -> Any:
        """A sweep is one row of `/sweeps`, and its jobs are listed only for those who ask."""
        asks = any(self.request.query_params.get(name) for name in ("sweep", "session", "name"))
        return super().filter_queryset(queryset if asks else queryset.filter(sweep=None).without_setups())

    @extend_schema(request=NewJobSerializer, responses={201: JobSerializer})
    @idempotent
    def create(self, request: Request) -> Response:
        """Run a command in a new workspace, or in a paused session's. The jobs of one session take turns."""
        order = self.parse(NewJobSerializer)
        if order.get("project") and not order.get("session"):  # Or each edit would leave an empty session behind.
            order.setdefault("discard_workspace", True)
        job, after = take_job(order)
        shipment = take_shipment(order, job)
        if session := order.pop("session", None):
            jobs.submit(job, session, actor=self.caller, resized=resizing(order), after=after, shipment=shipment)
        else:
            jobs.submit_in_new_workspace(job, draft_session(self.caller, **order), after=after, shipment=shipment)
        return self.show(job, status.HTTP_201_CREATED)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    @idempotent
    def cancel(self, request: Request, pk: str) -> Response:
        """Stop it, or take it out of line. Its session's other jobs go on."""
        job = self.get_object()
        jobs.cancel(job, actor=self.caller)
        return self.show(job)

    @extend_schema(responses=JobSizeSerializer)
    @action(detail=True)
    def size(self, request: Request, pk: str) -> Response:
        """The GPU, CPUs, memory and image that its latest attempt had, or else those that it asks for."""
        return Response(JobSizeSerializer(job_facts.size_of(self.get_object())).data)

    @extend_schema(parameters=[OffsetSerializer], responses=JobLogSerializer)
    @action(detail=True)
    def logs(self, request: Request, pk: str) -> Response:
        """A page of what it printed. To follow it, ask again from `next_offset` until `is_complete`."""
        job, query = self.get_object(), OffsetSerializer(data=request.query_params.dict())
        query.is_valid(raise_exception=True)
        return Response(JobLogSerializer(job_output.read(job, query.validated_data["offset"])).data)

    @extend_schema(request=JobConnectSerializer, responses=LinkSerializer)
    @action(detail=True, methods=["post"], naming=names.JOBS_TO_ENTER)
    def connect(self, request: Request, pk: str) -> Response:
        """Get a secret link to a port of a running job. It works once, within a minute."""
        job, choice = self.get_object(), self.parse(JobConnectSerializer)
        session = access.session_running(job, self.caller)
        return Response({"url": access.connect_to_port(session, self._visitor, **choice)})

    @extend_schema(parameters=[JobPortSerializer], responses=LinkSerializer)
    @action(detail=True, naming=names.JOBS_TO_ENTER)
    def address(self, request: Request, pk: str) -> Response:
        """Get the plain address of a running job's port, which is that of its session's port."""
        job, query = self.get_object(), JobPortSerializer(data=request.query_params.dict())
        query.is_valid(raise_exception=True)
        session = access.session_running(job, self.caller)
        return Response({"url": access.address(session, self.caller, **query.validated_data)})

    @extend_schema(request=None, responses=TunnelSerializer)
    @action(detail=True, methods=["post"], naming=names.JOBS_TO_ENTER)
    def ssh(self, request: Request, pk: str) -> Response:
        """Get a tunnel for one SSH connection to a running job."""
        session = access.session_running(self.get_object(), self.caller)
        return Response(TunnelSerializer(access.open_tunnel(session, self._visitor)).data)

    @property
    def _visitor(self) -> access.Visitor:
        return access.Visitor(self.caller, token=cast(ApiToken, self.request.auth))
