"""Giving back the credit of those who have left a group, and of groups that have left an organization."""

from collections.abc import Mapping

from django.db import transaction
from django.db.models import Exists, F, OuterRef, QuerySet, Sum

from apps.accounts.models import Group, Membership, Organization, User
from apps.accounts.scopes import Scope, admins_of
from apps.core.amounts import MICROS_PER_CREDIT, format_rough_credits
from apps.core.limits import MAX_CREDITS
from apps.core.locks import Lock, advisory_lock
from apps.core.tasks import for_each
from apps.core.wording import listed
from apps.credits import levels
from apps.credits.models import SYSTEM_WALLET_ID, Entry, Hold, Share, Transfer, Wallet
from apps.credits.services import grants, news
from apps.credits.services.wallets import peek, wallet_of

_TERM_ENDED = "The term has ended"


@transaction.atomic
def return_unused(funder: Scope) -> None:
    """Whoever still has a run there keeps it until that is paid for: after an outage, its hold may be too small."""
    advisory_lock(Lock.FLEET)  # Which whoever adds a member takes too.
    if wallets := list(Wallet.objects.filter(pk__in=_left_behind().filter(funder_id=funder.pk).values("wallet"))):
        _announce(funder, grants.take_back(wallet_of(funder), wallets, note=f"No longer in {funder}", actor=None))


def sweep() -> None:
    """Also finds what a run or a refund left behind, and memberships whose end nothing announced."""
    archived = Wallet.objects.filter(group__archived_at__isnull=False, balance_micros__gt=0)
    for_each(_left_behind().values_list("funder_id", flat=True).union(archived.values_list("group")), _return_to)


@transaction.atomic
def empty_archived(group_id: str) -> None:
    """What its people have left comes back to it, and each part of its wallet goes back to whoever gave that."""
    return_unused(group := Group.objects.archived().get(pk=group_id))
    if micros := min(peek(group).balance_micros, MAX_CREDITS * MICROS_PER_CREDIT):
        grants.deduct([wallet_of(group)], micros, note=_TERM_ENDED, actor=None)
        title = f"{format_rough_credits(micros)} unused credits of {group} went back to whoever gave them"
        admins = [*admins_of(group), *levels.admins_at(group.organization)]
        news.tell(admins, title, "Its term has ended.", news.page_of(group))


@transaction.atomic
def carry_over(group: Group, successor: Group, *, actor: User) -> int:
    """Give an archived group's one successor what the system got back from it, and return the amount.

    Its leads could have spent that by never ending the term. An organization's part is for its admins to give again.
    """
    empty_archived(group.pk)
    since_the_end = Entry.objects.filter(wallet__group=group, transfer__created_at__gte=F("wallet__group__archived_at"))
    returned = since_the_end.filter(transfer__kind=Transfer.Kind.DEDUCTION, transfer__note=_TERM_ENDED)
    to_system = Entry.objects.filter(wallet=SYSTEM_WALLET_ID, transfer__in=returned.values("transfer"))
    total = int(to_system.aggregate(total=Sum("amount_micros", default=0))["total"])
    if micros := min(total, MAX_CREDITS * MICROS_PER_CREDIT):
        grants.grant([wallet_of(successor)], micros, note="Unused last term", actor=actor)
        title = f"{successor} starts with the {format_rough_credits(micros)} credits that {group} left unused"
        body = f"The system had given them. {actor} started next term."
        news.tell(levels.admins_at(None), title, body, news.page_of(successor))
    return micros


def _return_to(funder_id: str) -> None:
    group = Group.objects.filter(pk=funder_id).first()
    if group and group.archived_at:
        empty_archived(group.pk)
    else:
        return_unused(group or Organization.objects.get(pk=funder_id))


def _left_behind() -> QuerySet[Share]:
    may_work = Membership.objects.working().filter(user=OuterRef("wallet__owner"), group=OuterRef("funder_id"))
    belongs = Group.objects.filter(pk=OuterRef("wallet__group"), organization=OuterRef("funder_id"))
    still_runs = Hold.objects.filter(wallet=OuterRef("wallet"), group_id=OuterRef("funder_id"))
    return Share.objects.filter(~Exists(may_work), ~Exists(belongs), ~Exists(still_runs), left_micros__gt=0)


def _announce(funder: Scope, returned: Mapping[Wallet, int]) -> None:
    if not returned:
        return
    news.tell_holders(returned, funder, "got back", f"They were unused, and only for those who work in {funder}.")
    amounts = listed([f"{format_rough_credits(micros)} from {wallet}" for wallet, micros in returned.items()])
    title = f"{format_rough_credits(sum(returned.values()))} unused credits came back to {funder}"
    news.tell(admins_of(funder), title, f"They can no longer work in it: {amounts}.", news.page_of(funder))
