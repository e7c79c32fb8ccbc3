import re
from http import HTTPStatus

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError

from apps.core.names import in_words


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


class Barred(Forbidden):
    """The thing is the person's own, so a page gives the reason beside it, and not on an error page."""


class InUse(Refusal):
    code = "in_use"


class LimitReached(Refusal):
    code = "limit_reached"


def describe(error: Refusal | ValidationError) -> str:
    """Sentences for a person. Only the API gives the names of fields, since its callers wrote them."""
    if isinstance(error, Refusal):
        return error.message
    return " ".join(
        _about(field, message, is_general=bool(problem.code))
        for field, problems in error.update_error_dict({}).items()
        for problem in problems
        for message in problem.messages
    )


def _about(field: str, message: str, *, is_general: bool) -> str:
    """A service's own message says what it is about. That of a validator, which has a code, cannot know."""
    subject = in_words(field)
    if field == NON_FIELD_ERRORS or not is_general or subject.lower() in message.lower():
        return message
    named, count = re.subn(r"\b([Tt])his (?:field|value)\b", lambda match: f"{match[1]}he {subject}", message)
    return named if count else f"{message} Check the {subject}."
