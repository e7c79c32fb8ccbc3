"""Noticing that gShare was given another key than its database was written with. The seals are signed with it."""

from apps.audit import marks
from apps.audit import services as audit
from apps.audit.models import Seal
from apps.core.errors import Refusal


def require_own_key() -> None:
    """Secrets and seals written under a wrong key would be lost once the right one is back."""
    if (seal := _foreign_seal()) is not None:
        raise Refusal(
            f"The key is not the one that this database was written with: it does not fit seal {seal.number}. "
            "Put GSHARE_SECRET_KEY, or secret_key in the data folder, back. `gshare restore --print-key` reads it "
            "from a backup. To go on with the new key and without the stored secrets, run `gshare accept_new_key`."
        )


def accept_new_key() -> bool:
    """False if there was nothing to accept."""
    if (seal := _foreign_seal()) is not None:
        audit.record(marks.NEW_KEY_ACTION, seal, actor=None)
    return seal is not None


def _foreign_seal() -> Seal | None:
    newest = Seal.objects.first()
    return None if newest is None or newest.is_genuine or marks.has_new_key_after(newest) else newest
