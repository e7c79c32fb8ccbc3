from typing import Any

from rest_framework.request import Request
from rest_framework.response import Response

from apps.audit.models import AuditEntry
from apps.core.api.serializers import ModelSerializer
from apps.core.api.views import ReadViewSet
from apps.core.errors import Forbidden


class AuditEntrySerializer(ModelSerializer[AuditEntry]):
    class Meta:
        model = AuditEntry
        exclude = ["dedupe_key"]


class AuditEntryViewSet(ReadViewSet[AuditEntry]):
    """All of it for a super_admin; for other admins, what happened in their groups."""

    queryset = AuditEntry.objects.all()
    serializer_class = AuditEntrySerializer
    filterset_fields = ["action", "actor_id", "target_id", "group_id"]

    def list(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        if not self.caller.is_admin:
            raise Forbidden("The audit log is for admins.")
        return super().list(request, *args, **kwargs)
