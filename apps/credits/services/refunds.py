"""An admin giving back a charge."""

from django.db import transaction
from django.db.models import Sum

from apps.accounts.models import Group, User
from apps.accounts.scopes import Scope
from apps.audit import services as audit
from apps.core.amounts import credits_decimal, format_credits
from apps.core.errors import Refusal
from apps.core.locks import Lock, advisory_lock
from apps.credits import levels
from apps.credits.models import Entry, Transfer, Wallet
from apps.credits.services import grants, news
from apps.credits.services.books import open_books
from apps.credits.services.charges import undo_charges
from apps.credits.services.wallets import wallet_of


class MoreThanCharged(Refusal):
    code = "more_than_charged"


def payer_of(charge: Transfer, actor: User) -> Scope | None:
    """The system for a super_admin. Anyone else pays from the level above the wallet, or refunds would make credit."""
    group = Group.objects.filter(pk=charge.group_id).first()
    payer: Scope | None = None
    if group and not actor.is_super_admin:
        payer = group if _charged_wallet(charge).owner_id else group.organization
    levels.check_acts_for(actor, payer)
    return payer


def refundable_micros(charge: Transfer) -> int:
    """What is left of the charge, and of the whole bill that it is part of, which a fault may have lowered."""
    wallet = _charged_wallet(charge)
    entries = wallet.entries.filter(transfer__in=[charge.pk, *charge.refunds.values_list("pk", flat=True)])
    left: int = -entries.aggregate(total=Sum("amount_micros"))["total"]
    return min(left, Entry.objects.paid_for(charge.reference, wallet.pk))


@transaction.atomic
def refund_charge(charge: Transfer, amount_micros: int | None = None, *, note: str = "", actor: User) -> int:
    """The amount, or else all that is left. Returns what was given back."""
    payer = payer_of(charge, actor)
    if amount_micros is not None:
        grants.check_amount(amount_micros)
    if payer:
        advisory_lock(
            Lock.FLEET
        )  # Before its wallet is opened, which a refill that holds this lock may be opening too.
    charged = _charged_wallet(charge)
    if isinstance(payer, Group) and not payer.memberships.working().filter(user=charged.owner).exists():
        raise Refusal(f"{charged} is no longer a member of {payer}, so could not spend its credit. Nothing was paid.")
    wallet_id, source_id = charged.pk, wallet_of(payer).pk
    with open_books([wallet_id, source_id], actor=actor) as books:
        wallet, source, most = books.wallets[wallet_id], books.wallets[source_id], refundable_micros(charge)
        if not 0 < (micros := amount_micros or most) <= most:
            message = f"{format_credits(most)} credits of this charge are left to refund."
            raise MoreThanCharged(message, refundable=credits_decimal(most))
        transfer = Transfer(
            kind=Transfer.Kind.REIMBURSEMENT if payer else Transfer.Kind.REFUND,
            reference=charge.reference,
            group_id=charge.group_id,
            refund_of=charge,
            note=note or charge.note,
        )
        if payer:
            grants.check_funds(source, micros)
            books.pay_down(transfer, source, wallet, micros)
        else:
            undo_charges(books, transfer, wallet, micros)
    audit.record("charge.refund", charge, actor=actor, after={"amount": credits_decimal(micros), "note": note})
    news.tell_holders({wallet: micros}, payer, "refunded", transfer.note)
    return micros


def _charged_wallet(charge: Transfer) -> Wallet:
    return Wallet.objects.get(entries__transfer=charge, entries__amount_micros__lt=0)
