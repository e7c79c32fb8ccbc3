"""Holds, charges and their refunds. Each locks the paying wallet first."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime

from django.db import transaction

from apps.core.models import save_all
from apps.credits import holdings, purses
from apps.credits.errors import InsufficientCredit
from apps.credits.models import SYSTEM_WALLET_ID, Entry, Hold, Transfer, Wallet
from apps.credits.purses import Purse, Source
from apps.credits.services.books import Books, open_books


@transaction.atomic
def open_holds(holds: Sequence[Hold], *, purpose: str) -> None:
    """Take all of these unsaved holds in full, or none. For several wallets, the caller holds the fleet lock."""
    wallets = Wallet.objects.locked().in_bulk({hold.wallet_id for hold in holds})
    funds = holdings.funds_of(wallets.values())
    for hold in holds:
        if hold.amount_micros > (available := funds[hold.wallet_id].available_in(hold.group_id)):
            raise InsufficientCredit(purpose, needed_micros=hold.amount_micros, available_micros=available)
        funds[hold.wallet_id].held[hold.group_id] += hold.amount_micros
        wallets[hold.wallet_id].held_micros += hold.amount_micros
    Hold.objects.bulk_create(holds)
    save_all(list(wallets.values()), ["held_micros"])


@transaction.atomic
def hold_up_to(wallet_id: str, reference: str, target_micros: int) -> int:
    """Move a hold as close to the target as the wallet allows, and return what it now holds."""
    wallet = Wallet.objects.locked().get(pk=wallet_id)
    hold = Hold.objects.get(reference=reference)
    room = min(holdings.funds_of([wallet])[wallet_id].spare_in(hold.group_id), wallet.available_micros)
    _resize(hold, wallet, max(0, min(target_micros, hold.amount_micros + room)))
    return hold.amount_micros


@transaction.atomic
def resize_holds(targets: Mapping[str, int]) -> set[str]:
    """Set many holds, by reference, and return those that were set.

    A wallet that cannot cover all of its targets is left as it is. So is one that is locked: since this waits for
    none, it needs no fleet lock.
    """
    holds = Hold.objects.filter(reference__in=targets)
    unlocked = Wallet.objects.filter(pk__in=holds.values("wallet")).select_for_update(skip_locked=True, no_key=True)
    wallets, by_wallet = unlocked.in_bulk(), defaultdict(list)
    for hold in holds.filter(wallet__in=wallets):
        by_wallet[wallets[hold.wallet_id]].append(hold)
    covered, all_funds = {}, holdings.funds_of(wallets.values())
    for wallet, its_holds in by_wallet.items():
        funds = all_funds[wallet.pk]
        for hold in its_holds:
            funds.held[hold.group_id] += targets[hold.pk] - hold.amount_micros
        if funds.covers_its_holds:
            wallet.held_micros = funds.held.total()
            covered[wallet] = its_holds
    resized = [hold for its_holds in covered.values() for hold in its_holds]
    for hold in resized:
        hold.amount_micros = targets[hold.pk]
    save_all(resized, ["amount_micros"])
    save_all(list(covered), ["held_micros"])
    return {hold.pk for hold in resized}


@transaction.atomic
def release(wallet_id: str, reference: str) -> None:
    wallet = Wallet.objects.locked().get(pk=wallet_id)
    if hold := Hold.objects.filter(reference=reference).first():
        _resize(hold, wallet, 0)
        hold.delete()


def charge(
    wallet_id: str, reference: str, amount_micros: int, *, group_id: str = "", note: str, start: datetime, end: datetime
) -> int:
    """Take from the hold, then from what is available, and return how much could be taken."""
    with open_books([wallet_id], actor=None) as books:
        hold = Hold.objects.get(reference=reference)
        _resize(hold, books.wallets[wallet_id], max(0, hold.amount_micros - amount_micros))
        transfer = Transfer(reference=reference, group_id=group_id, note=note, period_start=start, period_end=end)
        return _collect(books, transfer, books.wallets[wallet_id], amount_micros)


def charge_rent(
    wallet_id: str, reference: str, amount_micros: int, *, group_id: str, note: str, start: datetime, end: datetime
) -> int:
    """Without a hold: take from what is available, and return how much could be taken."""
    with open_books([wallet_id], actor=None) as books:
        transfer = Transfer(reference=reference, group_id=group_id, note=note, period_start=start, period_end=end)
        return _collect(books, transfer, books.wallets[wallet_id], amount_micros)


def refund(wallet_id: str, reference: str, amount_micros: int, *, group_id: str = "", note: str) -> None:
    """Give back the amount, but nothing that an admin has given back already."""
    with open_books([wallet_id], actor=None) as books:
        if micros := min(amount_micros, Entry.objects.paid_for(reference, wallet_id)):
            transfer = Transfer(kind=Transfer.Kind.REFUND, reference=reference, group_id=group_id, note=note)
            undo_charges(books, transfer, books.wallets[wallet_id], micros)


def undo_charges(books: Books, transfer: Transfer, wallet: Wallet, micros: int) -> None:
    """From the system, back into the shares that paid for the transfer's reference."""
    paid: Purse = Counter()
    for entry in wallet.entries.filter(transfer__reference=transfer.reference, transfer__kind__in=Transfer.BILLED):
        paid.subtract(entry.purse)
    returned = purses.undraw(paid, micros, first=wallet.first_funder(transfer.group_id))
    books.post(transfer, wallet, returned, books.wallets[SYSTEM_WALLET_ID], Counter({Source(): -returned.total()}))


def _collect(books: Books, transfer: Transfer, wallet: Wallet, amount_micros: int) -> int:
    if taken := min(amount_micros, holdings.available_for(wallet, transfer.group_id)):
        transfer.kind = Transfer.Kind.CHARGE
        books.pay_up(transfer, books.wallets[SYSTEM_WALLET_ID], wallet, books.draw(wallet, taken, transfer.group_id))
    return taken


def _resize(hold: Hold, wallet: Wallet, amount_micros: int) -> None:
    if change := amount_micros - hold.amount_micros:
        hold.amount_micros += change
        wallet.held_micros += change
        hold.save(update_fields=["amount_micros"])
        wallet.save(update_fields=["held_micros"])
