"""The one place where balances, shares and the ledger are written."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from django.db import transaction

from apps.accounts.models import User
from apps.audit import services as audit
from apps.audit.models import AuditEntry
from apps.core.amounts import credits_decimal
from apps.core.locks import Lock, advisory_lock
from apps.core.models import save_all
from apps.credits import holdings, purses
from apps.credits.models import SYSTEM_WALLET_ID, Entry, Share, Transfer, Wallet
from apps.credits.purses import SYSTEM, Purse, Source


@contextmanager
def open_books(wallet_ids: Iterable[str], *, actor: User | None) -> Iterator["Books"]:
    """Lock these wallets, and write in bulk what is posted to them: all of it or, if the block raises, none."""
    to_lock = set(wallet_ids) - {SYSTEM_WALLET_ID}
    with transaction.atomic():
        if len(to_lock) > 1:
            advisory_lock(Lock.FLEET)  # Placement also locks several wallets, in an order of its own.
        books = Books(list(Wallet.objects.locked().with_holders().filter(pk__in=to_lock)), actor)
        yield books
        books.write()


class Books:
    """Locked wallets, as they will be once the transfers posted so far are written. Callers check the amounts."""

    def __init__(self, wallets: list[Wallet], actor: User | None) -> None:
        self.wallets = {SYSTEM_WALLET_ID: Wallet(pk=SYSTEM_WALLET_ID)} | {wallet.pk: wallet for wallet in wallets}
        self.purses = holdings.purses_of(wallets)
        self._actor = actor
        self._transfers: list[Transfer] = []
        self._entries: list[Entry] = []
        self._audit: list[AuditEntry] = []
        self._changed_shares: set[tuple[str, Source]] = set()

    def pay_down(self, transfer: Transfer, funder: Wallet, recipient: Wallet, micros: int) -> None:
        """From a funder to a recipient, whose wallet remembers whose credit it is."""
        drawn = Counter({Source(): micros}) if funder.is_system else self.draw(funder, micros)
        given: Purse = Counter()
        for source, part in drawn.items():
            given[Source(funder.holder_id, source.funder)] += part
        self.post(transfer, recipient, given, funder, _negative(drawn))

    def pay_up(self, transfer: Transfer, funder: Wallet, recipient: Wallet, taken: Purse) -> None:
        """Back to a funder, where it counts again as the credit of whoever gave it to them."""
        returned: Purse = Counter()
        for source, part in taken.items():
            returned[Source(source.origin)] += part
        self.post(transfer, recipient, _negative(taken), funder, returned)

    def draw(self, wallet: Wallet, micros: int, group_id: str = SYSTEM) -> Purse:
        return purses.draw(self.purses[wallet.pk], micros, first=wallet.first_funder(group_id))

    def post(self, transfer: Transfer, wallet: Wallet, change: Purse, funder: Wallet, funder_change: Purse) -> None:
        transfer.clean_fields(exclude=["refund_of"])
        before = wallet.balance_micros
        self._transfers.append(transfer)
        self._enter(transfer, wallet, change)
        self._enter(transfer, funder, funder_change)
        after = {"transfer": transfer.pk, "amount": credits_decimal(change.total())}
        # A funder's admins read its entries, and the whole balance is not theirs to know.
        entry = audit.entry(f"wallet.{transfer.kind}", wallet, actor=self._actor, after=after, scope=funder.holder)
        entry.group_id = wallet.group_id or entry.group_id  # A group's admins see what reaches or leaves its wallet.
        if funder.is_system:
            entry.before = {"balance": credits_decimal(before)}
            entry.after = after | {"balance": credits_decimal(wallet.balance_micros)}
        self._audit.append(entry)

    def write(self) -> None:
        changed = {entry.wallet_id for entry in self._entries} - {SYSTEM_WALLET_ID}
        save_all([self.wallets[wallet_id] for wallet_id in changed], ["balance_micros"])
        Share.objects.bulk_create(
            [
                Share(wallet_id=pk, funder_id=s.funder, origin_id=s.origin, left_micros=self.purses[pk][s])
                for pk, s in self._changed_shares
            ],
            update_conflicts=True,
            unique_fields=["wallet", "funder_id", "origin_id"],
            update_fields=["left_micros"],
        )
        Transfer.objects.bulk_create(self._transfers)
        Entry.objects.bulk_create(self._entries)
        audit.record_all(self._audit)

    def _enter(self, transfer: Transfer, wallet: Wallet, change: Purse) -> None:
        entry = Entry(transfer_id=transfer.pk, wallet_id=wallet.pk, amount_micros=change.total())
        if not wallet.is_system:
            wallet.balance_micros += entry.amount_micros
            self.purses[wallet.pk].update(change)
            shared = [source for source in change if source.funder != SYSTEM]
            self._changed_shares.update((wallet.pk, source) for source in shared)
            entry.balance_after_micros = wallet.balance_micros
            entry.shares = [[*source, change[source]] for source in shared]
        self._entries.append(entry)


def _negative(purse: Purse) -> Purse:
    return Counter({source: -micros for source, micros in purse.items()})
