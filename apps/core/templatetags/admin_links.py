from django import template
from django.contrib.admin.utils import quote
from django.db import models
from django.urls import NoReverseMatch, reverse

register = template.Library()


@register.filter
def admin_path(row: models.Model) -> str:
    """Empty for a row that has no page."""
    try:
        return reverse(f"admin:{row._meta.app_label}_{row._meta.model_name}_change", args=[quote(row.pk)])
    except NoReverseMatch:
        return ""
