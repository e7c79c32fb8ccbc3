from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.audit.api.base import ManageViewSet, ReadViewSet, idempotent
from apps.core.api.serializers import ModelSerializer, Strict
from apps.core.limits import MAX_NAME_LENGTH
from apps.notifications import services
from apps.notifications.models import Notification, Topic, Webhook, WebhookHost, WebhookMessage
from apps.notifications.services import webhook_outbox, webhooks


class NotificationSerializer(ModelSerializer[Notification]):
    class Meta:
        model = Notification
        fields = ["id", "user", "topic", "title", "body", "path", "created_at", "read_at"]


class PreferencesSerializer(Strict):
    email = serializers.ListField(
        child=serializers.ChoiceField(Topic.choices), max_length=len(Topic), help_text="The topics that are emailed."
    )


class NotificationViewSet(ReadViewSet[Notification]):
    """The caller's own. A super_admin lists somebody else's with `?user`."""

    queryset = Notification.objects.all()
    serializer_class = NotificationSerializer
    filterset_fields = ["user", "topic"]

    def get_queryset(self) -> QuerySet[Notification]:
        rows = super().get_queryset()
        is_own_list = self.action == "list" and not self.request.query_params.get("user")
        return rows.filter(user=self.caller.pk) if is_own_list else rows

    @extend_schema(operation_id="notifications_read_one", request=None)
    @action(["post"], detail=True, url_path="read")
    def read_one(self, request: Request, pk: str) -> Response:
        """Mark one of the caller's as read."""
        services.mark_read(notification := self.get_object(), reader=self.caller)
        return self.show(notification)

    @extend_schema(request=None, responses={204: None})
    @action(["post"], detail=False)
    def read(self, request: Request) -> Response:
        """Mark all of the caller's as read."""
        services.mark_all_read(self.caller)
        return Response(status=status.HTTP_204_NO_CONTENT)

    @extend_schema(request=PreferencesSerializer, responses=PreferencesSerializer)
    @action(["get", "put"], detail=False)
    def preferences(self, request: Request) -> Response:
        """Show or choose the topics that are emailed."""
        if request.method == "PUT":
            services.choose_emailed_topics(self.caller, self.parse(PreferencesSerializer)["email"])
        return Response({"email": services.emailed_topics(self.caller)})


class WebhookSerializer(ModelSerializer[Webhook]):
    topics = serializers.ListField(child=serializers.ChoiceField(Topic.choices))

    class Meta:
        model = Webhook
        fields = ["id", "user", "name", "origin", "topics", "created_at"]


class CreatedWebhookSerializer(WebhookSerializer):
    secret = serializers.CharField(read_only=True, help_text="What it is signed with. Shown only this once.")

    class Meta(WebhookSerializer.Meta):
        fields = [*WebhookSerializer.Meta.fields, "secret"]


class NewWebhookSerializer(Strict):
    name = serializers.CharField(max_length=MAX_NAME_LENGTH)
    url = serializers.CharField(max_length=webhooks.MAX_URL_LENGTH)
    topics = serializers.ListField(
        child=serializers.ChoiceField(Topic.choices), min_length=1, max_length=len(Topic), default=Topic.values
    )


class WebhookMessageSerializer(ModelSerializer[WebhookMessage]):
    state = serializers.CharField(read_only=True, help_text="waiting, delivered or abandoned.")

    class Meta:
        model = WebhookMessage
        fields = ["id", "notification", "state", "attempts", "problem", "created_at", "due_at", "delivered_at"]


class WebhookViewSet(ReadViewSet[Webhook]):
    """Where the caller's notifications are posted."""

    queryset = Webhook.objects.all()
    serializer_class = WebhookSerializer
    filterset_fields = ["user"]

    @extend_schema(request=NewWebhookSerializer, responses={201: CreatedWebhookSerializer})
    @idempotent
    def create(self, request: Request) -> Response:
        webhook = webhooks.create(self.caller, **self.parse(NewWebhookSerializer))
        shown = {**WebhookSerializer(webhook).data, "secret": webhook_outbox.signing_secret(webhook)}
        return Response(shown, status=status.HTTP_201_CREATED)

    def destroy(self, request: Request, pk: str) -> Response:
        webhooks.delete(self.get_object(), actor=self.caller)
        return Response(status=status.HTTP_204_NO_CONTENT)

    @extend_schema(responses=WebhookMessageSerializer(many=True))
    @action(["get"], detail=True, filter_backends=[])
    def messages(self, request: Request, pk: str) -> Response:
        return self.show_page(self.get_object().messages.all(), WebhookMessageSerializer)

    @extend_schema(request=None, responses={202: WebhookMessageSerializer})
    @action(["post"], detail=True)
    @idempotent
    def test(self, request: Request, pk: str) -> Response:
        message = webhooks.send_test(self.get_object(), actor=self.caller)
        return Response(WebhookMessageSerializer(message).data, status=status.HTTP_202_ACCEPTED)


class WebhookHostSerializer(ModelSerializer[WebhookHost]):
    class Meta:
        model = WebhookHost
        fields = ["id", "origin", "note", "created_at"]


class WebhookHostViewSet(ManageViewSet[WebhookHost]):
    """The hosts that webhooks may go to."""

    queryset = WebhookHost.objects.all()
    serializer_class = WebhookHostSerializer
