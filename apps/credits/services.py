"""Every write to a wallet, a hold or the ledger. Each locks the person's wallet first."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from http import HTTPStatus

from django.core.exceptions import ValidationError
from django.db import transaction

from apps.accounts.models import User
from apps.audit import services as audit
from apps.core.amounts import MICROS_PER_CREDIT, credits_decimal, format_credits
from apps.core.errors import LimitReached, Refusal
from apps.core.limits import MAX_BALANCE_CREDITS, MAX_CREDITS
from apps.core.locks import Lock, take_turn
from apps.core.models import save_all
from apps.credits.models import SYSTEM_WALLET_ID, Entry, Hold, Transfer, Wallet


class InsufficientCredit(Refusal):
    code = "insufficient_credit"
    status = HTTPStatus.PAYMENT_REQUIRED

    def __init__(self, purpose: str, *, needed_micros: int, available_micros: int) -> None:
        super().__init__(
            f"{purpose} takes {format_credits(needed_micros)} credits, "
            f"but only {format_credits(available_micros)} are available.",
            needed=credits_decimal(needed_micros),
            available=credits_decimal(available_micros),
        )


def wallet_of(user: User) -> Wallet:
    return Wallet.objects.get_or_create(owner=user)[0]


def wallet_ids_of(users: Collection[User]) -> dict[str, str]:
    """By the id of the owner."""
    found = dict(Wallet.objects.filter(owner__in=users).values_list("owner", "pk"))
    return {user.pk: found.get(user.pk) or wallet_of(user).pk for user in users}


@transaction.atomic
def grant(wallets: Iterable[Wallet], amount_micros: int, *, note: str = "", actor: User | None) -> None:
    """Give each wallet the amount, or none of them."""
    for wallet in _lock_for_adjustment(wallets, amount_micros):
        if wallet.balance_micros + amount_micros > MAX_BALANCE_CREDITS * MICROS_PER_CREDIT:
            raise LimitReached(f"The wallet of {wallet} would pass the limit of {MAX_BALANCE_CREDITS:,} credits.")
        _post(Transfer(kind=Transfer.Kind.GRANT, note=note), wallet, amount_micros, actor=actor)


@transaction.atomic
def deduct(wallets: Iterable[Wallet], amount_micros: int, *, note: str = "", actor: User | None) -> None:
    """Take the amount from each wallet, or from none of them. What is on hold is not taken."""
    for wallet in _lock_for_adjustment(wallets, amount_micros):
        if amount_micros > wallet.available_micros:
            purpose = f"The deduction from {wallet}"
            raise InsufficientCredit(purpose, needed_micros=amount_micros, available_micros=wallet.available_micros)
        _post(Transfer(kind=Transfer.Kind.DEDUCTION, note=note), wallet, -amount_micros, actor=actor)


@transaction.atomic
def open_holds(holds: Sequence[Hold], *, purpose: str) -> None:
    """Take all of these unsaved holds in full, or none. For several wallets, the caller holds the fleet lock."""
    wallets = Wallet.objects.locked().in_bulk({hold.wallet_id for hold in holds})
    for hold in holds:
        wallet = wallets[hold.wallet_id]
        if hold.amount_micros > (available := wallet.available_micros):
            raise InsufficientCredit(purpose, needed_micros=hold.amount_micros, available_micros=available)
        wallet.held_micros += hold.amount_micros
    Hold.objects.bulk_create(holds)
    save_all(list(wallets.values()), ["held_micros"])


@transaction.atomic
def hold_up_to(wallet_id: str, reference: str, target_micros: int) -> int:
    """Move a hold as close to the target as the wallet allows, and return what it now holds."""
    wallet = Wallet.objects.locked().get(pk=wallet_id)
    hold, _ = Hold.objects.get_or_create(reference=reference, defaults={"wallet": wallet, "amount_micros": 0})
    _resize(hold, wallet, min(target_micros, hold.amount_micros + wallet.available_micros))
    return hold.amount_micros


@transaction.atomic
def release(wallet_id: str, reference: str) -> None:
    wallet = Wallet.objects.locked().get(pk=wallet_id)
    if hold := Hold.objects.filter(reference=reference).first():
        _resize(hold, wallet, 0)
        hold.delete()


@transaction.atomic
def charge(wallet_id: str, reference: str, amount_micros: int, *, note: str, start: datetime, end: datetime) -> int:
    """Take from the hold, then from what is available, and return how much could be taken."""
    wallet = Wallet.objects.locked().get(pk=wallet_id)
    hold = Hold.objects.get(reference=reference)
    _resize(hold, wallet, max(0, hold.amount_micros - amount_micros))
    if taken := min(amount_micros, wallet.available_micros):
        transfer = Transfer(
            kind=Transfer.Kind.CHARGE, reference=reference, note=note, period_start=start, period_end=end
        )
        _post(transfer, wallet, -taken, actor=None)
    return taken


@transaction.atomic
def refund(wallet_id: str, reference: str, amount_micros: int, *, note: str) -> None:
    wallet = Wallet.objects.locked().get(pk=wallet_id)
    _post(Transfer(kind=Transfer.Kind.REFUND, reference=reference, note=note), wallet, amount_micros, actor=None)


def _lock_for_adjustment(wallets: Iterable[Wallet], amount_micros: int) -> Iterable[Wallet]:
    wallet_ids = {wallet.pk for wallet in wallets}
    if SYSTEM_WALLET_ID in wallet_ids:
        raise ValidationError("The system's wallet is the other side of every transfer. Choose only people's.")
    if not 0 < amount_micros <= MAX_CREDITS * MICROS_PER_CREDIT:
        raise ValidationError({"amount": f"Give an amount above 0 and up to {MAX_CREDITS:,}."})
    if len(wallet_ids) > 1:
        take_turn(Lock.FLEET)  # Placement also locks several wallets, in an order of its own.
    return Wallet.objects.locked().filter(pk__in=wallet_ids)


def _resize(hold: Hold, wallet: Wallet, amount_micros: int) -> None:
    if change := amount_micros - hold.amount_micros:
        hold.amount_micros += change
        wallet.held_micros += change
        hold.save(update_fields=["amount_micros"])
        wallet.save(update_fields=["held_micros"])


def _post(transfer: Transfer, wallet: Wallet, amount_micros: int, *, actor: User | None) -> None:
    """Move credit from the system's wallet to a person's, or back if the amount is negative."""
    before = wallet.balance_micros
    wallet.balance_micros += amount_micros
    wallet.save(update_fields=["balance_micros"])
    transfer.clean_fields()
    transfer.save()
    own = Entry(
        transfer=transfer,
        wallet=wallet,
        amount_micros=amount_micros,
        balance_after_micros=wallet.balance_micros,
    )
    Entry.objects.bulk_create([own, Entry(transfer=transfer, wallet_id=SYSTEM_WALLET_ID, amount_micros=-amount_micros)])
    audit.record(
        f"wallet.{transfer.kind}",
        wallet,
        actor=actor,
        before={"balance": credits_decimal(before)},
        after={"balance": credits_decimal(wallet.balance_micros), "transfer": transfer.pk},
    )
