"""Whom a lead's action is for, and counting what came of it."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from django.core.exceptions import ValidationError

from apps.accounts.models import Group, User
from apps.core.wording import listed
from apps.sessions.lessons.models import students_of


@dataclass(frozen=True)
class Reason:
    text: str
    students: list[User]


def chosen(group: Group, keys: Collection[str] | None) -> list[User]:
    """By their ids or addresses. None is every student, and no key is nobody, never everybody."""
    students = list(students_of(group))
    if keys is None:
        if not students:
            raise ValidationError(f"{group} has no students yet.")
        return students
    if not keys:
        raise ValidationError("Choose at least one student.")
    by_key = {key.lower(): user for user in students for key in (user.pk, user.email)}
    if strangers := sorted(key for key in keys if key.lower() not in by_key):
        raise ValidationError(f"These are not students of {group}: {listed(strangers)}. Nothing was done.")
    return list(dict.fromkeys(by_key[key.lower()] for key in keys))


def by_reason(reasons: Iterable[tuple[User, str]]) -> list[Reason]:
    """The commonest first."""
    found: dict[str, Reason] = {}
    for user, text in reasons:
        found.setdefault(text, Reason(text, [])).students.append(user)
    return sorted(found.values(), key=lambda reason: -len(reason.students))
