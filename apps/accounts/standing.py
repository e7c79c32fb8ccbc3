"""Whether whoever made a row has been an admin of its group ever since.

It is read from what is stored, so it holds from the moment that they lose their role, in whatever way, and getting
the role back does not undo it.
"""

from django.db.models import Exists, OuterRef, Q

from apps.accounts.models import Membership, Role
from apps.audit.models import AuditEntry


def still_admin(person: str, *, since: str) -> Q:
    """A filter for rows that have a `group`. The arguments name their fields."""
    updates = AuditEntry.objects.filter(action="user.update", target_id=OuterRef(person))
    updates = updates.filter(created_at__gt=OuterRef(since))
    demotions = AuditEntry.objects.filter(
        action="membership.update",
        target_id=OuterRef("pk"),
        created_at__gt=OuterRef(OuterRef(since)),
        after__role__in=[Role.MEMBER, Role.GUEST],
    )
    roles = Membership.objects.filter(
        Q(group=OuterRef("group"), role=Role.GROUP_ADMIN) | Q(organization=OuterRef("group__organization")),
        ~Exists(demotions),
        user=OuterRef(person),
        created_at__lte=OuterRef(since),
    )
    is_active = Q(**{f"{person}__is_active": True}) & ~Exists(updates.filter(after__is_active=False))
    is_super_admin = Q(**{f"{person}__is_super_admin": True}) & ~Exists(updates.filter(after__is_super_admin=False))
    return is_active & (is_super_admin | Exists(roles))
