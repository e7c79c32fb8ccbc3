from dataclasses import replace
from decimal import Decimal
from functools import cached_property
from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from apps.accounts.api.fields import WorkplaceField
from apps.accounts.models import Group
from apps.catalog.models import App, Image, Offering, Preset
from apps.core.api.serializers import Credits, FixedPoint, ModelSerializer, Strict, VisibleRelation, VisibleRelations
from apps.core.limits import (
    MAX_CARDS_PER_SESSION,
    MAX_MODELS_PER_SESSION,
    MAX_NAME_LENGTH,
    MAX_PATH_LENGTH,
    MAX_WORKSPACE_GIB,
)
from apps.fleet.models import Cluster
from apps.scheduling.snapshot import WHOLE_CARD
from apps.sessions import gpu_models
from apps.sessions.admission import Quote
from apps.sessions.api.parking import StretchSerializer
from apps.sessions.capacity import Availability, DeviceAvailability
from apps.sessions.long_poll import MAX_WAIT_SECONDS
from apps.sessions.models import Event, GpuColumns, Mount, Run, Session, VolumePath
from apps.sessions.orders import SMALLEST_SHARE, GpuOrder
from apps.sessions.prospects import Prospects
from apps.storage.access import GroupVolumes
from apps.storage.api.names import VOLUMES
from apps.storage.limits import MAX_VOLUMES_PER_SESSION
from apps.storage.models import Volume

_SPOT_HELP = "It costs less, may use parked and booked cards, and yields them. For a job, it implies `requeue`."


def _share_field(help_text: str) -> serializers.DecimalField:
    return serializers.DecimalField(
        None, None, False, min_value=SMALLEST_SHARE, max_value=Decimal(1), required=False, help_text=help_text
    )


def _volumes_field(*, required: bool) -> VisibleRelations:
    return VisibleRelations(
        child=VisibleRelation(queryset=Volume.objects.all(), alias=VOLUMES),
        max_length=MAX_VOLUMES_PER_SESSION,
        required=required,
    )


class ModelsField(VisibleRelation):
    """An offering's id, its model, or words of that, which may match several. `any` gives an empty list."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(queryset=Offering.objects.all(), alias="gpu_model", **kwargs)

    def to_internal_value(self, data: Any) -> list[Offering]:
        if data == gpu_models.ANY:
            return []
        try:
            return [super().to_internal_value(data)]
        except serializers.ValidationError:
            if matches := isinstance(data, str) and gpu_models.with_words(data):
                return matches
            raise


class GpuOrderSerializer(Strict):
    offering = ModelsField(
        required=False, help_text="An id, a model, words of one, or `any`. Left out, a resumed session keeps its own."
    )
    offerings = VisibleRelations(
        child=ModelsField(),
        min_length=1,
        max_length=MAX_MODELS_PER_SESSION,
        required=False,
        help_text="In place of `offering`, if any one of several models will do.",
    )
    count = serializers.IntegerField(min_value=1, max_value=MAX_CARDS_PER_SESSION, required=False)
    share = _share_field("Of one card's memory and cores. Rounded down to thousandths.")
    core_share = _share_field("Of its cores, if that should differ from `share`.")

    def validate(self, attrs: dict[str, Any]) -> GpuOrder:
        if "offering" in attrs and "offerings" in attrs:
            raise serializers.ValidationError({"offering": "Give either `offering` or `offerings`."})
        kept = [self.context.get("kept_offerings", [])]
        named = [attrs.pop("offering")] if "offering" in attrs else attrs.pop("offerings", kept)
        if is_any := not all(named):
            named = [gpu_models.open_to(self.context["request"].user)]
        offerings = [offering for matches in named for offering in matches]
        match sorted(attrs):
            case ["count"]:
                return replace(GpuOrder.whole_cards(offerings, **attrs), is_any_model=is_any)
            case ["share"] | ["core_share", "share"]:
                return replace(GpuOrder.share(offerings, **attrs), is_any_model=is_any)
        raise serializers.ValidationError("Give either `share`, for part of one card, or `count`, for whole cards.")


class SizeSerializer(Strict):
    """What is left out stays as it is. A `gpu` of null is none."""

    gpu = GpuOrderSerializer(required=False, allow_null=True)
    spot = serializers.BooleanField(required=False, help_text=_SPOT_HELP)
    image = VisibleRelation(queryset=Image.objects.all(), alias="name", required=False)
    preset = VisibleRelation(queryset=Preset.objects.all(), alias="name", required=False)


class SafeModeSerializer(Strict):
    safe_mode = serializers.BooleanField(
        default=False, help_text="JupyterLab loads nothing from the home folder, and still shows its files."
    )


class ResumeSerializer(SizeSerializer, SafeModeSerializer):
    """What is left out of its size stays as it is. A `gpu` of null is none."""


class OrderSerializer(Strict):
    """Offering, image, preset, cluster, group and volumes take an id or a name."""

    name = serializers.CharField(max_length=MAX_NAME_LENGTH, required=False)
    gpu = GpuOrderSerializer(required=False, allow_null=True)
    image = VisibleRelation(queryset=Image.objects.all(), alias="name", required=False, allow_null=True)
    preset = VisibleRelation(queryset=Preset.objects.all(), alias="name", required=False, allow_null=True)
    cluster = VisibleRelation(queryset=Cluster.objects.all(), alias="name", required=False, allow_null=True)
    group = WorkplaceField(
        queryset=Group.objects.all(),
        required=False,
        allow_null=True,
        help_text="An id, a name, or `own`. The default is that of your latest session.",
    )
    spot = serializers.BooleanField(required=False, help_text=_SPOT_HELP)
    gpu_later = serializers.BooleanField(required=False, help_text="Without a GPU, start on a node that has cards.")
    workspace_gib = serializers.IntegerField(min_value=1, max_value=MAX_WORKSPACE_GIB, required=False)
    volumes = _volumes_field(required=False)


class VolumeChoiceSerializer(Strict):
    volumes = _volumes_field(required=True)


class NewSessionSerializer(OrderSerializer):
    name = serializers.CharField(max_length=MAX_NAME_LENGTH)


class WaitSerializer(serializers.Serializer[None]):
    wait = serializers.IntegerField(
        min_value=0,
        max_value=MAX_WAIT_SECONDS,
        required=False,
        help_text="Hold the answer for up to this many seconds, while it is queued, starting, pausing or terminating.",
    )


class GpuSerializer(serializers.Serializer[GpuColumns]):
    offering = serializers.CharField(source="offering_id")
    gpu_model = serializers.CharField(source="offering.gpu_model")
    simulated = serializers.BooleanField(source="offering.simulated")
    count = serializers.IntegerField(source="gpu_count")
    share = serializers.SerializerMethodField()
    core_share = serializers.SerializerMethodField()

    def get_share(self, columns: GpuColumns) -> float:
        return columns.gpu_memory_milli / WHOLE_CARD

    def get_core_share(self, columns: GpuColumns) -> float:
        return columns.gpu_cores_milli / WHOLE_CARD


class VolumePathSerializer(serializers.Serializer[VolumePath]):
    volume = serializers.CharField(source="volume_id")
    name = serializers.CharField(source="volume.name")
    holder = serializers.CharField(source="volume.holder", help_text="Its owner's address, its group, or the site.")
    path = serializers.CharField(source="__str__", help_text="It never leads to another volume.")
    is_lost = serializers.SerializerMethodField(help_text="Deleted or no longer shared, so it starts without it.")

    def get_is_lost(self, path: VolumePath) -> bool:
        session, volume = path.session, path.volume
        if volume and (volume.owner_id, volume.group_id) == (session.owner_id, session.group_id):
            return volume.deleted_at is not None
        if session.group_id not in self._volumes_by_group:
            self._volumes_by_group[session.group_id] = GroupVolumes(session.group)
        return path.volume_id not in self._volumes_by_group[session.group_id].rights_by_role(session.owner_id)

    @cached_property
    def _volumes_by_group(self) -> dict[str, GroupVolumes]:
        return {}  # Read once for a whole page.


class SessionSerializer(ModelSerializer[Session]):
    gpu = serializers.SerializerMethodField(help_text="What it has or, if it has none, what it asks for.")
    offerings = serializers.SerializerMethodField(help_text="The models that it accepts.")
    apps = serializers.ListField(child=serializers.ChoiceField(App.choices))
    image_name = serializers.CharField(source="image.name")
    preset_name = serializers.CharField(source="preset.name")
    hourly_rate = Credits(source="price.hourly_micros", read_only=True, help_text="Until it starts, the highest.")
    cost = Credits(source="cost_micros", read_only=True, help_text="Up to its last sign of life.")
    running_seconds = serializers.SerializerMethodField()
    planned_stop_at = serializers.DateTimeField(source="live_run.planned_stop_at", allow_null=True)
    gives_way_at = serializers.DateTimeField(
        source="live_run.upcoming_yield.at",
        allow_null=True,
        help_text="When other work, such as a booking, needs its place.",
    )
    safe_mode = serializers.BooleanField(source="is_in_safe_mode")
    volumes = serializers.SerializerMethodField()
    volume_paths = VolumePathSerializer(source="listed_paths", many=True, read_only=True)

    class Meta:
        model = Session
        fields = ["id", "name", "state", "reason", "owner", "group", "cluster", "image", "preset", "gpu", "offerings"]
        fields += ["apps", "workspace_gib", "hourly_rate", "cost", "running_seconds", "planned_stop_at"]
        fields += ["is_out_of_touch", "created_at", "state_changed_at", "volumes", "expires_at", "purge_due_at"]
        fields += ["job", "volume_paths", "safe_mode", "spot", "image_name", "preset_name", "gives_way_at"]

    def get_offerings(self, session: Session) -> list[str]:
        return [offering.pk for offering in session.offerings]

    def get_volumes(self, session: Session) -> list[str]:
        return [path.volume_id for path in session.listed_paths if path.volume_id]

    def get_running_seconds(self, session: Session) -> float:
        return session.running_time.total_seconds()

    @extend_schema_field(GpuSerializer(allow_null=True))
    def get_gpu(self, session: Session) -> dict[str, Any] | None:
        if not session.offering:
            return None
        current = session.current
        size = (current.offering_id, current.gpu_count, current.gpu_memory_milli, current.gpu_cores_milli)
        if size not in self._gpus:
            self._gpus[size] = self._gpu_serializer.to_representation(current)
        return self._gpus[size]

    @cached_property
    def _gpus(self) -> dict[object, dict[str, Any]]:
        return {}  # A page has few sizes.

    @cached_property
    def _gpu_serializer(self) -> GpuSerializer:
        return GpuSerializer()  # One for a whole page, since building its fields is most of its cost.


class MountSerializer(ModelSerializer[Mount]):
    class Meta:
        model = Mount
        fields = ["volume", "folder", "read_only"]


class RunSerializer(ModelSerializer[Run]):
    node = serializers.CharField(source="node.name")
    gpu = serializers.SerializerMethodField()
    resources = serializers.DictField(child=serializers.IntegerField(), help_text="Its other devices, such as NICs.")
    hourly_rate = Credits(source="price.hourly_micros", read_only=True)
    mounts = MountSerializer(many=True)
    billed_until = serializers.DateTimeField(source="billable_until", allow_null=True)
    stretches = StretchSerializer(many=True, help_text="Its billed times on its cards. Between them it was parked.")
    charged = Credits(source="charged_micros", read_only=True)
    written_off = Credits(source="written_off_micros", read_only=True)
    refunded = Credits(source="refunded_micros", read_only=True, help_text="Of `charged`, for time on a faulty device.")

    class Meta:
        model = Run
        fields = ["id", "phase", "node", "devices", "hourly_rate", "created_at", "ready_at", "billed_until"]
        fields += ["gpu", "resources", "mounts", "uid", "charged", "written_off", "refunded", "job", "spot"]
        fields += ["stretches"]

    @extend_schema_field(GpuSerializer(allow_null=True))
    def get_gpu(self, run: Run) -> dict[str, Any] | None:
        return GpuSerializer(run).data if run.offering else None


class EventSerializer(ModelSerializer[Event]):
    class Meta:
        model = Event
        fields = ["state", "reason", "created_at"]


class QuoteSerializer(serializers.Serializer[Quote]):
    outlook = serializers.ChoiceField(["starts_now", "will_wait", "refused"])
    reason = serializers.CharField()
    hourly_rate = Credits(source="price.hourly_micros", read_only=True)
    hold = Credits(source="price.hold_micros", read_only=True, help_text="What must be available to start.")


class AlternativeSerializer(serializers.Serializer[Session]):
    summary = serializers.CharField(source="size_summary")
    hourly_rate = Credits(source="asking_price.hourly_micros", read_only=True)
    size = serializers.SerializerMethodField(help_text="Post it to `resume` to take this alternative.")

    @extend_schema_field(SizeSerializer)
    def get_size(self, session: Session) -> dict[str, Any]:
        gpu: dict[str, Any] = {"offerings": [offering.pk for offering in session.offerings]}
        if session.gpu_count > 1:
            gpu["count"] = session.gpu_count
        else:
            gpu |= {"share": session.gpu_memory_milli / WHOLE_CARD, "core_share": session.gpu_cores_milli / WHOLE_CARD}
        return {"gpu": gpu if session.offering else None, "preset": session.preset_id}


class ProspectsSerializer(serializers.Serializer[Prospects]):
    reason = serializers.CharField()
    obstacle = serializers.CharField(help_text="Why it could not start even if there were room. Only for its owner.")
    position = serializers.IntegerField(allow_null=True, help_text="From 1. Null while it waits for more than a turn.")
    waiting = serializers.IntegerField(allow_null=True, help_text="How many want any of the same hardware.")
    reserved_node = serializers.CharField(allow_null=True)
    starts_by = serializers.DateTimeField(allow_null=True, help_text="Without a reserved node, if nobody overtakes it.")
    alternatives = AlternativeSerializer(many=True, help_text="What would start now. Only for its owner.")


class AvailabilitySerializer(serializers.Serializer[Availability]):
    offering = serializers.CharField(source="offering.pk")
    gpu_model = serializers.CharField(source="offering.gpu_model")
    cards = serializers.IntegerField()
    whole_cards_free = serializers.IntegerField()
    largest_share_free = FixedPoint(source="largest_share_milli", places=3, read_only=True)


class DeviceAvailabilitySerializer(serializers.Serializer[DeviceAvailability]):
    name = serializers.CharField()
    installed = serializers.IntegerField()
    unhealthy = serializers.IntegerField()
    free = serializers.IntegerField()
    most_free_on_a_node = serializers.IntegerField()


class CapacitySerializer(serializers.Serializer[Any]):
    results = AvailabilitySerializer(many=True)
    next = serializers.URLField(allow_null=True)
    resources = DeviceAvailabilitySerializer(many=True)


class ConnectSerializer(Strict):
    app = serializers.ChoiceField(App.choices, required=False, help_text="Left out, the session's first.")
    port = serializers.IntegerField(
        min_value=1, max_value=65535, required=False, help_text="In place of an app, what listens on this port."
    )
    path = serializers.CharField(max_length=MAX_PATH_LENGTH, required=False, allow_blank=True, help_text="On `port`.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if "port" in attrs and "app" in attrs:
            raise serializers.ValidationError("Give either `app` or `port`.")
        if "path" in attrs and "port" not in attrs:
            raise serializers.ValidationError({"path": "This goes with `port`."})
        return attrs

    def validate_app(self, value: str) -> App:
        return App(value)


class LinkSerializer(serializers.Serializer[Any]):
    url = serializers.URLField()


class TunnelSerializer(serializers.Serializer[Any]):
    url = serializers.CharField(help_text="A websocket.")
    ticket = serializers.CharField(help_text="Its first message. It works once, within a minute.")
    user = serializers.CharField()


class LogSerializer(serializers.Serializer[Any]):
    text = serializers.CharField()
