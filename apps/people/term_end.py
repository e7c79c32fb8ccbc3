"""What the end of a group's term does. The preview shows it, and `services.terms` carries it out."""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cached_property
from typing import Any

from django.db.models import Q, QuerySet, Sum
from django.utils import timezone

from apps.accounts.models import Group, Membership, Role, kept_after_term
from apps.core.amounts import format_rough_credits
from apps.core.months import Month
from apps.core.plans import Consequence, comfort, loss, remark
from apps.core.wording import END_OF_DAY, counted, listed
from apps.credits.models import SYSTEM_WALLET_ID, CreditRequest, Entry, Refill, Share, Transfer
from apps.credits.services.wallets import peek
from apps.fleet.models import NodePool
from apps.people.models import Invitation
from apps.reports.spending.question import MAX_MONTHS
from apps.sessions.bookings.models import Booking
from apps.sessions.collecting.models import Collection
from apps.sessions.models import Session, Sweep
from apps.sessions.states import ENDED_STATES, UNFINISHED_JOB_STATES
from apps.storage.models import Volume


@dataclass(frozen=True)
class TermEndPlan:
    """Each list is read when it is asked for, so it holds what is still to be ended."""

    group: Group
    ends_at: datetime

    @property
    def files_kept_until(self) -> datetime:
        return self.ends_at + kept_after_term()

    @property
    def memberships(self) -> QuerySet[Membership]:
        return self.group.memberships.exclude(role=Role.GROUP_ADMIN)

    @property
    def invitations(self) -> QuerySet[Invitation]:
        return Invitation.objects.unanswered().filter(group=self.group)

    @property
    def sessions(self) -> QuerySet[Session]:
        return self.group.sessions.exclude(state__in=ENDED_STATES)

    @property
    def sweeps(self) -> QuerySet[Sweep]:
        return Sweep.objects.filter(session__group=self.group, state__in=UNFINISHED_JOB_STATES, is_called_off=False)

    @property
    def bookings(self) -> QuerySet[Booking]:
        return Booking.objects.upcoming().filter(group=self.group, ends_at__gt=self.ends_at)

    @property
    def refills(self) -> QuerySet[Refill]:
        return Refill.objects.of(self.group)

    @property
    def credit_requests(self) -> QuerySet[CreditRequest]:
        return CreditRequest.objects.pending().filter(group=self.group)

    @property
    def volumes(self) -> QuerySet[Volume]:
        return self.group.volumes.live().without_caches()

    @property
    def pools(self) -> QuerySet[NodePool]:
        return NodePool.objects.filter(Q(group=self.group) | Q(passed_to=self.group))

    @property
    def unfinished_collections(self) -> QuerySet[Collection]:
        return Collection.objects.kept().filter(group=self.group, finished_at=None)

    @cached_property
    def members_credit_micros(self) -> int:
        return int(Share.objects.filter(funder_id=self.group.pk).aggregate(left=Sum("left_micros", default=0))["left"])

    @cached_property
    def wallet_micros(self) -> int:
        return peek(self.group).balance_micros

    @property
    def consequences(self) -> list[Consequence]:
        group, days = self.group, kept_after_term().days
        found = [
            comfort(
                "Everyone is told at once, and reminded a day before.",
                "They get a page for downloading their files. Until the end, work goes on and you can call it off.",
            ),
            loss(
                f"{_subject(self.memberships, 'membership', 'ends', 'end')}.",
                "Leads stay, to read. Invitations and requests for credit that are still open are closed.",
            ),
        ]
        if self.sessions.exists():
            detail = (
                f"Jobs are cancelled. Owners can download their files for {days} more days, and then they are erased."
            )
            found.append(loss(f"{_subject(self.sessions, 'session')} terminated.", detail))
        if names := list(self.volumes.values_list("name", flat=True)):
            detail = f"Until then they can only be downloaded, and cost no rent: {listed(names)}."
            if personal := self.volumes.exclude(owner=None).count():
                detail += f" That includes {counted(personal, 'personal volume')}."
            found.append(loss(f"{_subject(self.volumes, 'volume')} erased {days} days after the end.", detail))
        if self.bookings.exists():
            found.append(loss(f"{_subject(self.bookings, 'booking')} cancelled.", "That costs nothing."))
        if self.refills.exists():
            found.append(remark("Monthly refills stop."))
        if total := self.members_credit_micros + self.wallet_micros:
            detail = (
                f"That is today's figure: {format_rough_credits(self.members_credit_micros)} with its people, and "
                f"{format_rough_credits(self.wallet_micros)} in its wallet."
            )
            detail += " Next term starts with the part that the system gave."
            found.append(loss(f"{format_rough_credits(total)} credits go back to whoever funded {group}.", detail))
        if pools := list(self.pools.values_list("name", flat=True)):
            found.append(
                remark(f"Its nodes ({listed(pools)}) wait for next term, unless an admin gives them to others.")
            )
        detail = "Its leads can still download its bill and its collected work, and start next term from a copy."
        return [*found, comfort(f"{group} is archived for good.", detail)]


def end_of(last_day: date, group: Group) -> datetime:
    return datetime.combine(last_day, END_OF_DAY, group.zone).astimezone(UTC)


def spent_micros(group: Group) -> int:
    """All that was ever charged for work in it, less refunds."""
    billed = Entry.objects.filter(
        wallet=SYSTEM_WALLET_ID, transfer__group_id=group.pk, transfer__kind__in=Transfer.BILLED
    )
    return int(billed.aggregate(total=Sum("amount_micros", default=0))["total"])


def bill_periods(group: Group) -> list[tuple[Month, Month]]:
    """Its whole life, in stretches that one bill can cover. A refund may come long after the end."""
    latest = Transfer.objects.filter(group_id=group.pk).order_by("-created_at").values_list("created_at", flat=True)
    end = max([group.archived_at or timezone.now(), *latest[:1]])
    first, last, periods = Month.of(group.created_at, group.zone), Month.of(end, group.zone), []
    while first <= last:
        periods.append((first, min(first + (MAX_MONTHS - 1), last)))
        first += MAX_MONTHS
    return periods


def _subject(rows: QuerySet[Any], noun: str, one: str = "is", many: str = "are") -> str:
    count = rows.count()
    return f"{counted(count, noun)} {one if count == 1 else many}"
