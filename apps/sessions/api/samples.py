"""Live samples, as an agent posts them and as the API shows them."""

import math
from dataclasses import asdict
from typing import Any

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.core.api.serializers import Strict
from apps.core.ids import ID_PATTERN
from apps.core.limits import MAX_CARDS_PER_SESSION
from apps.fleet.api.internal import AgentView, Moment
from apps.runtimes.live import MAX_SAMPLES_PER_POST, CardSample, Sample
from apps.sessions.usage.services import live
from apps.sessions.usage.services.live import Feed, FeedState

_MAX_BYTES = 2**63 - 1
_MAX_CORES = 10**6
_MAX_CELSIUS = 1000
_MAX_NAME_LENGTH = 253


class Amount(serializers.FloatField):
    def __init__(self, *, maximum: float, **kwargs: Any) -> None:
        super().__init__(min_value=0, max_value=maximum, allow_null=True, **kwargs)

    def to_internal_value(self, data: Any) -> float:
        if math.isnan(amount := super().to_internal_value(data)):  # It would pass both bounds.
            self.fail("invalid")
        return amount


def _whole(maximum: int = _MAX_BYTES, **kwargs: Any) -> serializers.IntegerField:
    return serializers.IntegerField(min_value=0, max_value=maximum, allow_null=True, **kwargs)


class CardSampleSerializer(Strict):
    uuid = serializers.CharField(max_length=_MAX_NAME_LENGTH)
    percent = Amount(maximum=100, help_text="The session's own use, of the whole card.")
    memory_bytes = _whole(help_text="The session's own.")
    temperature_celsius = _whole(_MAX_CELSIUS)

    def validate(self, attrs: dict[str, Any]) -> CardSample:
        return CardSample(**attrs)


class SampleSerializer(Strict):
    """Null is no data, or no limit."""

    run_id = serializers.RegexField(f"^{ID_PATTERN}$", write_only=True)
    at = Moment()
    cpu_cores = Amount(maximum=_MAX_CORES)
    cpu_limit_cores = Amount(maximum=_MAX_CORES)
    throttled_percent = Amount(maximum=100)
    memory_bytes = _whole()
    memory_limit_bytes = _whole()
    read_bytes_per_second = _whole()
    written_bytes_per_second = _whole()
    cards = serializers.ListSerializer[CardSample](child=CardSampleSerializer(), max_length=MAX_CARDS_PER_SESSION)

    def validate(self, attrs: dict[str, Any]) -> Sample:
        return Sample(**attrs | {"cards": tuple(attrs["cards"])})


class SamplesSerializer(Strict):
    node = serializers.CharField(max_length=_MAX_NAME_LENGTH)
    sent_at = Moment()
    samples = serializers.ListSerializer[Sample](child=SampleSerializer(), max_length=MAX_SAMPLES_PER_POST)


class LiveUsageSerializer(serializers.Serializer[Feed]):
    status = serializers.ChoiceField(
        list(map(str, FeedState)),
        source="state",
        help_text="`none`: it is not running, or no agent samples it. `unavailable`: the cache is away.",
    )
    samples = SampleSerializer(many=True, help_text="Oldest first: up to a minute that ends with the newest.")


class SamplesView(AgentView):
    """Where a node's agent posts its samples. `workers.agent.control_plane` is the other end."""

    def post(self, request: Request, cluster_id: str) -> Response:
        runs = live.take_from_agent(self.cluster, **self.parse(SamplesSerializer))
        return Response({"runs": list(map(asdict, runs))})
