"""Admission's rule for a group that is held to its templates. Nothing is written."""

from dataclasses import replace

from apps.accounts import workplaces
from apps.accounts.models import Group, User
from apps.core.errors import Refusal
from apps.sessions.models import Session
from apps.sessions.orders import Size
from apps.sessions.session_templates.models import HeldGroup


class HeldToTemplates(Refusal):
    code = "held_to_templates"


def free_groups_of(user: User) -> list[Group]:
    """Those in which they may run what they like."""
    held = set(HeldGroup.memberships().filter(user=user).values_list("group", flat=True))
    return [group for group in workplaces.choices_of(user) if group.pk not in held]


def is_held_everywhere(user: User) -> bool:
    return HeldGroup.memberships().filter(user=user).exists() and not free_groups_of(user)


def check_origin(session: Session) -> None:
    link = getattr(session, "from_template", None)
    if link is None or link.template.owner_id or session.is_throwaway:
        raise HeldToTemplates(
            f"In {session.group}, work runs only in sessions from the group's templates. Open one under Templates."
        )


def check_size(session: Session) -> None:
    """It may do without the GPU, or take fewer of the models."""
    check_origin(session)
    template = session.from_template.template
    asked, allowed = Size.of(session), Size.of(template)
    if asked.gpu is None:
        asked = replace(asked, gpu=allowed.gpu)
    elif allowed.gpu and set(asked.gpu.offerings) <= set(allowed.gpu.offerings):
        asked = replace(asked, gpu=replace(asked.gpu, offerings=allowed.gpu.offerings))
    if asked != allowed:
        raise HeldToTemplates(
            f"In {session.group}, a session has its template's size: {template.size_summary}, with the image "
            f"“{template.image}”. Open “{template}” under Templates to start at that."
        )
