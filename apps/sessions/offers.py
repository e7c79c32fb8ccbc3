"""Which buttons a person is offered for a session, by the checks of the services behind them. Nothing is written."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property, partial

from django.db.models import prefetch_related_objects

from apps.accounts.models import User
from apps.core.plans import obstacle
from apps.sessions import admission
from apps.sessions.allowances import Allowances
from apps.sessions.capacity import Fleet
from apps.sessions.models import Job, Session
from apps.sessions.services import jobs, lifecycle
from apps.sessions.states import State
from apps.sessions.workspaces import folders, storage_checks
from apps.sessions.workspaces.services import file_servers, growth
from apps.storage import access


def offers_for(viewer: User, sessions: Iterable[Session], fleet: Fleet | None = None) -> list["Offer"]:
    """For sessions from `with_runs`. What a row of a list shows takes no query of its own."""
    shared = _Shared(viewer, sessions := list(sessions), fleet)
    return [Offer(session, shared) for session in sessions]


class _Shared:
    """What the checks read, once for all of the viewer's own sessions, and only if one needs it."""

    def __init__(self, viewer: User, sessions: list[Session], fleet: Fleet | None) -> None:
        self.viewer, self._fleet = viewer, fleet
        self._own = [session for session in sessions if session.owner_id == viewer.pk]
        self._obstacles: dict[Hashable, str] = {}
        self.rights_in = cache(partial(access.rights, viewer))
        prefetch_related_objects([each for each in self._own if each.cluster_was_chosen], "volumes")

    @cached_property
    def fleet(self) -> Fleet:
        return self._fleet or Fleet.load()

    @cached_property
    def allowances(self) -> Allowances:
        return Allowances.for_all(Session.objects.filter(pk__in=[session.pk for session in self._own]))

    def once(self, key: Hashable, check: Callable[[], object]) -> str:
        if key not in self._obstacles:
            self._obstacles[key] = obstacle(check)
        return self._obstacles[key]


@dataclass
class Offer:
    """A `why_not_…` is empty both where the button is offered and where nobody would look for it."""

    session: Session
    _shared: _Shared

    @property
    def is_own(self) -> bool:
        return self.session.owner_id == self._shared.viewer.pk

    @property
    def has_left_group(self) -> bool:
        session = self.session
        return self.is_own and (session.owner_id, session.group_id) not in self._shared.allowances.memberships

    @property
    def open(self) -> bool:
        return self.session.is_open and self._may_work

    @property
    def share(self) -> bool:
        return not self.session.is_ended and self._may_work

    @property
    def resize(self) -> bool:
        return self.session.can_resize and self._may_work

    @property
    def choose_volumes(self) -> bool:
        return self.session.can_resume and self._may_work

    @property
    def grow(self) -> bool:
        return growth.obstacle(self.session) is None and self._may_work

    @property
    def resume(self) -> bool:
        return self._would_resume and not self.why_not_resume

    @cached_property
    def why_not_resume(self) -> str:
        return obstacle(self._check_resume) if self._would_resume else ""

    @property
    def restart(self) -> bool:
        return self._would_restart and not self.why_not_restart

    @cached_property
    def why_not_restart(self) -> str:
        if not self._would_restart:
            return ""
        return obstacle(lambda: lifecycle.plan_restart(self.session, self._shared.fleet))

    @property
    def restore(self) -> bool:
        return self._would_restore and not self.why_not_restore

    @property
    def why_not_restore(self) -> str:
        if not self._would_restore:
            return ""
        session, shared = self.session, self._shared
        key = "restore", session.owner_id, session.group_id, session.workspace_gib
        return shared.once(key, lambda: lifecycle.check_room_to_restore(session, shared.viewer))

    @cached_property
    def new_job(self) -> bool:
        session = self.session
        if not (self._may_work and (session.can_resume or session.job_id)):
            return False
        return not obstacle(lambda: jobs.fit_to(Job(), session, None, self._shared.fleet))

    @property
    def files(self) -> bool:
        return self._would_browse and not self.why_not_files

    @cached_property
    def why_not_files(self) -> str:
        if not self._would_browse:
            return ""
        return obstacle(lambda: file_servers.check_node(folders.of(self.session, self._shared.viewer)))

    @property
    def _may_work(self) -> bool:
        return self.is_own and not obstacle(lambda: admission.check_standing(self.session, self._shared.allowances))

    @property
    def _would_resume(self) -> bool:
        return self.is_own and (self.session.can_resume or self.session.state == State.PARKED)

    @property
    def _would_restart(self) -> bool:
        return self.session.state == State.RUNNING and not self.session.job_id and self._may_work

    @property
    def _would_restore(self) -> bool:
        return self.session.can_restore and not (self.session.is_throwaway or self.session.group.archived_at)

    @property
    def _would_browse(self) -> bool:
        return self.is_own and (self.session.state != State.TERMINATED or self.session.can_restore)

    def _check_resume(self) -> None:
        session, shared = self.session, self._shared
        if session.state == State.PARKED and (run := session.live_run):
            admission.check_return(run, shared.allowances)
            return
        if session.chosen_volumes:
            session = storage_checks.without_lost(session, shared.rights_in(session.group))
        lifecycle.admit_again(session, shared.fleet, shared.allowances)
