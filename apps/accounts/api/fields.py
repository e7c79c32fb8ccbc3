from typing import Any

from apps.accounts import workplaces
from apps.core.api.names import Naming
from apps.core.api.serializers import VisibleRelation

GROUPS = Naming(about=lambda group: str(group.organization or group.personal_for or "no organization"))


class WorkplaceField(VisibleRelation):
    """A group's id or name, or `own` for the caller's own group."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(alias=GROUPS, **kwargs)

    def to_internal_value(self, data: Any) -> Any:
        if data == workplaces.OWN:
            return workplaces.own_group(self.context["request"].user)
        return super().to_internal_value(data)
