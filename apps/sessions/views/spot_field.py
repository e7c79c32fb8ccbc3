from django import forms
from django.conf import settings


def spot_field() -> forms.BooleanField:
    """Made for each form, since it quotes settings."""
    return forms.BooleanField(
        required=False,
        label=f"Run as spot work, at {settings.SPOT_PRICE_PERCENT}% of the price",
        help_text=(
            "It gives way whenever other work needs its place. Where it can be parked, it goes on later where it was. "
            f"Otherwise it gets {settings.STOP_GRACE_SECONDS} seconds to save, and is queued again."
        ),
    )
