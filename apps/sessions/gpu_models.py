"""Which GPU models an order means, if it names none, or only some words of one."""

import re

from apps.accounts.models import User
from apps.catalog.models import Offering
from apps.core.limits import MAX_MODELS_PER_SESSION
from apps.sessions.admission import NoSuchHardware
from apps.sessions.capacity import Fleet

ANY = "any"


def open_to(user: User) -> list[Offering]:
    """Those that they may use, and a simulated one only if there is no other. Of too many, the cheapest."""
    usable = [each.offering for each in Fleet.load().availability_for(user)]
    offerings = usable or list(Offering.objects.enabled())  # Their nodes may only be away.
    if not offerings:
        raise NoSuchHardware("No GPU model is on offer.")
    real = [offering for offering in offerings if not offering.simulated]
    return sorted(real or offerings, key=lambda offering: offering.hourly_rate_micros)[:MAX_MODELS_PER_SESSION]


def with_words(text: str) -> list[Offering]:
    """By whole words, so that A10 is not A100."""
    return [offering for offering in Offering.objects.enabled() if set() < _words(text) <= _words(offering.gpu_model)]


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.lower()))
