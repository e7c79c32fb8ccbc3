"""Secrets are kept encrypted in a table of their own. Other rows hold only references to them."""

import base64
from pathlib import Path

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings
from django.core.cache.backends.locmem import LocMemCache
from django.db import connection, transaction
from django.utils.crypto import salted_hmac

from apps.core.errors import Refusal
from apps.core.ids import new_id
from apps.core.models import StoredSecret

# A changed secret gets a new reference, so nothing here can be out of date.
_ciphertexts = LocMemCache("stored-secrets", {"TIMEOUT": None, "OPTIONS": {"MAX_ENTRIES": 500}})


class SecretUnreadable(Refusal):
    code = "secret_unreadable"

    def __init__(self) -> None:
        super().__init__("A stored secret cannot be read. Every gShare process needs the same GSHARE_SECRET_KEY.")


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
    secret = StoredSecret.objects.create(reference=new_id("sec"), ciphertext=encrypt(text))
    _ciphertexts.set(secret.reference, secret.ciphertext)
    return secret.reference


def get(reference: str) -> str:
    if (ciphertext := _ciphertexts.get(reference)) is None:
        if (ciphertext := _from_database(reference)) is None:
            raise SecretUnreadable
        _ciphertexts.set(reference, ciphertext)
    return decrypt(ciphertext)


def discard(reference: str) -> None:
    """Delete a secret once the transaction that dropped its reference has committed."""

    def erase() -> None:
        Path(settings.DATA_DIR, "secrets", reference).unlink(missing_ok=True)  # The migration leaves its copy there.
        StoredSecret.objects.filter(pk=reference).delete()
        _ciphertexts.delete(reference)

    if reference:
        transaction.on_commit(erase, robust=True)


def _from_database(reference: str) -> str | None:
    had_connection = connection.connection is not None
    try:
        return StoredSecret.objects.filter(pk=reference).values_list("ciphertext", flat=True).first()
    finally:
        if not had_connection:  # Threads that only ask clusters would never give one back to the pool.
            connection.close()


def _cipher() -> Fernet:
    return Fernet(base64.urlsafe_b64encode(bytes.fromhex(derive("secret-store", "key"))))
