"""How long the rows of each growing table are kept. `apps.operations.retention` applies it."""

from gshare_site import environment as env

_KINDS = (
    "audit_log",
    "credit_request",
    "ended_token",
    "job",
    "notification",
    "reclamation",
    "session_log",
    "timeline",
    "usage_history",
)


def days_from_environment() -> dict[str, int]:
    """0 is for good. It is the default, so that an upgrade deletes no history."""
    return {kind: env.number(f"GSHARE_{kind.upper()}_DAYS", 0, least=0, most=36_600) for kind in _KINDS}
