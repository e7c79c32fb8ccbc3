from django.utils.deconstruct import deconstructible
from ulid import ULID

ID_LENGTH = 30
ID_PATTERN = "[a-z]{3}_[0-9A-Z]{26}"


def new_id(prefix: str) -> str:
    return f"{prefix}_{ULID()}"


@deconstructible
class NewId:
    """A field default that migrations can name."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix

    def __call__(self) -> str:
        return new_id(self.prefix)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NewId) and other.prefix == self.prefix
