"""Who is in a group and not in its list any more."""

from dataclasses import dataclass

from apps.accounts.models import Group, Membership, Role
from apps.people.models import Invitation

_STUDENTS = [Role.MEMBER, Role.GUEST]


@dataclass(frozen=True)
class Absentee:
    """`id` is of their membership or, if they have only been invited, of the invitation."""

    id: str
    email: str
    name: str
    group: str
    role: str
    is_invited: bool = False


def find_absent(listed: dict[Group, set[str]]) -> list[Absentee]:
    """`listed` has the addresses that the file gives each group. Its leads are never absent."""
    groups = {group.pk: group for group in listed}
    members = Membership.objects.filter(group__in=groups).select_related("user")
    held = {(row.group_id, row.user.email) for row in members}
    found = [
        (row.group_id, Absentee(row.pk, row.user.email, row.user.name, str(groups[row.group_id]), row.role))
        for row in members
        if row.group_id and row.role in _STUDENTS
    ]
    found += [
        (row.group_id, Absentee(row.pk, row.email, "", str(groups[row.group_id]), row.role, is_invited=True))
        for row in Invitation.objects.usable().filter(group__in=groups, role__in=_STUDENTS)
        if row.group_id and (row.group_id, row.email) not in held
    ]
    absent = [person for pk, person in found if person.email not in listed[groups[pk]]]
    return sorted(absent, key=lambda person: (person.email, person.group))
