"""What an admin does with a scope's wallet. `chosen` holds ids, emails or groups' names, and None is everyone."""

from collections.abc import Collection

from django.db import transaction
from django.dispatch import Signal

from apps.accounts.models import Group, User
from apps.accounts.scopes import Scope
from apps.core.errors import Refusal
from apps.core.locks import Lock, advisory_lock
from apps.credits import levels
from apps.credits.models import Wallet
from apps.credits.services import grants, news
from apps.credits.services.wallets import wallet_of, wallets_of

taken_back = Signal()  # In the same transaction, for an app above that counts what it has had handed out.


@transaction.atomic
def fund(scope: Scope, amount_micros: int, *, note: str = "", actor: User) -> None:
    """From the system."""
    levels.check_acts_for(actor, None)
    grants.grant([wallet := wallet_of(scope)], amount_micros, note=note, actor=actor)
    news.tell_holders({wallet: amount_micros}, None, "granted", note)


@transaction.atomic
def defund(scope: Scope, amount_micros: int, *, note: str = "", actor: User) -> None:
    levels.check_acts_for(actor, None)
    grants.deduct([wallet := wallet_of(scope)], amount_micros, note=note, actor=actor)
    news.tell_holders({wallet: amount_micros}, None, "took back", note)


@transaction.atomic
def grant_to(
    scope: Scope, chosen: Collection[str] | None, amount_micros: int, *, note: str = "", actor: User
) -> dict[Wallet, int]:
    actor.check_administers(scope)
    kind = "members" if isinstance(scope, Group) else "groups"
    recipients = levels.choose(levels.below(scope), chosen, problem=f"These are not among the {kind} of {scope}")
    if not recipients:
        raise Refusal(f"{scope} has no {kind} to grant credits to.")
    advisory_lock(Lock.FLEET)  # Before a wallet is opened, which a refill that holds this lock may be opening too.
    amounts = dict.fromkeys(wallets_of(recipients).values(), amount_micros)
    grants.hand_out(wallet_of(scope), amounts, note=note, actor=actor)
    news.tell_holders(amounts, scope, "granted", note)
    return amounts


@transaction.atomic
def take_back_from(
    scope: Scope, chosen: Collection[str] | None, amount_micros: int | None = None, *, note: str = "", actor: User
) -> dict[Wallet, int]:
    """The amount from each, or else all that is unused. Also from those who have left."""
    actor.check_administers(scope)
    recipients = levels.choose(levels.recipients_of(scope), chosen, problem=f"These have no credit from {scope}")
    advisory_lock(Lock.FLEET)
    taken = grants.take_back(wallet_of(scope), wallets_of(recipients).values(), amount_micros, note=note, actor=actor)
    taken_back.send(None, scope=scope, recipients=recipients, taken=taken, is_everything=amount_micros is None)
    news.tell_holders(taken, scope, "took back", note)
    return taken
