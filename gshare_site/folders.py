"""Where things are, in a checkout and in an installed wheel."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_IS_INSTALLED = (_PACKAGE / "_bundled").is_dir()

RESOURCES = _PACKAGE / "_bundled" if _IS_INSTALLED else _PACKAGE.parent


def default_data_dir(*, demo: bool = False) -> Path:
    suffix = "-demo" if demo else ""
    if not _IS_INSTALLED:
        return RESOURCES / f".data{suffix}"
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share", f"gshare{suffix}")


def stored_secret_key(data_dir: Path) -> str:
    path = data_dir / "secret_key"
    if not path.exists():
        # Linked into place whole, so that two processes starting together agree on one key.
        with tempfile.NamedTemporaryFile("w", dir=data_dir) as draft, suppress(FileExistsError):
            draft.write(secrets.token_urlsafe(48))
            draft.flush()
            os.fsync(draft.fileno())
            path.hardlink_to(draft.name)
    return path.read_text().strip()
