from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.http import HttpRequest

Row = TypeVar("Row")

PAGE_SIZE = 20


@dataclass(frozen=True)
class Listing(Generic[Row]):
    page: "Page[Row]"
    previous_url: str | None
    next_url: str | None


def paginate(
    request: HttpRequest, rows: "QuerySet[Any, Row] | Sequence[Row]", parameter: str = "page", *, size: int = PAGE_SIZE
) -> Listing[Row]:
    """Lists that share a page each take their own `parameter`. A number out of range gets the nearest page."""
    page = Paginator(rows, size).get_page(request.GET.get(parameter))

    def url_of(number: int) -> str:
        query = request.GET.copy()
        query[parameter] = str(number)
        return f"?{query.urlencode()}"

    return Listing(
        page,
        previous_url=url_of(page.previous_page_number()) if page.has_previous() else None,
        next_url=url_of(page.next_page_number()) if page.has_next() else None,
    )
