"""The group that a person's work goes to. Its admins see and stop that work, so only the person's own acts pick it."""

from apps.accounts.models import Group, User
from apps.core.errors import Refusal
from apps.core.wording import listed

OWN = "own"  # Names a person's own group, which has no id until their first session or volume makes it.


class GroupNeeded(Refusal):
    code = "group_needed"


def own_group(user: User) -> Group:
    """Unsaved, if they have none yet."""
    return user.working_groups().filter(personal_for=user).first() or Group(personal_for=user)


def choices_of(user: User) -> list[Group]:
    groups = list(user.working_groups())
    if not any(group.personal_for_id for group in groups) and user.may_get_own_group():
        groups.append(Group(personal_for=user))
    return groups


def key_of(group: Group) -> str:
    return OWN if group._state.adding else group.pk


def label_of(group: Group) -> str:
    return "A group of your own" if group.personal_for_id else str(group)


def default_group(user: User) -> Group:
    """That of their latest session or, before any, their only one if they agreed to it. Otherwise they are asked."""
    latest = user.sessions.order_by("-created_at", "-pk").values_list("group", flat=True).first()
    choices = choices_of(user)
    if not choices:
        return Group(personal_for=user)  # A guest, who is told so by whatever they try to make in it.
    if usual := next((group for group in choices if group.pk == latest), None):
        return usual
    agreed = user.memberships.agreed().working()
    if latest:
        reason = "You can no longer work in the group of your latest session."
    elif len(choices) == 1 and (choices[0].personal_for_id or agreed.exists()):
        return choices[0]
    else:
        reason = "You are in several groups." if agreed.exists() else "Someone else put you in a group."
    names = listed([f"{label_of(group)} ({key_of(group)})" for group in choices], 20)
    raise GroupNeeded(
        f"{reason} Say which one this is for: {names}.",
        choices=[{"id": key_of(group), "name": label_of(group)} for group in choices],
    )
