"""The installation's key. Secrets, signatures and running sessions' tokens are all worthless under another."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings

from apps.core.errors import Refusal


@contextmanager
def taken_over(key: str) -> Iterator[None]:
    """Work under this key, and go back to the former one if the block fails."""
    former = settings.SECRET_KEY
    if key == former:
        yield
        return
    if os.environ.get("GSHARE_SECRET_KEY"):
        raise Refusal(
            "GSHARE_SECRET_KEY is not the key that this backup was made with, so its secrets would not open. "
            "Print that key with `gshare restore --print-key FILE`, give it to every gShare process as "
            "GSHARE_SECRET_KEY (in a cluster, in the release's Secret), restart them, and restore again."
        )
    settings.SECRET_KEY = key
    try:
        yield
    except BaseException:
        settings.SECRET_KEY = former
        store()
        raise


def store() -> None:
    """Before the commit: a crash in between then costs an unused database its key, and not the restored one."""
    path = Path(settings.DATA_DIR, "secret_key")
    if os.environ.get("GSHARE_SECRET_KEY") or (path.exists() and path.read_text().strip() == settings.SECRET_KEY):
        return
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
        draft.write(settings.SECRET_KEY)
        draft.flush()
        os.fsync(draft.fileno())
    Path(draft.name).replace(path)
