"""Secrets are kept encrypted in a table of their own. Other rows hold only references to them."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings
from django.core.cache.backends.locmem import LocMemCache
from django.db import connection, transaction
from django.utils.crypto import salted_hmac

from apps.core.errors import Refusal
from apps.core.ids import ID_PATTERN, new_id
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
        ciphertext = _from_database(reference) or _from_file(reference)
        _ciphertexts.set(reference, ciphertext)
    return decrypt(ciphertext)


def discard(reference: str) -> None:
    """Delete a secret once the transaction that dropped its reference has committed."""

    def erase() -> None:
        _path(reference).unlink(missing_ok=True)  # First, or it could be adopted again.
        StoredSecret.objects.filter(pk=reference).delete()
        _ciphertexts.delete(reference)

    if reference:
        transaction.on_commit(erase, robust=True)


def files() -> Iterator[tuple[str, str]]:
    """The reference and ciphertext of each secret that an earlier release left in this data folder."""
    for path in _path("").glob("sec_*"):
        with suppress(SecretUnreadable):
            # One is empty while that release is still writing it.
            if re.fullmatch(ID_PATTERN, path.name) and (ciphertext := _from_file(path.name)):
                yield path.name, ciphertext


def adopt_files() -> None:
    """Copy those into the database, in case the migration ran where it could not see them."""
    if found := dict(files()):
        missing = found.keys() - set(StoredSecret.objects.values_list("pk", flat=True))
        rows = [StoredSecret(reference=reference, ciphertext=found[reference]) for reference in missing]
        StoredSecret.objects.bulk_create(rows, ignore_conflicts=True, batch_size=100)


def _from_database(reference: str) -> str | None:
    had_connection = connection.connection is not None
    try:
        return StoredSecret.objects.filter(pk=reference).values_list("ciphertext", flat=True).first()
    finally:
        if not had_connection:  # Threads that only ask clusters would never give one back to the pool.
            connection.close()


def _from_file(reference: str) -> str:
    """Left by an earlier release, and not adopted yet."""
    try:
        return _path(reference).read_text("ascii")
    except (OSError, ValueError):
        raise SecretUnreadable from None


def _path(reference: str) -> Path:
    return Path(settings.DATA_DIR, "secrets", reference)


def _cipher() -> Fernet:
    return Fernet(base64.urlsafe_b64encode(bytes.fromhex(derive("secret-store", "key"))))
