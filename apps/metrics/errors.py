"""Why a query gets no answer, in Prometheus's own terms. A message is a sentence, and holds no secret."""

from http import HTTPStatus


class QueryError(Exception):
    status: int = HTTPStatus.BAD_REQUEST
    kind = "bad_data"  # Prometheus's `errorType`.


class Unauthenticated(QueryError):
    status, kind = HTTPStatus.UNAUTHORIZED, "unauthorized"


class NotYours(QueryError):
    status, kind = HTTPStatus.FORBIDDEN, "forbidden"


class NotServed(QueryError):
    status, kind = HTTPStatus.NOT_FOUND, "not_found"


class WrongMethod(QueryError):
    status = HTTPStatus.METHOD_NOT_ALLOWED


class TooMuch(QueryError):
    status, kind = HTTPStatus.UNPROCESSABLE_ENTITY, "execution"


class Throttled(QueryError):
    status, kind = HTTPStatus.TOO_MANY_REQUESTS, "too_many_requests"

    def __init__(self, message: str, *, retry_after_seconds: float) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds


class Broken(QueryError):
    status, kind = HTTPStatus.INTERNAL_SERVER_ERROR, "internal"


class Unreachable(QueryError):
    status, kind = HTTPStatus.SERVICE_UNAVAILABLE, "unavailable"

    def __init__(self, message: str, *, cause: str = "") -> None:
        super().__init__(message)
        self.cause = cause  # What the first replica did. It may name an address, so it is not for tenants.


class TimedOut(Unreachable):
    kind = "timeout"


class Declined(QueryError):
    """Prometheus's own refusal of the query, which every replica would repeat."""

    def __init__(self, message: str, *, status: int, kind: str) -> None:
        super().__init__(message)
        self.status, self.kind = status, kind
