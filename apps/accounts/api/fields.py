from typing import Any

from django.db.models import Model

from apps.accounts import workplaces
from apps.core.api.serializers import VisibleRelation


class WorkplaceField(VisibleRelation):
    """A group's id, or `own` for the caller's own group."""

    def to_internal_value(self, data: Any) -> Model:
        if data == workplaces.OWN:
            return workplaces.own_group(self.context["request"].user)
        return super().to_internal_value(data)
