from http import HTTPStatus

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError


class Refusal(Exception):
    """A request that a service declines. The message is for the person, and says what to do next."""

    code = "refused"
    status = HTTPStatus.CONFLICT

    def __init__(self, message: str, **details: object) -> None:
        super().__init__(message)
        self.message = message
        self.details = details


class Forbidden(Refusal):
    code = "forbidden"
    status = HTTPStatus.FORBIDDEN


class InUse(Refusal):
    code = "in_use"


class LimitReached(Refusal):
    code = "limit_reached"


def describe(error: Refusal | ValidationError) -> str:
    if isinstance(error, Refusal):
        return error.message
    if not hasattr(error, "error_dict"):
        return " ".join(error.messages)
    return " ".join(
        message if field == NON_FIELD_ERRORS else f"{field}: {message}"
        for field, messages in error.message_dict.items()
        for message in messages
    )
