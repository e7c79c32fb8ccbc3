"""How every page spells amounts and times, and the small parts that they all use."""

import secrets
from collections.abc import Mapping
from datetime import datetime, timedelta

from django import template
from django.templatetags.static import static
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString

from apps.core.amounts import format_credits, format_memory, format_milli, format_rough_credits, format_size
from apps.core.charts.units import Unit
from apps.core.wording import counted, format_duration, format_last_day, format_moment

KEY_FIELD = "submission_key"
FORMS_MAY_LEAVE = "gshare.forms_may_leave"  # In a request's META.

# A badge's icon, and its tone in the stylesheet, for each state of a session, job or token, and each verdict.
_BADGES = {
    "queued": ("clock", "warning"),
    "starting": ("busy", "info"),
    "running": ("play", "success"),
    "parking": ("busy", "info"),
    "parked": ("pause", "info"),
    "resuming": ("busy", "info"),
    "pausing": ("busy", "info"),
    "paused": ("pause", ""),
    "failed": ("alert", "danger"),
    "terminating": ("busy", "info"),
    "terminated": ("cross", ""),
    "succeeded": ("success", "success"),
    "cancelled": ("cross", ""),
    "interrupted": ("alert", "warning"),
    "active": ("success", "success"),
    "expired": ("clock", ""),
    "revoked": ("cross", ""),
    "busy": ("play", "success"),
    "idle": ("clock", "warning"),
    "unknown": ("info", ""),
    "off": ("pause", ""),
    "pending": ("busy", "info"),
    "delivering": ("success", "success"),
    "failing": ("alert", "danger"),
    "refused": ("cross", "danger"),
    "booked": ("clock", "info"),
    "open": ("play", "success"),
    "finished": ("success", ""),
    "released": ("cross", "warning"),
}

# Pages whose address does not begin with the section of the navigation that leads to them.
_SECTIONS = {"sweeps": "jobs", "charges": "manage", "credit-requests": "manage", "webhooks": "inbox"}

register = template.Library()

register.filter("credits", format_credits)
register.filter("rough_credits", format_rough_credits)
register.filter("duration", format_duration)
register.filter("last_day", format_last_day)
register.filter("memory", format_memory)
register.filter("milli", format_milli)
register.filter("size", format_size)


@register.filter
def signed_credits(micros: int) -> str:
    return f"{'−' if micros < 0 else '+'}{format_credits(abs(micros))}"


@register.filter
def spelled_in(amount: float, unit: Unit) -> str:
    return unit.spell(amount)


@register.filter
def percent(milli: int) -> str:
    return f"{format_milli(100 * milli)}%"


@register.filter
def seconds(count: int) -> timedelta:
    return timedelta(seconds=count)


@register.filter
def rough_duration(duration: timedelta) -> str:
    """For a forecast. It is cut to two units, downwards, so that it never promises too much."""
    unit = timedelta(hours=1) if duration.days else timedelta(minutes=1)
    days, rest = divmod(duration // unit * unit, timedelta(days=1))
    if not days:
        return format_duration(rest or duration)
    return f"{counted(days, 'day')} {format_duration(rest)}" if rest else counted(days, "day")


@register.filter
def moment(value: datetime) -> SafeString:
    return format_html('<time datetime="{}">{}</time>', timezone.localtime(value).isoformat(), format_moment(value))


@register.simple_tag
def icon(name: str) -> SafeString:
    sprite = static("gshare/icons.svg")
    return format_html('<svg class="icon icon-{1}" aria-hidden="true"><use href="{0}#{1}"/></svg>', sprite, name)


@register.simple_tag
def badge(state: str) -> SafeString:
    icon_name, tone = _BADGES[state]
    return format_html('<span class="badge {}">{}{}</span>', tone, icon(icon_name), state.capitalize())


@register.simple_tag
def submission_key() -> SafeString:
    """New at each rendering: a form that comes back was refused, so its old key made nothing."""
    # Without autocomplete="off", Firefox would put the used key back after Back.
    return format_html(
        '<input type="hidden" name="{}" value="{}" autocomplete="off">', KEY_FIELD, secrets.token_hex(16)
    )


@register.filter
def section(path: str) -> str:
    first = path.removeprefix("/").partition("/")[0]
    return _SECTIONS.get(first, first)


@register.filter
def lookup(mapping: Mapping[str, object], key: str) -> object:
    return mapping.get(key)


@register.simple_tag(takes_context=True)
def forms_may_leave(context: template.RequestContext) -> str:
    """For a page that has a form whose answer redirects to another site, or may get one as it updates itself."""
    context.request.META[FORMS_MAY_LEAVE] = True
    return ""
