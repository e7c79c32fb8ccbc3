from apps.core.api.serializers import ModelSerializer
from apps.core.api.views import ReadViewSet
from apps.notifications.models import Notification


class NotificationSerializer(ModelSerializer[Notification]):
    class Meta:
        model = Notification
        fields = ["id", "user", "title", "body", "path", "created_at", "read_at"]


class NotificationViewSet(ReadViewSet[Notification]):
    queryset = Notification.objects.all()
    serializer_class = NotificationSerializer
    filterset_fields = ["user"]
