"""Secrets live in encrypted files; the database keeps only references to them."""

import base64
import os
from pathlib import Path

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings
from django.db import transaction
from django.utils.crypto import salted_hmac

from apps.core.errors import Refusal
from apps.core.ids import new_id


class SecretUnreadable(Refusal):
    code = "secret_unreadable"

    def __init__(self) -> None:
        super().__init__(
            "A stored secret cannot be read. Every gShare process needs the same GSHARE_SECRET_KEY and GSHARE_DATA_DIR."
        )


def derive(purpose: str, subject: str) -> str:
    """Compute a secret from the installation's key, so that it need not be stored at all."""
    return salted_hmac(f"gshare.{purpose}", subject, algorithm="sha256").hexdigest()


def encrypt(text: str) -> str:
    return _cipher().encrypt(text.encode()).decode()


def decrypt(token: str) -> str:
    try:
        return _cipher().decrypt(token).decode()
    except InvalidToken:
        raise SecretUnreadable from None


def put(text: str) -> str:
    reference = new_id("sec")
    path = _path(reference)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.touch(mode=0o600)
    with path.open("w") as file:
        file.write(encrypt(text))
        file.flush()
        os.fsync(file.fileno())  # The reference is about to be committed.
    return reference


def get(reference: str) -> str:
    try:
        return decrypt(_path(reference).read_text())
    except OSError:
        raise SecretUnreadable from None


def discard(reference: str) -> None:
    """Delete a secret once the transaction that dropped its reference has committed."""
    if reference:
        transaction.on_commit(lambda: _path(reference).unlink(missing_ok=True))


def _path(reference: str) -> Path:
    return Path(settings.DATA_DIR, "secrets", reference)


def _cipher() -> Fernet:
    return Fernet(base64.urlsafe_b64encode(bytes.fromhex(derive("secret-store", "key"))))
