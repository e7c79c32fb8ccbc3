"""Whether a funder could pay the next refills, were the month to end now."""

from apps.accounts.scopes import Scope
from apps.core.amounts import format_credits
from apps.credits import holdings, levels, purses
from apps.credits.models import Refill
from apps.credits.services.wallets import peek


def shortfall_micros(funder: Scope | None) -> int:
    """What it lacks for all the refills that it pays, once its own refill has come. The system never lacks any."""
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


def warning(funder: Scope | None) -> str:
    if not (short := shortfall_micros(funder)):
        return ""
    return (
        f"{funder} is {format_credits(short)} credits short of paying its refills, and more if credit is spent "
        "before then. A refill that cannot be paid in full waits, and everyone keeps what they have."
    )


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
