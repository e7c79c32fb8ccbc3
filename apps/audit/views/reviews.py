"""Showing a super_admin the plan of what they have asked for, before it is done."""

from collections.abc import Callable
from typing import Any

from django.contrib import admin
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse

from apps.core.errors import Refusal, describe
from apps.core.models import Row
from apps.core.plans import Consequence, Plan, remark

MOST_ROWS_SHOWN = 50

Section = tuple[str, list[Consequence]]  # Under its heading, which may be empty.


def is_reviewed(request: HttpRequest) -> bool:
    return "reviewed" in request.POST


def review(
    model_admin: admin.ModelAdmin[Any], request: HttpRequest, sections: list[Section], *, button: str
) -> HttpResponse | None:
    """The page, unless there is nothing to say. Its button sends the same request again, as reviewed."""
    if not any(consequences for _, consequences in sections):
        return None
    answers = [(name, value) for name, values in request.POST.lists() for value in values]
    context = {
        **model_admin.admin_site.each_context(request),
        "title": "Before you go on",
        "opts": model_admin.opts,
        "sections": [section for section in sections if section[1]],
        "answers": [*(each for each in answers if each[0] != "csrfmiddlewaretoken"), ("reviewed", "yes")],
        "button": button,
    }
    return TemplateResponse(request, "admin/review.html", context)


def row_by_row(rows: QuerySet[Row], plan: Callable[[Row], Plan], heading: Callable[[Row], str] = str) -> list[Section]:
    sections = [(heading(row), _consequences(plan, row)) for row in rows[:MOST_ROWS_SHOWN]]
    if (rest := rows.count() - len(sections)) > 0:
        sections.append((f"And {rest} more", [remark("Select fewer to see what happens to each.")]))
    return sections


def _consequences(plan: Callable[[Row], Plan], row: Row) -> list[Consequence]:
    try:
        return plan(row).consequences
    except (Refusal, ValidationError) as error:
        return [remark(f"This one is left as it is. {describe(error)}")]
