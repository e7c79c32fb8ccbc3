"""Moving credit between wallets, all or nothing and in bulk queries. Callers check who may."""

from collections.abc import Iterable, Mapping

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q

from apps.accounts.models import Archived, User
from apps.core.amounts import MICROS_PER_CREDIT
from apps.core.errors import LimitReached
from apps.core.limits import MAX_BALANCE_CREDITS, MAX_CREDITS
from apps.core.locks import Lock, advisory_lock
from apps.credits import holdings, purses
from apps.credits.errors import InsufficientCredit
from apps.credits.models import SYSTEM_WALLET_ID, Share, Transfer, Wallet
from apps.credits.purses import SYSTEM
from apps.credits.services.books import open_books


def grant(wallets: Iterable[Wallet], amount_micros: int, *, note: str = "", actor: User | None) -> None:
    """Give each wallet the amount from the system."""
    hand_out(Wallet(pk=SYSTEM_WALLET_ID), dict.fromkeys(wallets, amount_micros), note=note, actor=actor)


@transaction.atomic
def deduct(wallets: Iterable[Wallet], amount_micros: int, *, note: str = "", actor: User | None) -> None:
    """Take the amount from each wallet, the system's credit first. Each part goes back to whoever gave it.

    What is on hold is not taken.
    """
    amounts = dict.fromkeys(wallets, amount_micros)
    _check(amounts)
    advisory_lock(Lock.FLEET)  # So that no wallet gets another funder meanwhile.
    given = Share.objects.filter(wallet__in=list(amounts)).values("funder_id")
    funders = {SYSTEM: SYSTEM_WALLET_ID} | {
        each.holder_id: each.pk for each in Wallet.objects.filter(Q(group__in=given) | Q(organization__in=given))
    }
    with open_books([*(wallet.pk for wallet in amounts), *funders.values()], actor=actor) as books:
        for wallet_id, free in holdings.without_holds({each.pk: books.purses[each.pk] for each in amounts}).items():
            wallet = books.wallets[wallet_id]
            if amount_micros > free.total():
                purpose = f"The deduction from {wallet}"
                raise InsufficientCredit(purpose, needed_micros=amount_micros, available_micros=free.total())
            taken = purses.draw(free, amount_micros)
            for funder_id in purses.by_funder(taken):
                transfer = Transfer(kind=Transfer.Kind.DEDUCTION, note=note)
                books.pay_up(transfer, books.wallets[funders[funder_id]], wallet, purses.given_by(funder_id, taken))


def hand_out(source: Wallet, amounts: Mapping[Wallet, int], *, note: str = "", actor: User | None) -> None:
    _check(amounts)
    if source in amounts:
        raise ValidationError("A wallet cannot fund itself.")
    with open_books([source.pk, *(wallet.pk for wallet in amounts)], actor=actor) as books:
        source = books.wallets[source.pk]
        for wallet in books.wallets.values():
            if wallet.group and wallet.group.archived_at:
                raise Archived(wallet.group)
        check_funds(source, sum(amounts.values()))
        for recipient, micros in amounts.items():
            wallet = books.wallets[recipient.pk]
            books.pay_down(Transfer(kind=Transfer.Kind.GRANT, note=note), source, wallet, micros)
            # Not the balance, or the refusal would tell a funder what others gave.
            given = purses.given_by(source.holder_id, books.purses[wallet.pk]).total()
            if given > MAX_BALANCE_CREDITS * MICROS_PER_CREDIT:
                raise LimitReached(f"The wallet of {wallet} would pass the limit of {MAX_BALANCE_CREDITS:,} credits.")


def take_back(
    funder: Wallet, wallets: Iterable[Wallet], amount_micros: int | None = None, *, note: str = "", actor: User | None
) -> dict[Wallet, int]:
    """Take the amount from each, or else all that can be: what the funder gave, unused and not on hold.

    Returns what was taken, and from whom.
    """
    if amount_micros is not None:
        check_amount(amount_micros)
    taken, wallet_ids = {}, {wallet.pk for wallet in wallets}
    with open_books([funder.pk, *wallet_ids], actor=actor) as books:
        funder = books.wallets[funder.pk]
        for wallet_id, free in holdings.without_holds({pk: books.purses[pk] for pk in wallet_ids}).items():
            wallet, unused = books.wallets[wallet_id], purses.given_by(funder.holder_id, free)
            micros = amount_micros or unused.total()
            if micros > unused.total():
                purpose = f"Taking back from {wallet}"
                raise InsufficientCredit(purpose, needed_micros=micros, available_micros=unused.total())
            if micros:
                transfer = Transfer(kind=Transfer.Kind.TAKE_BACK, note=note)
                books.pay_up(transfer, funder, wallet, purses.draw(unused, micros))
                taken[wallet] = micros
    return taken


def check_amount(micros: int) -> None:
    if not 0 < micros <= MAX_CREDITS * MICROS_PER_CREDIT:
        raise ValidationError({"amount": f"Give an amount above 0 and up to {MAX_CREDITS:,}."})


def check_funds(funder: Wallet, micros: int) -> None:
    if not funder.is_system and micros > funder.available_micros:
        purpose = f"Paying this from the wallet of {funder}"
        raise InsufficientCredit(purpose, needed_micros=micros, available_micros=funder.available_micros)


def _check(amounts: Mapping[Wallet, int]) -> None:
    for wallet, micros in amounts.items():
        if wallet.is_system:
            raise ValidationError("The system's wallet is where credit comes from. Choose only others.")
        check_amount(micros)
