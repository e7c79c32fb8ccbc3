from django.db.models import QuerySet

from apps.audit.api.base import ReadViewSet
from apps.core.models import Row


class PersonalViewSet(ReadViewSet[Row]):
    def filter_queryset(self, queryset: QuerySet[Row]) -> QuerySet[Row]:  # type: ignore[override]  # Always `Row`.
        """Even a super_admin lists only their own, or a script that deletes by name would hit someone else's."""
        return super().filter_queryset(queryset.filter(user=self.caller))
