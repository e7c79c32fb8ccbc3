"""Paying the credit that an import meant for someone whom it could only invite."""

from django.urls import reverse

from apps.accounts.models import Group, User
from apps.accounts.scopes import admins_of
from apps.core.amounts import format_credits
from apps.core.errors import Refusal
from apps.credits.services import hand_out, news, wallet_of
from apps.people.models import ImportedCredit, Invitation


def pay(invitation: Invitation, user: User) -> None:
    """All of it or none, and they join either way. The caller holds the fleet lock."""
    group = invitation.group
    if not (invitation.credits_micros and group and user.may_work_in(group)):
        return
    given = ImportedCredit.objects.filter(user=user, group=group).first()
    given = given or ImportedCredit(user=user, group=group, total_micros=0)
    micros = min(invitation.credits_micros, invitation.imported_total_micros - given.total_micros)
    if micros <= 0:  # Another import has paid them meanwhile.
        return
    amounts = {wallet_of(user): micros}
    try:
        hand_out(wallet_of(group), amounts, note="Imported", actor=invitation.created_by)
    except Refusal as refusal:
        _tell_of_shortfall(user, group, micros, refusal)
        return
    given.total_micros += micros
    given.save()
    news.tell_holders(amounts, group, "granted", "")


def _tell_of_shortfall(user: User, group: Group, micros: int, refusal: Refusal) -> None:
    amount = f"{format_credits(micros)} credits"
    news.tell(
        [user],
        f"{group} could not pay your {amount}",
        "You have joined it. Its admins have been told.",
        reverse("wallet"),
    )
    news.tell(
        admins_of(group),
        f"{user} joined {group} without their {amount}",
        f"{refusal.message} Fund the group and import the same file again, which pays only what is missing.",
        news.page_of(group),
    )
