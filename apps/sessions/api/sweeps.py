from typing import Any, cast

import django_filters
from django.core.exceptions import ValidationError
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers, status
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.audit.api.base import NamedViewSet, idempotent
from apps.core.api.serializers import Credits, ModelSerializer, Strict, VisibleRelation
from apps.core.limits import MAX_JOBS_PER_SWEEP
from apps.core.wording import listed
from apps.sessions import sweep_plans
from apps.sessions.api import names
from apps.sessions.api.job_fields import VariablesField, VariableValue, check_size_of
from apps.sessions.api.jobs import NewJobSerializer, resizing, take_job, take_shipment
from apps.sessions.models import Sweep
from apps.sessions.orders import draft_session
from apps.sessions.projects.api.fields import WithFiles
from apps.sessions.projects.models import Project
from apps.sessions.services import jobs, sweeps
from apps.sessions.states import JobState
from apps.sessions.sweep_progress import Progress, progress_of
from apps.sessions.sweep_tables import Row, Table


class NewSweepSerializer(NewJobSerializer):
    """A job's fields, with `array` or `grid`. With `session`, its jobs take turns in that workspace."""

    array = serializers.CharField(max_length=16 * 1024, required=False, help_text="As in Slurm, such as `1-12%4`.")
    grid = VariablesField(
        child=serializers.ListField(child=VariableValue(), allow_empty=False, max_length=MAX_JOBS_PER_SWEEP),
        required=False,
        help_text="Each variable's values. There is a job for each combination.",
    )
    max_parallel = serializers.IntegerField(min_value=1, max_value=10**9, required=False, allow_null=True)

    def validate_array(self, text: str) -> sweep_plans.Array:
        return sweep_plans.parse_array(text)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        plan = sweep_plans.plan(attrs.pop("array", None), attrs.pop("grid", {}), attrs.pop("max_parallel", None))
        shared = attrs.get("variables", {})
        if twice := [name for name in plan.setting_names if name in shared]:
            raise ValidationError({"grid": f"{listed(twice)} cannot be both in the grid and in `env`."})
        for settings in plan.settings.values():
            check_size_of(shared | settings)
        return super().validate(attrs) | {"plan": plan}


class SweepCountsSerializer(serializers.Serializer[Any]):
    queued = serializers.IntegerField()
    running = serializers.IntegerField()
    succeeded = serializers.IntegerField()
    failed = serializers.IntegerField()
    cancelled = serializers.IntegerField()
    interrupted = serializers.IntegerField()


class SweepListSerializer(serializers.ListSerializer[Any]):
    def to_representation(self, data: Any) -> Any:
        rows = list(data)
        cast(SweepSerializer, self.child).progress = progress_of([sweep.pk for sweep in rows])
        return super().to_representation(rows)


class SweepSerializer(WithFiles, ModelSerializer[Sweep]):
    progress: dict[str, Progress] | None = None  # Read once for a page.

    owner = serializers.CharField(source="session.owner_id")
    session = serializers.SerializerMethodField(help_text="Null unless its jobs take turns in one.")
    is_named = serializers.SerializerMethodField(help_text="False if its name is only made of its command.")
    setting_names = serializers.ListField(child=serializers.CharField())
    total = serializers.SerializerMethodField()
    counts = serializers.SerializerMethodField(help_text="Of its jobs, by state.")
    cost = serializers.SerializerMethodField(help_text="Of all its jobs' attempts.")

    class Meta:
        model = Sweep
        list_serializer_class = SweepListSerializer
        fields = ["id", "name", "owner", "session", "state", "reason", "total", "counts", "cost", "setting_names"]
        fields += ["is_named", "max_parallel", "created_at", "ended_at", *WithFiles.FIELDS]

    def get_is_named(self, sweep: Sweep) -> bool:
        return sweep.name != jobs.default_name(getattr(sweep, "command", None) or [])

    def get_session(self, sweep: Sweep) -> str | None:
        return None if sweep.session.is_throwaway else sweep.session_id

    def get_total(self, sweep: Sweep) -> int:
        return self._progress(sweep).total

    @extend_schema_field(SweepCountsSerializer)
    def get_counts(self, sweep: Sweep) -> dict[str, int]:
        return self._progress(sweep).by_state

    @extend_schema_field(Credits(read_only=True))
    def get_cost(self, sweep: Sweep) -> str:
        return str(Credits(read_only=True).to_representation(self._progress(sweep).cost_micros))

    def _progress(self, sweep: Sweep) -> Progress:
        if self.progress is None:
            self.progress = progress_of([sweep.pk])
        return self.progress[sweep.pk]


class RetrySerializer(Strict):
    cancelled = serializers.BooleanField(default=False, help_text="Its cancelled jobs as well.")
    project = VisibleRelation(
        queryset=Project.objects.all(), required=False, allow_null=True, help_text="They run in this one instead."
    )


class SortSerializer(Strict):
    sort = serializers.CharField(required=False, trim_whitespace=False, help_text="A setting's or a result's name.")
    descending = serializers.BooleanField(default=False)


class SweepRowSerializer(serializers.Serializer[Row]):
    index = serializers.IntegerField(source="job.array_index")
    job = serializers.CharField(source="job.pk")
    state = serializers.ChoiceField(JobState.choices, source="job.state")
    exit_code = serializers.IntegerField(source="job.exit_code", allow_null=True)
    running_seconds = serializers.SerializerMethodField()
    cost = Credits(source="job.cost_micros", read_only=True)
    settings = serializers.DictField(child=serializers.CharField(allow_blank=True))
    results = serializers.DictField(help_text="From its `result.json`.")
    results_problem = serializers.CharField(source="job.results_problem", allow_blank=True)

    def get_running_seconds(self, row: Row) -> float:
        return row.job.running_time.total_seconds()


class SweepTableSerializer(serializers.Serializer[Table]):
    setting_names = serializers.ListField(child=serializers.CharField())
    result_names = serializers.ListField(child=serializers.CharField(allow_blank=True))
    rows = SweepRowSerializer(many=True)


class SweepFilter(django_filters.FilterSet):  # type: ignore[misc]  # django-filter has no types.
    session = names.OwnFilter()
    owner = django_filters.CharFilter("session__owner")

    class Meta:
        model = Sweep
        fields = ["state", "name"]


class SweepViewSet(NamedViewSet[Sweep]):
    queryset = Sweep.objects.select_related("session", "files__setup", "files__volume").with_command()
    serializer_class = SweepSerializer
    filterset_class = SweepFilter
    naming = names.SWEEPS

    @extend_schema(request=NewSweepSerializer, responses={201: SweepSerializer})
    @idempotent
    def create(self, request: Request) -> Response:
        """Run a command once for each index of an array, or for each combination of a grid."""
        order = self.parse(NewSweepSerializer)
        (job, after), plan = take_job(order), order.pop("plan")
        shipment = take_shipment(order, job)
        if session := order.pop("session", None):
            sweep = sweeps.submit(
                job, plan, session, actor=self.caller, resized=resizing(order), after=after, shipment=shipment
            )
        else:
            sweep = sweeps.submit_in_new_workspaces(
                job, plan, draft_session(self.caller, **order), after=after, shipment=shipment
            )
        return self.show(sweep, status.HTTP_201_CREATED)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    @idempotent
    def cancel(self, request: Request, pk: str) -> Response:
        """Stop its running jobs, and cancel the rest. Outputs are kept."""
        sweep = self.get_object()
        sweeps.cancel(sweep, actor=self.caller)
        return self.show(sweep)

    @extend_schema(request=RetrySerializer)
    @action(detail=True, methods=["post"])
    @idempotent
    def retry(self, request: Request, pk: str) -> Response:
        """Run its failed and interrupted jobs again."""
        sweep = self.get_object()
        sweeps.retry(sweep, actor=self.caller, **self.parse(RetrySerializer))
        return self.show(sweep)

    @extend_schema(parameters=[SortSerializer], responses=SweepTableSerializer)
    @action(detail=True)
    def table(self, request: Request, pk: str) -> Response:
        """Each job's settings and results, by index unless `sort` is given."""
        table, query = Table.of(self.get_object()), SortSerializer(data=request.query_params.dict())
        query.is_valid(raise_exception=True)
        if name := query.validated_data.get("sort"):
            if name not in table.names:
                raise ValidationError({"sort": f"It has no such column. It has: {listed(table.names, 20) or 'none'}."})
            table = table.sorted_by(name, descending=query.validated_data["descending"])
        return Response(SweepTableSerializer(table).data)
