"""What must hold of the ledger by itself. Each breach is yielded as a sentence."""

from collections import Counter
from collections.abc import Iterator

from django.db.models import Count, F, Q, Sum

from apps.core.amounts import format_credits
from apps.credits.models import SYSTEM_WALLET_ID, Entry, Hold, Share, Transfer, Wallet


def breaches() -> Iterator[str]:
    yield from _unbalanced_transfers()
    yield from _wrong_wallets()
    yield from _broken_statements()
    yield from _wrong_shares()
    yield from _excessive_refunds()


def _unbalanced_transfers() -> Iterator[str]:
    if total := Entry.objects.aggregate(total=Sum("amount_micros", default=0))["total"]:
        yield f"All entries sum to {format_credits(total)}, not to zero."
    transfers = Transfer.objects.annotate(total=Sum("entries__amount_micros", default=0), sides=Count("entries"))
    for pk, sides, total in transfers.filter(~Q(total=0) | ~Q(sides=2)).values_list("pk", "sides", "total"):
        yield f"Transfer {pk} has {sides} entries, which sum to {format_credits(total)}."


def _wrong_wallets() -> Iterator[str]:
    entered = dict(Entry.objects.order_by().values_list("wallet").annotate(Sum("amount_micros")))
    held = dict(Hold.objects.values_list("wallet").annotate(Sum("amount_micros")))
    for wallet in Wallet.objects.exclude(pk=SYSTEM_WALLET_ID).iterator():
        balance, on_hold = format_credits(wallet.balance_micros), format_credits(wallet.held_micros)
        if wallet.balance_micros != (total := entered.get(wallet.pk, 0)):
            yield f"Wallet {wallet.pk} has a balance of {balance}, but its entries sum to {format_credits(total)}."
        if wallet.held_micros != (total := held.get(wallet.pk, 0)):
            yield f"Wallet {wallet.pk} has {on_hold} on hold, but its holds sum to {format_credits(total)}."
        if not 0 <= wallet.held_micros <= wallet.balance_micros:
            yield f"Wallet {wallet.pk} has {on_hold} on hold, outside its balance of {balance}."


def _broken_statements() -> Iterator[str]:
    balances: dict[str, int | None] = {}
    entries = Entry.objects.exclude(wallet=SYSTEM_WALLET_ID).order_by("pk")
    for entry in entries.iterator():
        if entry.balance_after_micros != (balances.get(entry.wallet_id) or 0) + entry.amount_micros:
            yield f"Wallet {entry.wallet_id}'s running balance does not add up at transfer {entry.transfer_id}."
        balances[entry.wallet_id] = entry.balance_after_micros


def _wrong_shares() -> Iterator[str]:
    entered: Counter[tuple[str, str, str]] = Counter()
    for wallet_id, changes in Entry.objects.exclude(shares=[]).order_by().values_list("wallet", "shares").iterator():
        for funder, origin, micros in changes:
            entered[wallet_id, funder, origin] += micros
    shares = Share.objects.values_list("wallet", "funder_id", "origin_id", "left_micros")
    kept = Counter({share[:3]: share[3] for share in shares.iterator()})
    for key in sorted({*kept, *entered}):
        if kept[key] != entered[key]:
            left, total = format_credits(kept[key]), format_credits(entered[key])
            yield f"Wallet {key[0]} has {left} left from {key[1]}, but its entries leave {total}."
    totals = Share.objects.values_list("wallet").annotate(shared=Sum("left_micros"))
    for wallet_id, shared in totals.filter(shared__gt=F("wallet__balance_micros")).values_list("wallet", "shared"):
        yield f"Wallet {wallet_id} has shares of {format_credits(shared)}, which is more than its balance."


def _excessive_refunds() -> Iterator[str]:
    refunded = Transfer.objects.exclude(refund_of=None).values("reference")
    entries = Entry.objects.filter(transfer__reference__in=refunded).exclude(wallet=SYSTEM_WALLET_ID).order_by()
    totals = entries.values_list("transfer__reference", "wallet").annotate(total=Sum("amount_micros"))
    for reference, wallet_id, total in totals.filter(total__gt=0):
        yield f"Wallet {wallet_id} was refunded {format_credits(total)} more than it was charged for {reference}."
