"""The newest seal, remembered outside the database. A chain alone cannot show that its end was cut off."""

import os
import re
from pathlib import Path
from typing import NamedTuple, Self

from django.conf import settings
from filelock import FileLock

_LOCK_SECONDS = 10


class Head(NamedTuple):
    number: int
    signature: str

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := re.fullmatch(r"([0-9]{1,18}):([0-9a-f]{64})", text.strip())):
            raise ValueError("A head is a seal's number, a colon and 64 hexadecimal digits.")
        return cls(int(match[1]), match[2])

    def __str__(self) -> str:
        return f"{self.number}:{self.signature}"


def path() -> Path:
    return Path(settings.DATA_DIR, "audit_head")


def kept() -> Head | None:
    try:
        return Head.parse(path().read_text())
    except (FileNotFoundError, ValueError):
        return None


def keep(head: Head) -> None:
    """It only moves forward, whichever of two sealers comes last."""
    with FileLock(path().with_suffix(".lock"), timeout=_LOCK_SECONDS):
        if (old := kept()) and old.number >= head.number:
            return
        draft = path().with_suffix(".new")
        with draft.open("w") as file:
            file.write(f"{head}\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path())
