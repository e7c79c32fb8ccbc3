from datetime import datetime

from django import template
from django.contrib.admin.utils import quote
from django.db import models
from django.urls import NoReverseMatch, reverse
from django.utils import timezone
from django.utils.html import format_html, format_html_join

from apps.core.wording import format_age

register = template.Library()


@register.filter
def admin_path(row: models.Model) -> str:
    """Empty for a row that has no page."""
    try:
        return reverse(f"admin:{row._meta.app_label}_{row._meta.model_name}_change", args=[quote(row.pk)])
    except NoReverseMatch:
        return ""


@register.filter
def age(moment: datetime) -> str:
    return format_age(timezone.now() - moment)


@register.filter
def with_code(text: str) -> str:
    """Doctor's messages put commands between backticks."""
    parts = enumerate(text.split("`"))
    return format_html_join("", "{}", ([format_html("<code>{}</code>", part) if n % 2 else part] for n, part in parts))
