"""After a restore, the database is older than the clusters. Nothing acts on it until an admin has confirmed."""

from apps.core.errors import Refusal
from apps.core.models import Restore

EXPLANATION = (
    "gShare was restored from a backup. Nothing starts, stops, is billed or is deleted until an administrator has "
    "confirmed the restore."
)
ONLY_SUPER_ADMINS = "gShare was restored from a backup. You can sign in once an administrator has confirmed that."


class Suspended(Refusal):
    code = "restore_unconfirmed"


def is_suspended() -> bool:
    """One query of a table with a row for each restore. Not cached, since a stale no could delete someone's work."""
    return Restore.objects.filter(confirmed_at=None).exists()


def refuse_if_suspended() -> None:
    if is_suspended():
        raise Suspended(EXPLANATION)
