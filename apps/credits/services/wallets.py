"""Finding wallets. Each is opened when it is first needed."""

from collections.abc import Collection
from typing import Any

from django.db.models import Q

from apps.accounts.models import Group, Organization, User
from apps.credits.models import SYSTEM_WALLET_ID, Wallet
from apps.credits.models.ledger import Holder


def wallet_of(holder: Holder | None) -> Wallet:
    """None is the system."""
    if holder is None:
        return Wallet.objects.get(pk=SYSTEM_WALLET_ID)
    return Wallet.objects.get_or_create(**_held_by(holder))[0]


def peek(holder: Holder) -> Wallet:
    """For showing: an empty, unsaved one if there is none yet."""
    return Wallet.objects.filter(**_held_by(holder)).first() or Wallet(**_held_by(holder))


def wallets_of(holders: Collection[Holder]) -> dict[str, Wallet]:
    """By the id of the holder, in bulk queries."""
    ids = [holder.pk for holder in holders]
    rows = Wallet.objects.filter(Q(owner__in=ids) | Q(group__in=ids) | Q(organization__in=ids))
    found = {wallet.holder_id: wallet for wallet in rows}
    if missing := [Wallet(**_held_by(holder)) for holder in holders if holder.pk not in found]:
        Wallet.objects.bulk_create(missing, ignore_conflicts=True)
        found = {wallet.holder_id: wallet for wallet in rows.all()}
    return found


def open_for_all_scopes() -> None:
    groups = Group.objects.filter(wallet=None, personal_for=None)
    scopes: list[Holder] = [*groups, *Organization.objects.filter(wallet=None)]
    Wallet.objects.bulk_create([Wallet(**_held_by(scope)) for scope in scopes], ignore_conflicts=True)


def wallet_ids_of(users: Collection[User]) -> dict[str, str]:
    """By the id of the owner."""
    return {owner_id: wallet.pk for owner_id, wallet in wallets_of(users).items()}


def _held_by(holder: Holder) -> dict[str, Any]:
    return {"owner" if isinstance(holder, User) else "group" if isinstance(holder, Group) else "organization": holder}
