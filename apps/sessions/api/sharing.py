from typing import Any

import django_filters
from rest_framework import serializers, status
from rest_framework.request import Request
from rest_framework.response import Response

from apps.audit.api.base import ReadViewSet
from apps.audit.models import AuditEntry
from apps.catalog.models import App
from apps.core.api.serializers import ModelSerializer, Moment, Strict
from apps.runtimes.origins import HIGHEST_PORT
from apps.runtimes.relay import APP
from apps.sessions.api.names import OwnFilter
from apps.sessions.models import SessionShare, SessionShareQuerySet, Visit
from apps.sessions.services import origins, sharing
from apps.sessions.visitors import Entrance

_PORT_HELP = "Null is the whole session."


class SessionSharingSerializer(Strict):
    port = serializers.IntegerField(min_value=1, max_value=HIGHEST_PORT, required=False)
    whole_session = serializers.BooleanField(
        default=False, help_text="In place of `port`. This gives them your files, volumes and variables."
    )
    emails = serializers.ListField(
        child=serializers.EmailField(max_length=254),
        max_length=sharing.MAX_PEOPLE_AT_ONCE,
        required=False,
        help_text="Of members of the session's group.",
    )
    whole_group = serializers.BooleanField(default=False, help_text="In place of `emails`.")
    hours = serializers.IntegerField(
        min_value=1, max_value=sharing.MOST_HOURS, required=False, help_text=f"By default {sharing.USUAL_HOURS}."
    )
    expires_at = serializers.DateTimeField(required=False, help_text="In place of `hours`.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        # A port that a script leaves out by mistake must not come to mean everything.
        if ("port" in attrs) == attrs.pop("whole_session"):
            raise serializers.ValidationError(
                "Give either `port`, or `whole_session`, which gives them your files, volumes and variables."
            )
        if "hours" in attrs and "expires_at" in attrs:
            raise serializers.ValidationError("Give either `hours` or `expires_at`.")
        return {"port": APP} | attrs


class SessionShareSerializer(ModelSerializer[SessionShare]):
    """All that someone with whom a session is shared can see of it."""

    session_name = serializers.CharField(source="session.name")
    owner_email = serializers.EmailField(source="session.owner.email")
    email = serializers.EmailField(source="user.email", allow_null=True)
    port = serializers.SerializerMethodField(help_text=_PORT_HELP)
    apps = serializers.ListField(child=serializers.ChoiceField(App.choices))
    is_running = serializers.BooleanField()
    url = serializers.SerializerMethodField(help_text="Its plain address, which is no secret. Null while it has none.")

    class Meta:
        model = SessionShare
        fields = ["id", "session", "session_name", "owner_email", "port", "user", "email", "group", "apps"]
        fields += ["is_running", "url", "created_at", "expires_at"]

    def get_port(self, share: SessionShare) -> int | None:
        return share.port or None

    def get_url(self, share: SessionShare) -> str | None:
        return origins.url_if_any(share.session, share.port)


class SessionSharesMadeSerializer(serializers.Serializer[Any]):
    results = SessionShareSerializer(many=True)


class VisitorSerializer(serializers.Serializer[Any]):
    email = serializers.CharField()
    kind = serializers.CharField(help_text=f"One of: {', '.join(Visit.Kind.values)}.")
    port = serializers.IntegerField(allow_null=True, help_text=_PORT_HELP)
    entered_at = Moment()


class VisitorsSerializer(serializers.Serializer[Any]):
    results = VisitorSerializer(many=True)


class PastVisitSerializer(VisitorSerializer):
    def to_representation(self, entry: AuditEntry) -> Any:
        return super().to_representation(Entrance.recorded_in(entry))


class AddressQuerySerializer(Strict):
    port = serializers.IntegerField(
        min_value=1, max_value=HIGHEST_PORT, required=False, help_text="Left out, the address of its apps."
    )


class SessionShareFilter(django_filters.FilterSet):  # type: ignore[misc]  # django-filter has no types.
    session = OwnFilter()
    owner = django_filters.CharFilter("session__owner")
    with_me = django_filters.BooleanFilter(method="filter_with_me")

    def filter_with_me(self, shares: SessionShareQuerySet, _name: str, is_wanted: bool) -> SessionShareQuerySet:
        held = SessionShare.objects.held_by(self.request.user).values("pk")
        return shares.filter(pk__in=held) if is_wanted else shares.exclude(pk__in=held)


class SessionShareViewSet(ReadViewSet[SessionShare]):
    """They are made with `POST /sessions/{id}/share`. `?with_me=true` lists what others have shared with you."""

    queryset = SessionShare.objects.with_related()
    serializer_class = SessionShareSerializer
    filterset_class = SessionShareFilter

    def destroy(self, request: Request, pk: str) -> Response:
        """Connections that rest on it close within 5 seconds."""
        sharing.unshare(self.get_object(), actor=self.caller)
        return Response(status=status.HTTP_204_NO_CONTENT)
