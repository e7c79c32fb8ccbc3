"""What a student sees of their class, on its page, on their session's and in JupyterLab. Nothing is written."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from apps.accounts.models import Group, User
from apps.core.errors import Forbidden
from apps.runtimes.relay import APP
from apps.sessions import visitors
from apps.sessions.lessons.models import ClassMessage, Hand, PlannedPause, staff_of
from apps.sessions.models import Session
from apps.sessions.session_templates.models import SessionTemplate, TemplateSession
from apps.sessions.states import ACTIVE_STATES

MESSAGES_SHOWN = 5

Seat = tuple[str, str]  # The ids of a group and of a person.


@dataclass(frozen=True)
class Desk:
    hand: Hand | None
    hands_ahead: int
    messages: list[ClassMessage]  # The newest first.
    pause: PlannedPause | None


@dataclass(frozen=True)
class Door:
    """How a session stands to the staff of its group."""

    staff: list[str]
    is_open_by_template: bool
    invited_until: datetime | None
    present: list[str]


def desks_at(seats: Collection[Seat]) -> dict[Seat, Desk]:
    """In three queries."""
    groups, people = {group for group, _ in seats}, {user for _, user in seats}
    queues: defaultdict[str, list[Hand]] = defaultdict(list)
    for hand in Hand.objects.recent().filter(group__in=groups):
        queues[hand.group_id].append(hand)
    hands = {(pk, hand.user_id): (hand, turn) for pk, queue in queues.items() for turn, hand in enumerate(queue)}
    messages: defaultdict[Seat, list[ClassMessage]] = defaultdict(list)
    for message in ClassMessage.objects.recent().filter(group__in=groups, user__in=people).select_related("sender"):
        messages[message.group_id, message.user_id].append(message)
    planned = PlannedPause.objects.filter(session__owner__in=people, session__state__in=ACTIVE_STATES)
    pauses = {(p.session.group_id, p.session.owner_id): p for p in planned.select_related("session").order_by("-at")}
    desks = {}
    for seat in seats:
        raised, turn = hands.get(seat, (None, 0))
        desks[seat] = Desk(raised, turn, messages[seat][:MESSAGES_SHOWN], pauses.get(seat))
    return desks


def desk_at(group_id: str, user_id: str) -> Desk:
    return desks_at([(group_id, user_id)])[group_id, user_id]


def check_is_in(group: Group, user: User) -> None:
    if not user.may_work_in(group):
        raise Forbidden(f"Only members of {group} are in its class.")


def is_a_class(group: Group) -> bool:
    """A group that has no template is taken to teach nobody, and its sessions' pages offer no hand to raise."""
    return SessionTemplate.objects.of_group(group).exists()


def is_open_by_template(session: Session) -> bool:
    return TemplateSession.objects.open_to_staff().filter(session=session).exists()


def door_of(session: Session) -> Door:
    staff = list(staff_of(session.group).exclude(pk=session.owner_id))
    invitations = session.shares.active().filter(port=APP, is_for_staff=True, user__in=staff)
    until = max(invitations.values_list("expires_at", flat=True), default=None)
    present = sorted({entrance.email for entrance in visitors.present(session)})
    return Door([user.name or user.email for user in staff], is_open_by_template(session), until, present)
