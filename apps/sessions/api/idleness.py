from rest_framework import serializers

from apps.core.api.serializers import Seconds
from apps.sessions.idle.countdown import Cause
from apps.sessions.idle.outlook import Outlook
from apps.sessions.idle.verdicts import Sign, Verdict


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
