"""Credit that a group takes back no longer counts as imported, so that a later import gives it again."""

from collections.abc import Collection, Mapping

from apps.accounts.models import Group, User
from apps.accounts.scopes import Scope
from apps.core.models import save_all
from apps.credits.models import Wallet
from apps.people.models import ImportedCredit


def forget_taken_back(
    scope: Scope, recipients: Collection[User], taken: Mapping[Wallet, int], is_everything: bool, **_: object
) -> None:
    """Taking back everything closes the account, even of someone who had spent it all. The fleet is locked."""
    if not isinstance(scope, Group):
        return
    totals = ImportedCredit.objects.filter(group=scope, user__in=recipients)
    if is_everything:
        totals.delete()
        return
    by_owner, rows = {wallet.owner_id: micros for wallet, micros in taken.items()}, list(totals)
    for row in rows:
        row.total_micros = max(0, row.total_micros - by_owner.get(row.user_id, 0))
    save_all(rows, ["total_micros"])
