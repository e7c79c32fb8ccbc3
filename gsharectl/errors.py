from enum import IntEnum


class Exit(IntEnum):
    """From 200, clear of the small numbers that programs use and of 128 plus a signal."""

    INTERRUPTED = 130
    BROKEN_PIPE = 141
    USAGE = 200
    NOT_SIGNED_IN = 201
    NOT_FOUND = 202
    REFUSED = 203
    NO_CREDIT = 204
    UNREACHABLE = 205
    TIMED_OUT = 206
    ENDED_OTHERWISE = 207
    THIS_COMPUTER = 208


class Failure(Exception):
    """Whatever the client could not do. `status` is the exit code, and `error` has the shape of the API's errors."""

    def __init__(self, status: Exit, message: str, code: str = "", details: object = None, request_id: object = None):
        super().__init__(message)
        self.status = status
        self.details = details or {}
        self.code = code or status.name.lower()
        self.error = {"code": self.code, "message": message, "details": self.details, "request_id": request_id}
