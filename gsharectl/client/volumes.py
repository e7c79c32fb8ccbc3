from collections.abc import Sequence
from typing import TypedDict, cast

from gsharectl.client import lookup
from gsharectl.client.lookup import Ref
from gsharectl.client.subject import Subject, given, several
from gsharectl.errors import Exit, Failure


class Volume(TypedDict):
    id: str
    name: str
    kind: str
    holder: str
    folder: str
    owner: str | None
    group: str | None
    group_name: str | None
    cluster: str
    cluster_name: str
    size_gib: int | None
    monthly_cost: str
    created_at: str
    deleted_at: str | None
    purge_due_at: str | None


class VolumeShare(TypedDict):
    id: str
    volume: str
    group: str
    email: str | None
    writable: bool


class StorageUse(TypedDict):
    volumes_gib: int
    workspaces_gib: int
    limit_gib: int | None


class Volumes(Subject[Volume]):
    path, prefix, noun = "/volumes", "vol", "volume"

    def create(
        self,
        name: str,
        size_gib: int,
        *,
        storage_class: str | None = None,
        cluster: str | None = None,
        group: str | None = None,
        personal: bool = True,
    ) -> Volume:
        """Make a volume of your own or, as its admin, of a group. Name a storage class if several are offered."""
        place = given(storage_class=storage_class, cluster=cluster, group=group)
        return self._create({"name": name, "size_gib": size_gib, "personal": personal, **place})

    def grow(self, volume: Ref, size_gib: int) -> Volume:
        """Grow it to this size."""
        return cast(Volume, self._api.patch(self._path_of(volume), {"size_gib": size_gib}))

    def remove(self, volume: Ref) -> Volume:
        """Delete it. It can be restored until `purge_due_at`."""
        row = self._remove(self.get(volume))
        return next((each for each in self._rows() if each["id"] == row["id"]), row)  # Unless it was erased at once.

    def restore(self, volume: Ref) -> Volume:
        """Bring a deleted volume back."""
        return self._act(self._deleted(volume), "restore")

    def erase(self, volume: Ref) -> Volume:
        """Erase the files of a deleted volume now. This cannot be undone."""
        row = self._deleted(volume)
        self._act(row, "erase")
        return row

    def share(
        self,
        volume: Ref,
        *,
        emails: Sequence[str] | None = None,
        whole_group: bool = False,
        writable: bool = False,
        group: str | None = None,
    ) -> list[VolumeShare]:
        """Let `emails` or the `whole_group` mount it. A registered volume needs its `group` named."""
        if bool(emails) == whole_group:  # An empty list must not come to mean everyone.
            raise Failure(Exit.USAGE, "Give either some addresses, or the whole group.")
        body = given(emails=several(emails) or None, writable=writable, group=group)
        return cast(list[VolumeShare], self._api.post(f"{self._path_of(volume)}/share", body)["results"])

    def shares(self, volume: Ref) -> list[VolumeShare]:
        """List with whom it is shared, if you manage it."""
        return cast(list[VolumeShare], [*self._api.rows("/volume-shares", volume=self.id_of(volume))])

    def unshare(
        self, volume: Ref, *, emails: Sequence[str] | None = None, whole_group: bool = False
    ) -> list[VolumeShare]:
        """End all of its shares, or those that you pick. It gives those that it ended."""
        ended = lookup.shares_with(self.shares(volume), emails, whole_group, see="volumes show")
        for share in ended:
            self._api.delete(f"/volume-shares/{share['id']}")
        return ended

    def quota(self) -> StorageUse:
        """Say how much storage you have taken, and your limit."""
        return cast(StorageUse, self._api.get(f"{self.path}/quota"))

    def list(self, *, deleted: bool = False) -> list[Volume]:
        """List your own, your groups', and those that are shared with you."""
        return [row for row in self._rows(for_me="true") if deleted or not row["deleted_at"]]

    def _called(self, name: str) -> Volume:
        rows = self.list(deleted=True)
        live = [row for row in rows if not row["deleted_at"]]
        return lookup.among(self.noun, name, live if any(row["name"] == name for row in live) else rows)

    def _deleted(self, volume: Ref) -> Volume:
        if lookup.as_id(self.prefix, text := lookup.id_or_name(volume)):
            return self.get(text)
        return lookup.among("deleted volume", text, (row for row in self.list(deleted=True) if row["deleted_at"]))
