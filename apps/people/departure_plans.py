"""What people lose with a membership or an account. The services carry these out. Nothing is written."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Exists, OuterRef, QuerySet, Sum

from apps.accounts.models import ADMIN_ROLES, WORKING_ROLES, ApiToken, Membership, User
from apps.core.amounts import format_rough_credits
from apps.core.plans import Consequence, comfort, loss, remark
from apps.core.wording import counted, listed
from apps.credits.models import Share
from apps.sessions.bookings.models import Booking
from apps.sessions.models import Job, Session, SessionQuerySet
from apps.sessions.states import ACTIVE_STATES, ENDED_STATES
from apps.storage.models import Volume


@dataclass(frozen=True)
class RemovalPlan:
    memberships: Sequence[Membership]
    actor: User | None

    @property
    def consequences(self) -> list[Consequence]:
        """Addressed to the person, if they are leaving by themselves."""
        is_own = all(row.user == self.actor for row in self.memberships)
        they, their = ("You", "Your") if is_own else ("They", "Their")
        said = [] if is_own else [remark(f"These are removed, and told: {listed(self._addresses, 20)}.")]
        if admins := sorted({row.user.email for row in self.memberships if row.role in ADMIN_ROLES}):
            said.append(
                loss("You stop being its admin.") if is_own else loss("Admins among them:", f"{listed(admins)}.")
            )
        sessions = Session.objects.filter(self._held_by("owner", "group")).exclude(state__in=ENDED_STATES)
        if active := sessions.filter(state__in=ACTIVE_STATES).count():
            notice = "Those that run get a minute's notice to save, and those that wait leave the queue."
            said.append(loss(f"{counted(active, 'session')} will pause.", notice))
        if jobs := Job.objects.unfinished().filter(self._held_by("session__owner", "session__group")).count():
            said.append(loss(f"{counted(jobs, 'job')} will not finish."))
        if bookings := Booking.objects.upcoming().filter(self._held_by("owner", "group")).count():
            said.append(loss(f"{counted(bookings, 'booking')} will be cancelled,", "at no cost for the time to come."))
        volumes = Volume.objects.live().without_caches().filter(self._held_by("owner", "group")).count()
        if (workspaces := sessions.filter(is_throwaway=False).count()) or volumes:
            kept = f"{counted(workspaces, 'workspace')} and {counted(volumes, 'personal volume')}, at no cost"
            rest = f"{they} can still download the files, but cannot resume a session without joining again."
            said.append(comfort(f"{their} files are kept:", f"{kept}. {rest}"))
        if any(row.group_id and row.role in WORKING_ROLES for row in self.memberships):
            said.append(self._of_credit(their))
        return said

    def _of_credit(self, their: str) -> Consequence:
        shares = Share.objects.filter(self._held_by("wallet__owner", "funder_id"))
        if not (unused := shares.aggregate(left=Sum("left_micros", default=0))["left"]):
            return remark(f"No credit moves: none of the group's is left in {their.lower()} hands.")
        rest = f"less what sessions use until they stop. {their} other credit stays."
        return loss(f"{format_rough_credits(unused)} unused credits go back to the group,", rest)

    @property
    def _addresses(self) -> list[str]:
        return sorted({row.user.email for row in self.memberships})

    def _held_by(self, user: str, group: str) -> Exists:
        ended = Membership.objects.filter(pk__in=[row.pk for row in self.memberships], role__in=WORKING_ROLES)
        return Exists(ended.filter(user=OuterRef(user), group=OuterRef(group)))


@dataclass(frozen=True)
class DisablingPlan:
    user: User
    sessions: SessionQuerySet
    tokens: QuerySet[ApiToken]

    @property
    def consequences(self) -> list[Consequence]:
        said = [loss("They cannot sign in,", "and are signed out everywhere.")]
        if sessions := self.sessions.count():
            said.append(loss(f"{counted(sessions, 'session')} will pause at once,", "with no notice. Memory is lost."))
        if jobs := Job.objects.unfinished().filter(session__owner=self.user).count():
            said.append(loss(f"{counted(jobs, 'job')} will not finish."))
        if tokens := self.tokens.count():
            said.append(loss(f"{counted(tokens, 'API token')} will be revoked,", "even if you enable them again."))
        if bookings := Booking.objects.upcoming().filter(owner=self.user).count():
            said.append(loss(f"{counted(bookings, 'booking')} will be cancelled."))
        return [*said, comfort("Their files, credit and memberships are kept.")]


def plan_disabling(user: User) -> DisablingPlan:
    sessions = Session.objects.filter(owner=user, state__in=ACTIVE_STATES)
    return DisablingPlan(user, sessions, user.tokens.filter(revoked_at=None))
