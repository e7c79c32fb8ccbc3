"""Reading a job's time limit, in the forms of Slurm's `sbatch --time` or with units."""

import re
from datetime import timedelta

from django.core.exceptions import ValidationError

from apps.core.limits import MAX_POLICY_SECONDS

SHORTEST = timedelta(minutes=1)

_NO_LIMIT = ("unlimited", "infinite", "-1")
_FORMS = [
    re.compile(form.replace("N", "[0-9]{1,8}"), re.IGNORECASE)
    for form in (
        "(?P<minutes>N)(:(?P<seconds>N))?",
        "(?P<hours>N):(?P<minutes>N):(?P<seconds>N)",
        "(?P<days>N)-(?P<hours>N)(:(?P<minutes>N)(:(?P<seconds>N))?)?",
        r"(?=.)((?P<days>N) ?d ?)?((?P<hours>N(\.N)?) ?h ?)?((?P<minutes>N) ?m(in)? ?)?((?P<seconds>N) ?s)?",
    )
]


def parse_time_limit(text: str) -> timedelta | None:
    """None is no limit, which is what Slurm takes 0 for."""
    if text.strip().lower() in _NO_LIMIT:
        return None
    if not (match := next(filter(None, (form.fullmatch(text.strip()) for form in _FORMS)), None)):
        raise ValidationError(
            f"“{text[:40]}” is no time. Write it as 90m, 2h or 1d12h, or as Slurm does: minutes, minutes:seconds, "
            "hours:minutes:seconds or days-hours:minutes:seconds."
        )
    limit = timedelta(**{unit: float(amount) for unit, amount in match.groupdict().items() if amount})
    if limit and not SHORTEST <= limit <= timedelta(seconds=MAX_POLICY_SECONDS):
        raise ValidationError(f"A time limit is from 1 minute to {MAX_POLICY_SECONDS // 86400} days.")
    return limit or None
