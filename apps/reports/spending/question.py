"""Whose use a report is about, over which months, and the rows that answer it."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple

from django.db.models import Case, OuterRef, Q, QuerySet, Subquery, Value, When
from django.db.models.functions import Coalesce
from django.utils import timezone

from apps.accounts.models import Group, Organization, User
from apps.accounts.scopes import Scope
from apps.core.months import Month
from apps.credits.models import SYSTEM_WALLET_ID, Entry, Transfer
from apps.reports.models import GroupMove
from apps.sessions.bookings.models import BOOKING_PREFIX, Booking
from apps.sessions.models import Run

MAX_MONTHS = 24
SESSION, STORAGE, BOOKING = "session", "storage", "booking"  # What a posting is for.
IS_REIMBURSEMENT = Q(transfer__kind=Transfer.Kind.REIMBURSEMENT)

Subject = Scope | User | None  # None is the whole site.

_EARLIEST_POSTING = timedelta(days=32)  # A charge is never posted this long before its period.
_FIRST_MOMENT, _LAST_MOMENT = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)


class Period(NamedTuple):
    """As much of a month as a group spent in one organization."""

    month: Month
    start: datetime
    end: datetime
    organization: Organization | None


@dataclass(frozen=True)
class Question:
    subject: Subject
    first: Month
    last: Month

    @cached_property
    def months(self) -> list[Month]:
        return [month for count in range(MAX_MONTHS) if (month := self.first + count) <= self.last]

    @cached_property
    def groups(self) -> dict[str, Group]:
        """Every group in which a cost can have arisen."""
        groups = Group.objects.all()
        if isinstance(self.subject, User):
            paid_in = Entry.objects.filter(wallet__owner=self.subject).values("transfer__group_id")
            groups = groups.filter(Q(pk__in=paid_in) | Q(pk__in=self.subject.sessions.values("group")))
        elif isinstance(self.subject, Organization):
            left = GroupMove.objects.filter(former_organization=self.subject).values("group")
            groups = groups.filter(Q(organization=self.subject) | Q(pk__in=left))
        elif self.subject:
            groups = self.subject.all_groups()
        return {group.pk: group for group in groups.select_related("organization")}

    @cached_property
    def periods(self) -> dict[str, list[Period]]:
        """By group id, in order. An organization's question has only the time that each group was in it."""
        moves = defaultdict(list)
        for move in GroupMove.objects.select_related("former_organization").order_by("moved_at", "pk"):
            moves[move.group_id].append(move)
        periods_in = cache(self._whole_months)
        found = {"": periods_in(None)}  # For a posting that names no group.
        for pk, group in self.groups.items():
            organizations = [*(move.former_organization for move in moves[pk]), group.organization]
            tenures = pairwise([_FIRST_MOMENT, *(move.moved_at for move in moves[pk]), _LAST_MOMENT])
            found[pk] = [
                Period(month, max(start, since), min(end, until), organization)
                for organization, (since, until) in zip(organizations, tenures, strict=True)
                if organization == self.subject or not isinstance(self.subject, Organization)
                for month, start, end, _ in periods_in(organization)
                if max(start, since) < min(end, until)
            ]
        return found

    @cached_property
    def boundaries(self) -> list[datetime]:
        """Each moment at which a period begins or ends, for any of the groups."""
        return sorted(
            {moment for each in self.periods.values() for _, start, end, _ in each for moment in (start, end)}
        )

    def period_of(self, moment: datetime, group_id: str) -> Period | None:
        """None if, for this group, the moment is outside what is asked about."""
        periods = self.periods.get(group_id, self.periods[""])
        return next((period for period in periods if period.start <= moment < period.end), None)

    def _whole_months(self, organization: Organization | None) -> list[Period]:
        zone = zone_of(organization)
        return [Period(month, month.start(zone), month.end(zone), organization) for month in self.months]

    def postings(self) -> QuerySet[Entry]:
        """Charges, refunds and reimbursements, each on the side of whoever was charged.

        With several zones, or a group that has moved, `period_of` rules some of them out.
        """
        entries = Entry.objects.filter(transfer__kind__in=[*Transfer.BILLED, Transfer.Kind.REIMBURSEMENT])
        entries = entries.exclude(wallet=SYSTEM_WALLET_ID).exclude(IS_REIMBURSEMENT, amount_micros__lt=0)
        if isinstance(self.subject, User):
            entries = entries.filter(wallet__owner=self.subject)
        elif self.subject:
            entries = entries.filter(transfer__group_id__in=self.groups)
        start, end = self.boundaries[0], self.boundaries[-1]
        run, booking = (
            rows.filter(pk=OuterRef("transfer__reference")).order_by() for rows in (Run.objects, Booking.objects)
        )
        is_run, is_booking = (Q(transfer__reference__startswith=prefix) for prefix in ("run_", BOOKING_PREFIX))
        return entries.annotate(
            # A charge belongs to the time that it is for. A refund has none, so a closed month stays as it was billed.
            moment=Coalesce("transfer__period_start", "transfer__created_at"),
            item=Case(When(is_run, Value(SESSION)), When(is_booking, Value(BOOKING)), default=Value(STORAGE)),
            gpu_model=Case(
                When(is_booking, Subquery(booking.values("offering__gpu_model"))),
                default=Subquery(run.values("offering__gpu_model")),
            ),
        ).filter(
            # Not by `moment`: PostgreSQL would expect few rows, and sort the whole month for each batch of a bill.
            Q(transfer__period_start__gte=start, transfer__period_start__lt=end)
            | Q(transfer__period_start=None, transfer__created_at__gte=start, transfer__created_at__lt=end),
            transfer__created_at__gte=start - _EARLIEST_POSTING,  # Lets an index skip the years before.
        )

    def runs(self) -> QuerySet[Run]:
        runs = Run.objects.filter(ready_at__lt=self.boundaries[-1]).exclude(stopped_at__lt=self.boundaries[0])
        if isinstance(self.subject, User):
            return runs.filter(session__owner=self.subject)
        return runs.filter(session__group__in=self.groups) if self.subject else runs


def zone_of(subject: Subject) -> tzinfo:
    return timezone.get_default_timezone() if subject is None or isinstance(subject, User) else subject.zone
