"""Whose use a report is about, over which months, and the rows that answer it."""

from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from functools import cached_property

from django.db.models import OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce
from django.utils import timezone

from apps.accounts.models import Group, User
from apps.accounts.scopes import Scope, groups_in
from apps.core.months import Month
from apps.credits.models import SYSTEM_WALLET_ID, Entry, Transfer
from apps.sessions.models import Run

MAX_MONTHS = 24
RUN_PREFIX = "run_"
IS_REIMBURSEMENT = Q(transfer__kind=Transfer.Kind.REIMBURSEMENT)

Subject = Scope | User | None  # None is the whole site.

_EARLIEST_POSTING = timedelta(days=32)  # A charge is never posted this long before its period.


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
        elif self.subject:
            groups = groups_in(self.subject)
        return {group.pk: group for group in groups.select_related("organization")}

    @cached_property
    def boundaries(self) -> list[datetime]:
        """Each moment at which one of the months begins or ends, for any of the groups."""
        zones = {zone_of(self.subject), *(group.zone for group in self.groups.values())}
        return sorted({month.start(zone) for month in [*self.months, self.last + 1] for zone in zones})

    def zone_in(self, group_id: str) -> tzinfo:
        return zone_of(self.groups.get(group_id))

    def month_of(self, moment: datetime, group_id: str) -> Month | None:
        """None if, for this group, the moment is outside the months asked about."""
        month = Month.of(moment, self.zone_in(group_id))
        return month if self.first <= month <= self.last else None

    def postings(self) -> QuerySet[Entry]:
        """Charges, refunds and reimbursements, each on the side of whoever was charged.

        With several zones, `month_of` rules out those at the edges.
        """
        entries = Entry.objects.filter(transfer__kind__in=[*Transfer.BILLED, Transfer.Kind.REIMBURSEMENT])
        entries = entries.exclude(wallet=SYSTEM_WALLET_ID).exclude(IS_REIMBURSEMENT, amount_micros__lt=0)
        if isinstance(self.subject, User):
            entries = entries.filter(wallet__owner=self.subject)
        elif self.subject:
            entries = entries.filter(transfer__group_id__in=self.groups)
        start, end = self.boundaries[0], self.boundaries[-1]
        run = Run.objects.filter(pk=OuterRef("transfer__reference")).order_by()
        return entries.annotate(
            # A charge belongs to the time that it is for. A refund has none, so a closed month stays as it was billed.
            moment=Coalesce("transfer__period_start", "transfer__created_at"),
            gpu_model=Subquery(run.values("offering__gpu_model")),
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
        return runs.filter(session__group__in=groups_in(self.subject)) if self.subject else runs


def zone_of(subject: Subject) -> tzinfo:
    return timezone.get_default_timezone() if subject is None or isinstance(subject, User) else subject.zone
