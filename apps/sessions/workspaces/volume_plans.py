"""What deleting or unsharing a volume does to sessions, by the rights that will then decide. Nothing is written."""

from dataclasses import dataclass

from django.conf import settings

from apps.accounts.models import User
from apps.core.plans import Consequence, comfort, loss, remark
from apps.core.wording import counted
from apps.sessions.models import Job, Mount, Session
from apps.sessions.states import ENDED_STATES, JobState
from apps.sessions.stop_conditions import are_allowed
from apps.storage.access import GroupVolumes
from apps.storage.models import Volume, VolumeShare
from apps.storage.services import volumes


@dataclass(frozen=True)
class Losers:
    """Only counted, since most are other people's."""

    running: int
    resting: int
    waiting_jobs: int

    @property
    def consequences(self) -> list[Consequence]:
        said = []
        if self.running:
            headline = f"{counted(self.running, 'running session')} will pause,"
            said.append(loss(headline, "after a minute's notice. A job that runs there is stopped."))
        if self.waiting_jobs:
            said.append(loss(f"{counted(self.waiting_jobs, 'waiting job')} will fail."))
        if self.resting:
            said.append(remark(f"{counted(self.resting, 'session')} will start without it next time."))
        return said or [comfort("No session loses it.")]


@dataclass(frozen=True)
class DeletionPlan:
    volume: Volume
    losers: Losers

    @property
    def consequences(self) -> list[Consequence]:
        if self.volume.is_registered:
            return [comfort("Its files stay as they are."), *self.losers.consequences]
        hours = settings.WORKSPACE_RETENTION_HOURS
        when = f"after {counted(hours, 'hour')}. Until then it can be restored." if hours else "at once."
        rent = [remark("Its rent stops, unless it is restored.")] if self.volume.monthly_cost_micros else []
        return [loss("Its files are erased", when), *self.losers.consequences, *rent]


def plan_deletion(volume: Volume) -> DeletionPlan:
    volumes.check_unmounted(volume)
    asking = Session.objects.filter(volumes=volume, is_throwaway=False).exclude(state__in=ENDED_STATES)
    waiting = Job.objects.filter(state=JobState.QUEUED, volumes__has_key=volume.pk)
    return DeletionPlan(volume, Losers(0, asking.filter(job=None).count(), waiting.count()))


def plan_unsharing(share: VolumeShare) -> Losers:
    """A person may keep it by another share, as its owner or as an admin."""
    group, volume_id = share.group, share.volume_id
    before, after = GroupVolumes(group), GroupVolumes(group, without=share)

    def loses(user: User, *, writes: bool) -> bool:
        had, has = before.rights_by_role(user.pk).get(volume_id), after.rights_by_role(user.pk).get(volume_id)
        return had is not None and (has is None or (writes and had and not has))

    mounts = Mount.objects.live().filter(volume=volume_id, run__session__group=group)
    mounts = mounts.select_related("run__session__owner").defer("run__log_tail")
    asking = Session.objects.filter(group=group, volumes=volume_id, job=None, is_throwaway=False)
    resting = asking.exclude(state__in=ENDED_STATES).exclude(pk__in=mounts.values("run__session"))
    jobs = Job.objects.filter(state=JobState.QUEUED, session__group=group, volumes__has_key=volume_id)
    return Losers(
        running=sum(not are_allowed([mount], after.rights_by_role(mount.run.session.owner_id)) for mount in mounts),
        resting=sum(loses(session.owner, writes=False) for session in resting.select_related("owner")),
        waiting_jobs=sum(
            loses(job.session.owner, writes=job.volumes[volume_id]) for job in jobs.select_related("session__owner")
        ),
    )
