"""Raised hands, and messages to the class. A hand gives nobody any right, so it is not audited."""

from collections.abc import Collection

from django.core.exceptions import ValidationError
from django.db import transaction
from django.urls import reverse

from apps.accounts.models import Group, User
from apps.audit import services as audit
from apps.core import rate_limits
from apps.notifications.models import Notification
from apps.notifications.services import notify_all
from apps.sessions.lessons import audience, desks
from apps.sessions.lessons.limits import HANDS_PER_MINUTE, MAX_MESSAGE_LENGTH, MAX_QUESTION_LENGTH, MESSAGES_PER_MINUTE
from apps.sessions.lessons.models import ClassMessage, Hand


@transaction.atomic
def raise_hand(group: Group, user: User, question: str = "") -> None:
    """Raising it again changes its question, and keeps its turn."""
    desks.check_is_in(group, user)
    rate_limits.spend("raised hands", user.pk, per_minute=HANDS_PER_MINUTE)
    question = " ".join(_checked(question, "question", MAX_QUESTION_LENGTH).split())
    Hand.objects.stale().filter(group=group, user=user).delete()
    Hand.objects.update_or_create(group=group, user=user, defaults={"question": question})


def lower_hand(group: Group, user_id: str, *, actor: User) -> None:
    if actor.pk != user_id:
        actor.check_administers(group)
    Hand.objects.filter(group=group, user=user_id).delete()


def lower_hands(group: Group, students: Collection[str] | None, *, actor: User) -> int:
    actor.check_administers(group)
    hands = Hand.objects.recent().filter(group=group)
    return int((hands if students is None else hands.filter(user__in=audience.chosen(group, students))).delete()[0])


@transaction.atomic
def send(group: Group, text: str, students: Collection[str] | None, *, actor: User) -> int:
    """Return how many it went to. It is for those in the room, so it is not mailed."""
    actor.check_administers(group)
    if not (text := _checked(text, "message", MAX_MESSAGE_LENGTH)):
        raise ValidationError("Write a message first.")
    people = audience.chosen(group, students)
    rate_limits.spend("messages to a class", actor.pk, per_minute=MESSAGES_PER_MINUTE)
    ClassMessage.objects.bulk_create(ClassMessage(group=group, user=user, sender=actor, text=text) for user in people)
    title, path = f"Message from {actor.name or actor} in {group}", reverse("class", args=[group.pk])
    notify_all([Notification(user=user, title=title, body=text, path=path) for user in people], by_email=False)
    audit.record("class.message", group, actor=actor, after={"students": len(people)})
    return len(people)


def _checked(text: str, noun: str, most: int) -> str:
    text = text.replace("\r\n", "\n").replace("\0", "").strip()
    if len(text) > most:
        raise ValidationError(f"A {noun} has at most {most:,} characters, and this one has {len(text):,}.")
    return text
