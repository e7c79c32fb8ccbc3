from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.core.api.serializers import Seconds
from apps.core.api.views import idempotent
from apps.reaper.countdown import Cause
from apps.reaper.outlook import Outlook, outlook_of
from apps.reaper.services import pauses
from apps.reaper.verdicts import Sign, Verdict
from apps.sessions.api import views as sessions
from apps.sessions.services.lifecycle import WrongState
from apps.sessions.states import State


class SignSerializer(serializers.Serializer[Sign]):
    verdict = serializers.ChoiceField([verdict.value for verdict in Verdict])
    detail = serializers.CharField()


class IdlenessSerializer(serializers.Serializer[Outlook]):
    verdict = serializers.ChoiceField([verdict.value for verdict in Verdict], source="trail.verdict")
    gpu = SignSerializer(source="trail.gpu", allow_null=True)
    cpu = SignSerializer(source="trail.cpu", allow_null=True)
    apps = SignSerializer(source="trail.apps", allow_null=True, help_text="Asked only if it otherwise looks idle.")
    measured_at = serializers.DateTimeField(allow_null=True)
    window_seconds = Seconds(source="window", help_text="0 is never.")
    pause_at = serializers.DateTimeField(allow_null=True, help_text="If it goes on as it is.")
    cause = serializers.ChoiceField([cause.value for cause in Cause], allow_null=True)
    is_warned = serializers.BooleanField()
    keep_running_seconds = Seconds(source="extension")
    is_dry_run = serializers.BooleanField()


class SessionViewSet(sessions.SessionViewSet):
    @extend_schema(responses=IdlenessSerializer)
    @action(detail=True)
    def idleness(self, request: Request, pk: str) -> Response:
        """The evidence on a running session, and when it would be paused."""
        session = self.get_object()
        if session.state != State.RUNNING:
            raise WrongState(session, "measured")
        return Response(IdlenessSerializer(outlook_of(session)).data)

    @extend_schema(request=None, responses=IdlenessSerializer)
    @action(detail=True, methods=["post"], url_path="keep-running")
    @idempotent
    def keep_running(self, request: Request, pk: str) -> Response:
        """Put off a pause that has been announced."""
        pauses.keep_running(session := self.get_object(), actor=self.caller)
        return Response(IdlenessSerializer(outlook_of(session)).data)
