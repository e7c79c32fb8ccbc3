"""A person's credit by where it can be spent, for showing."""

from dataclasses import dataclass

from apps.accounts.models import Group
from apps.credits import holdings
from apps.credits.models import Refill, Wallet
from apps.credits.purses import SYSTEM


@dataclass(frozen=True)
class UsableCredit:
    group: Group | None  # None is the system's, which pays anywhere.
    balance_micros: int  # Of what it gave.
    available_micros: int  # For work in it, the system's credit included.
    refill: Refill | None = None


def by_group(wallet: Wallet) -> list[UsableCredit]:
    """The groups that have credit in it, and then the system."""
    funds = holdings.funds_of([wallet])[wallet.pk]
    groups = list(Group.objects.filter(pk__in=list(funds.given.keys() - {SYSTEM})))
    refills = {each.group_id: each for each in Refill.objects.with_scopes().filter(group__in=groups, from_above=False)}
    return [
        *(UsableCredit(g, funds.given[g.pk], funds.available_in(g.pk), refills.get(g.pk)) for g in groups),
        UsableCredit(None, funds.given[SYSTEM], funds.available_in(SYSTEM)),
    ]
