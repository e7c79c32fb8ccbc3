"""Monthly refills. An organization's and its groups' happen in one transaction, and each in full or not at all."""

from datetime import timedelta
from datetime import timezone as fixed_zone
from itertools import groupby

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from apps.accounts.models import Group, Organization, User
from apps.accounts.scopes import Scope
from apps.audit import services as audit
from apps.core.amounts import credits_decimal, format_credits, format_rough_credits
from apps.core.locks import Lock, advisory_lock
from apps.core.months import Month
from apps.core.tasks import for_each
from apps.credits import holdings, levels, purses
from apps.credits.models import Refill, Wallet
from apps.credits.models.monthly import first_day
from apps.credits.services import grants, news, rules
from apps.credits.services.wallets import peek, wallet_of, wallets_of

EARLIEST_ZONE = fixed_zone(timedelta(hours=14))
RETRY_AFTER = timedelta(hours=1)  # What a waiting refill takes also falls when people leave or are granted credit.


@transaction.atomic
def set_refill(scope: Scope, *, from_above: bool = False, amount_micros: int, mode: str, actor: User) -> Refill:
    """It first happens when the next month begins."""
    refill = rules.set_rule(Refill, scope, from_above=from_above, amount_micros=amount_micros, mode=mode, actor=actor)
    if refill.is_waiting:  # On its new terms it may be affordable.
        refill.retry_at = timezone.now()
        refill.save(update_fields=["retry_at"])
    return refill


def run_due() -> None:
    latest_month = first_day(Month.of(timezone.now(), EARLIEST_ZONE))
    candidates = Refill.objects.with_scopes().filter(Q(month_began__lt=latest_month) | Q(needed_micros__gt=0))
    due = (refill.scope for refill in candidates if _is_due(refill) or _can_stop_waiting(refill))
    for_each({(levels.above(scope) or scope).pk for scope in due}, _run_all_in)


def shortfall_micros(funder: Scope | None) -> int:
    """What it would lack for the refills that it pays, were the month to end now and its own refill to come.

    The system never lacks any.
    """
    if funder is None:
        return 0
    usual = Refill.objects.of(funder).filter(from_above=False).first()
    special = {each.group_id: each for each in Refill.objects.filter(group__organization=funder.pk, from_above=True)}
    if not (usual or special):
        return 0
    takes = 0
    for pk, left_micros, is_current in levels.recipients_of(funder).values_list("pk", "left_micros", "is_current"):
        if is_current:
            takes += _gain(special.get(pk, usual), left_micros)
        elif usual and usual.mode == Refill.Mode.RESET:  # A disabled member's lapses, and is not refilled.
            takes -= left_micros
    return max(0, takes - _balance_after_its_refill(funder))


def shortfall_warning(funder: Scope | None) -> str:
    if not (short := shortfall_micros(funder)):
        return ""
    return (
        f"{funder} is {format_credits(short)} credits short of paying its refills, and more if credit is spent "
        "before then. A refill that cannot be paid in full waits, and everyone keeps what they have."
    )


def _is_due(refill: Refill) -> bool:
    return refill.month < refill.current_month


def _can_stop_waiting(refill: Refill) -> bool:
    if refill.retry_at is None:
        return False
    funder = _funder(refill)
    return refill.retry_at <= timezone.now() or not funder or peek(funder).balance_micros >= refill.needed_micros


@transaction.atomic
def _run_all_in(scope_id: str) -> None:
    advisory_lock(Lock.FLEET)
    family = Q(organization=scope_id) | Q(group__organization=scope_id) | Q(group=scope_id)
    refills = sorted(Refill.objects.locked().with_scopes().filter(family), key=_depth)
    due = [refill for refill in refills if _is_due(refill) or _can_stop_waiting(refill)]
    waiting = _run_affordable(due)
    if len(waiting) < len(due):  # What the others have paid may be enough for these.
        waiting = _run_affordable([refill for refill in due if refill in waiting])
    for refill, needed_micros in waiting.items():
        _wait(refill, needed_micros)


def _run_affordable(refills: list[Refill]) -> dict[Refill, int]:
    """Run each in full or not at all. Return the others, with what each one's funder has to have."""
    waiting: dict[Refill, int] = {}
    while True:
        with transaction.atomic():
            to_run = [refill for refill in refills if refill not in waiting]
            if not (unaffordable := _attempt(to_run)):
                for refill in to_run:
                    _note_month(refill, needed_micros=0)
                return waiting
            transaction.set_rollback(True)
        waiting |= unaffordable


def _attempt(refills: list[Refill]) -> dict[Refill, int]:
    """Stop after the first level at which some cannot be paid, and return those."""
    # Lowest first, so that what people did not use lapses with their group's credit and is not added to it.
    lapsed = {refill: _lapse(refill) for refill in reversed(refills)}
    for _, level in groupby(refills, key=_depth):
        unaffordable = {refill: max(1, total - lapsed[refill]) for refill in level if (total := _pay(refill))}
        if unaffordable:
            return unaffordable
    return {}


def _lapse(refill: Refill) -> int:
    if refill.mode != Refill.Mode.RESET:
        return 0
    source, wallets = wallet_of(_funder(refill)), _wallets(refill, with_former=True)
    return sum(grants.take_back(source, wallets, note="Unused at the end of the month", actor=None).values())


def _pay(refill: Refill) -> int:
    """Return 0, or what it takes if its funder has less. One refill makes up for any number of missed months."""
    funder, amounts = _funder(refill), _amounts(refill)
    source, total = wallet_of(funder), sum(amounts.values())
    if funder and total > Wallet.objects.locked().get(pk=source.pk).available_micros:
        return total
    month = max(refill.month, refill.current_month)
    grants.hand_out(source, amounts, note=f"Refill for {month}", actor=None)
    facts = {"month": str(month), "total": credits_decimal(total), "recipients": len(amounts)}
    audit.record("refill.run", refill, actor=None, after=facts)
    lapse = " What was unused has gone back." if refill.mode == Refill.Mode.RESET else ""
    news.tell_holders(amounts, funder, "granted", f"Refill for {month}.{lapse}")
    return 0


def _wait(refill: Refill, needed_micros: int) -> None:
    is_first_try = _is_due(refill)
    _note_month(refill, needed_micros=needed_micros)
    if is_first_try and (funder := _funder(refill)):
        facts = {"month": str(refill.month), "needed": credits_decimal(needed_micros)}
        audit.record("refill.wait", refill, actor=None, after=facts)
        body = (
            f"It takes {format_credits(needed_micros)} more credits than its recipients have left, and {funder} has "
            f"{format_rough_credits(peek(funder).available_micros)}. Nobody was refilled, and nobody lost any. "
            "It happens by itself once the wallet has enough, or the refill is lowered."
        )
        news.tell(levels.admins_at(funder), f"The {refill} for {refill.month} is waiting", body, news.page_of(funder))


def _note_month(refill: Refill, *, needed_micros: int) -> None:
    refill.month_began, refill.needed_micros = first_day(max(refill.month, refill.current_month)), needed_micros
    refill.retry_at = timezone.now() + RETRY_AFTER if refill.is_waiting else None
    refill.save(update_fields=["month_began", "needed_micros", "retry_at"])


def _amounts(refill: Refill) -> dict[Wallet, int]:
    wallets, funder = _wallets(refill), _funder(refill)
    amounts = dict.fromkeys(wallets, refill.amount_micros)
    if refill.mode == Refill.Mode.TOP_UP:
        by_wallet = holdings.purses_of(wallets)
        for wallet in wallets:
            amounts[wallet] -= purses.given_by(funder.pk if funder else purses.SYSTEM, by_wallet[wallet.pk]).total()
    return {wallet: micros for wallet, micros in amounts.items() if micros > 0}


def _wallets(refill: Refill, *, with_former: bool = False) -> list[Wallet]:
    scope = refill.scope
    if refill.from_above:
        return [wallet_of(scope)]
    rows = levels.recipients_of(scope) if with_former else levels.below(scope)
    if isinstance(scope, Organization):
        rows = rows.exclude(refills__from_above=True)  # These have an amount of their own.
    holders: list[User | Group] = list(rows)
    return list(wallets_of(holders).values())


def _funder(refill: Refill) -> Scope | None:
    return rules.setter_of(refill.scope, from_above=refill.from_above)


def _depth(refill: Refill) -> int:
    """How far below an organization its recipients are."""
    return bool(refill.group_id) + (not refill.from_above)


def _balance_after_its_refill(scope: Scope) -> int:
    above, incoming = levels.above(scope), Refill.objects.of(scope).filter(from_above=True).first()
    if above and not incoming:
        incoming = Refill.objects.of(above).filter(from_above=False).first()
    wallet = peek(scope)
    given = purses.given_by(above.pk if above else purses.SYSTEM, holdings.purses_of([wallet])[wallet.pk])
    return wallet.balance_micros + _gain(incoming, given.total())


def _gain(refill: Refill | None, left_micros: int) -> int:
    """For a recipient who has this much left of the funder's credit."""
    if refill is None:
        return 0
    gain = refill.amount_micros - left_micros
    return gain if refill.mode == Refill.Mode.RESET else max(0, gain)
