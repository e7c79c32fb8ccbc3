"""How long the rows of each growing table are kept. `apps.operations.services.retention` applies it."""

from gshare_site import environment as env

_KINDS = {
    "audit_log": "the audit log's seals with their entries, and the admin's own history",
    "credit_request": "closed requests for credit",
    "ended_token": "API tokens, metrics tokens and boosts, after they expired or were revoked",
    "job": "finished jobs, with their commands and logs. Their runs and charges stay for good",
    "notification": "notifications, read or not",
    "reclamation": "the records of idle pauses",
    "session_log": "the log of an ended run",
    "timeline": "the lines of sessions' timelines",
    "usage_history": "ended runs' usage charts, from which idle cost is worked out",
}
_USUAL_DAYS = {"notification": 180}  # They only repeat what timelines, statements and the audit log keep.


def days_from_environment() -> dict[str, int]:
    """0 is for good. That is the default for history, so that an upgrade deletes none."""
    return {
        kind: env.number(
            f"GSHARE_{kind.upper()}_DAYS",
            _USUAL_DAYS.get(kind, 0),
            least=0,
            most=36_600,
            about=f"How long to keep {rows}.",
        )
        for kind, rows in _KINDS.items()
    }
