"""Lists whose rows can be ticked. Their template includes parts/ticks.html."""

from django.core.exceptions import BadRequest
from django.http import HttpRequest

from apps.core.limits import MAX_TICKS


def ticked(request: HttpRequest, name: str) -> list[str]:
    """The ids that were posted. One field can hold many, between spaces, since a form can have only so many fields."""
    ids = list(dict.fromkeys(pk for value in request.POST.getlist(name) for pk in value.split()))
    if len(ids) > MAX_TICKS:
        raise BadRequest(f"At most {MAX_TICKS:,} rows can be ticked.")
    return ids
