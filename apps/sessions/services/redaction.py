from django.db.models import Exists, OuterRef

from apps.personal.models import FormerValue
from apps.personal.services import variables
from apps.sessions.models import Run

_SHORTEST_LINE = 16  # Of a value with several. Shorter ones, such as a closing brace, stand in any log.
_MOST_LINES = 500  # Each costs a pass over the text. A private key has about 50.


def redacted(text: str, run: Run) -> str:
    """What a run printed, fit to be stored and shown: without its token, or its owner's secrets."""
    values = variables.hidden_values_of(run.session.owner_id)
    lines = [line for value in values for line in value.splitlines() if len(line) >= _SHORTEST_LINE]
    for secret in sorted({run.secret, *values, *lines[:_MOST_LINES]}, key=len, reverse=True):
        text = text.replace(secret, "(hidden)")
    return text.replace("\0", "")  # PostgreSQL cannot store NUL.


def forget_former_values() -> None:
    """Erase those that no run can print any more."""
    holders = Run.objects.live().filter(session__owner=OuterRef("user"), created_at__lte=OuterRef("retired_at"))
    variables.erase(FormerValue.objects.exclude(Exists(holders)))
