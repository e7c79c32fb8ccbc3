"""What may start while the data folder's disk is full: only a session in which its owner can make room."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from apps.core import data_folder
from apps.core.data_folder import DiskFull
from apps.fleet.models import Cluster
from apps.scheduling.placement import Wait
from apps.sessions.models import Session
from apps.sessions.states import State

WAITING = Wait("Waiting for room on gShare's disk, which is full.")
_REFUSED = "gShare's disk is full, so this cannot start now."
_MAKE_ROOM = "You can still resume a session that you have, and delete files in it."


@dataclass(frozen=True)
class FullDisk:
    clusters: tuple[Cluster, ...] = ()
    affected: frozenset[str] = frozenset()  # The ids of those whose runs need room on it.
    lets_owners_in: bool = True

    @classmethod
    def among(cls, clusters: Collection[Cluster]) -> Self:
        if (room := data_folder.database_room()) and room.is_full:
            everywhere = frozenset(cluster.pk for cluster in clusters)
            return cls(tuple(clusters), everywhere, not data_folder.is_down_to_last_reserve())
        if (room := data_folder.local_room()) and room.is_full:
            return cls(tuple(clusters), frozenset(cluster.pk for cluster in clusters if cluster.is_local))
        return cls()

    def closed_to(self, session: Session, *, for_job: bool = False) -> frozenset[str]:
        """The ids of the clusters in which it may not start."""
        if self.affected and self.lets_owners_in and not (for_job or session.job_id) and _has_files(session):
            return frozenset()
        return self.affected

    def blocks(self, session: Session, *, for_job: bool = False) -> bool:
        if not (closed := self.closed_to(session, for_job=for_job)):
            return False
        choices = [each for each in self.clusters if session.cluster_id in (None, each.pk)]
        usable = {cluster.pk for cluster in choices if cluster.is_open_to(session.owner)}
        return bool(usable) and usable <= closed

    def check(self, session: Session, *, for_job: bool = False) -> Wait | None:
        """Refuse what is being asked for now. What is queued already keeps its turn."""
        if not self.blocks(session, for_job=for_job):
            return None
        if session.state == State.QUEUED and not session._state.adding:
            return WAITING
        raise DiskFull(f"{_REFUSED} {_MAKE_ROOM if self.lets_owners_in else 'An admin has to make room.'}")


def _has_files(session: Session) -> bool:
    return bool(session.namespace or session.chosen_volumes)
