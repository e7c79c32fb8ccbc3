"""Telling people about credit, in bulk."""

from collections.abc import Iterable, Mapping

from django.db.models import Q
from django.urls import reverse

from apps.accounts.models import Membership, Role, User
from apps.accounts.scopes import Scope
from apps.core.amounts import format_credits
from apps.credits.models import Wallet
from apps.notifications.models import Notification, Topic
from apps.notifications.services import notify_all


def page_of(scope: Scope) -> str:
    return reverse("manage_credits", args=[scope.pk])


def tell(people: Iterable[User], title: str, body: str, path: str) -> None:
    notify_all(
        [Notification(user=user, topic=Topic.CREDITS, title=title, body=body, path=path) for user in set(people)]
    )


def tell_holders(amounts: Mapping[Wallet, int], funder: Scope | None, did: str, note: str) -> None:
    """Tell each wallet's owner, or its own admins, that the funder `did` something with an amount."""
    by_holder = {wallet.holder_id: micros for wallet, micros in amounts.items()}
    wallet_page = reverse("wallet")

    def news(user_id: str, holder_id: str, where: str, path: str) -> Notification:
        title = f"{funder or 'gShare'} {did} {format_credits(by_holder[holder_id])} credits"
        return Notification(
            user_id=user_id,
            topic=Topic.CREDITS,
            title=title,
            body=f"{'From' if did.endswith('back') else 'In'} {where}. {note}",
            path=path,
        )

    notifications = [news(w.owner_id, w.owner_id, "your wallet", wallet_page) for w in amounts if w.owner_id]
    scope_ids = [wallet.holder_id for wallet in amounts if not wallet.owner_id]
    admins = Membership.objects.filter(Q(group__in=scope_ids, role=Role.GROUP_ADMIN) | Q(organization__in=scope_ids))
    for admin in admins.filter(user__is_active=True).select_related("group", "organization"):
        if scope := admin.group or admin.organization:
            notifications.append(news(admin.user_id, scope.pk, f"the wallet of {scope}", page_of(scope)))
    notify_all(notifications)
