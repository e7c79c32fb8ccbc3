from apps.personal.services.variables import hidden_values_of
from apps.sessions.models import Run

_SHORTEST_LINE = 16  # Of a value with several. Shorter ones, such as a closing brace, stand in any log.


def redacted(text: str, run: Run) -> str:
    """What a run printed, fit to be stored and shown: without its token, or its owner's secrets."""
    values = hidden_values_of(run.session.owner_id)
    lines = [line for value in values for line in value.splitlines() if len(line) >= _SHORTEST_LINE]
    for secret in sorted({run.secret, *values, *lines}, key=len, reverse=True):
        text = text.replace(secret, "(hidden)")
    return text.replace("\0", "")  # PostgreSQL cannot store NUL.
