"""Reading what is left in wallets of each funder's credit."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from django.db.models import Q, Sum

from apps.accounts.models import Group
from apps.credits import purses
from apps.credits.models import Entry, Hold, Refill, Share, Transfer, Wallet
from apps.credits.purses import SYSTEM, Funds, Purse, Source


class HandedOut(NamedTuple):
    """What has become of all that a group or an organization ever granted."""

    total_micros: int
    left_micros: int
    returned_micros: int

    @property
    def used_micros(self) -> int:
        return self.total_micros - self.left_micros - self.returned_micros


def books_of(funder: Wallet) -> HandedOut:
    kinds = Transfer.Kind
    down = Q(amount_micros__lt=0, transfer__kind__in=[kinds.GRANT, kinds.REIMBURSEMENT])
    back = Q(amount_micros__gt=0, transfer__kind__in=[kinds.TAKE_BACK, kinds.DEDUCTION])
    moved = Entry.objects.filter(wallet=funder.pk).aggregate(
        down=Sum("amount_micros", filter=down, default=0), back=Sum("amount_micros", filter=back, default=0)
    )
    left = Share.objects.filter(funder_id=funder.holder_id).aggregate(total=Sum("left_micros", default=0))["total"]
    return HandedOut(-moved["down"], left, moved["back"])


def purses_of(wallets: Collection[Wallet]) -> dict[str, Purse]:
    """By the id of the wallet."""
    found = {wallet.pk: Counter({Source(): wallet.balance_micros}) for wallet in wallets}
    shares = Share.objects.filter(wallet__in=list(found), left_micros__gt=0)
    for wallet_id, funder, origin, left in shares.values_list("wallet", "funder_id", "origin_id", "left_micros"):
        found[wallet_id][Source(funder, origin)] = left
        found[wallet_id][Source()] -= left
    return found


def funds_of(wallets: Collection[Wallet]) -> dict[str, Funds]:
    """By the id of the wallet."""
    held = _held_by_group([wallet.pk for wallet in wallets if wallet.held_micros])
    return {pk: Funds(purses.by_funder(purse), held[pk]) for pk, purse in purses_of(wallets).items()}


def available_for(wallet: Wallet, group_id: str) -> int:
    """What it can pay of a cost that arises in this group."""
    return funds_of([wallet])[wallet.pk].available_in(wallet.first_funder(group_id))


def without_holds(by_wallet: dict[str, Purse]) -> dict[str, Purse]:
    held = _held_by_group(list(by_wallet))
    return {wallet_id: purses.not_on_hold(purse, held[wallet_id]) for wallet_id, purse in by_wallet.items()}


@dataclass(frozen=True)
class UsableCredit:
    """A person's credit by where it can be spent, for showing."""

    group: Group | None  # None is the system's, which pays anywhere.
    balance_micros: int  # Of what it gave.
    available_micros: int  # For work in it, the system's credit included.
    refill: Refill | None = None


def usable_by_group(wallet: Wallet) -> list[UsableCredit]:
    """The groups that have credit in it, and then the system."""
    funds = funds_of([wallet])[wallet.pk]
    groups = list(Group.objects.filter(pk__in=list(funds.given.keys() - {SYSTEM})))
    refills = {each.group_id: each for each in Refill.objects.with_scopes().filter(group__in=groups, from_above=False)}
    return [
        *(UsableCredit(g, funds.given[g.pk], funds.available_in(g.pk), refills.get(g.pk)) for g in groups),
        UsableCredit(None, funds.given[SYSTEM], funds.available_in(SYSTEM)),
    ]


def _held_by_group(wallet_ids: list[str]) -> defaultdict[str, Counter[str]]:
    held: defaultdict[str, Counter[str]] = defaultdict(Counter)
    holds = Hold.objects.filter(wallet__in=wallet_ids).values_list("wallet", "group_id")
    for wallet_id, group_id, micros in holds.annotate(Sum("amount_micros")):
        held[wallet_id][group_id] = micros
    return held
