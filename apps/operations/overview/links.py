from urllib.parse import urlencode

from django.urls import reverse


def list_of(table: str, **filters: object) -> str:
    path = reverse(f"admin:{table}_changelist")
    return f"{path}?{urlencode(filters)}" if filters else path


def page_of(table: str, row_id: str) -> str:
    return reverse(f"admin:{table}_change", args=[row_id])
