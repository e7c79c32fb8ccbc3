from typing import TypedDict

from gsharectl.client import lookup
from gsharectl.client.subject import Subject


class Volume(TypedDict):
    id: str
    name: str
    kind: str
    folder: str
    owner: str | None
    group: str | None
    cluster: str
    size_gib: int | None
    monthly_cost: str
    created_at: str
    deleted_at: str | None
    purge_due_at: str | None


class Volumes(Subject[Volume]):
    path, prefix, noun = "/volumes", "vol", "volume"

    def list(self, *, deleted: bool = False) -> list[Volume]:
        """List those that you can see."""
        return [row for row in self._rows() if deleted or not row["deleted_at"]]

    def _called(self, name: str) -> Volume:
        return lookup.among(self.noun, name, self.list())
