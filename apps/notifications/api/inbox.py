from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.audit.api.base import ReadViewSet
from apps.core.api.serializers import ModelSerializer, Strict
from apps.notifications import services
from apps.notifications.models import Notification, Topic


class NotificationSerializer(ModelSerializer[Notification]):
    class Meta:
        model = Notification
        fields = ["id", "user", "topic", "title", "body", "path", "created_at", "read_at"]


class PreferencesSerializer(Strict):
    email = serializers.ListField(
        child=serializers.ChoiceField(Topic.choices), max_length=len(Topic), help_text="The topics that are emailed."
    )


class NotificationViewSet(ReadViewSet[Notification]):
    queryset = Notification.objects.all()
    serializer_class = NotificationSerializer
    filterset_fields = ["user", "topic"]

    @extend_schema(request=None, responses={204: None})
    @action(["post"], detail=False)
    def read(self, request: Request) -> Response:
        """Mark all of the caller's as read."""
        services.mark_all_read(self.caller)
        return Response(status=status.HTTP_204_NO_CONTENT)

    @extend_schema(request=PreferencesSerializer, responses=PreferencesSerializer)
    @action(["get", "put"], detail=False)
    def preferences(self, request: Request) -> Response:
        if request.method == "PUT":
            services.choose_emailed_topics(self.caller, self.parse(PreferencesSerializer)["email"])
        return Response({"email": services.emailed_topics(self.caller)})
