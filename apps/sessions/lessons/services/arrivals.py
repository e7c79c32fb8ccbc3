"""What calls off a class's pause of a session. Opening a session comes here, so this imports no other service."""

from django.db import transaction

from apps.accounts.models import Group, User
from apps.audit import services as audit
from apps.sessions.lessons.models import PlannedPause
from apps.sessions.models import Session


def is_awaited(session: Session) -> bool:
    """It was started for its owner, who has not come yet."""
    planned = getattr(session, "class_pause", None)
    return planned is not None and planned.cause == PlannedPause.Cause.NOT_COME


def note_owner_came(session: Session) -> None:
    """From here on, a session that was started for them is theirs like any other."""
    PlannedPause.objects.filter(session=session, cause=PlannedPause.Cause.NOT_COME).delete()


@transaction.atomic
def keep_running(group: Group, user: User) -> None:
    for pause in PlannedPause.objects.filter(session__group=group, session__owner=user).select_related("session"):
        if PlannedPause.objects.filter(pk=pause.pk).delete()[0]:
            audit.record("session.keep_running", pause.session, actor=user, before={"pause_at": pause.at})
