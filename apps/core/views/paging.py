from dataclasses import dataclass
from typing import Generic

from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.http import HttpRequest

from apps.core.models import Row

PAGE_SIZE = 20


@dataclass(frozen=True)
class Listing(Generic[Row]):
    page: "Page[Row]"
    previous_url: str | None
    next_url: str | None


def paginate(request: HttpRequest, rows: QuerySet[Row], parameter: str = "page") -> Listing[Row]:
    """Lists that share a page each take their own `parameter`. A number out of range gets the nearest page."""
    page = Paginator(rows, PAGE_SIZE).get_page(request.GET.get(parameter))

    def url_of(number: int) -> str:
        query = request.GET.copy()
        query[parameter] = str(number)
        return f"?{query.urlencode()}"

    return Listing(
        page,
        previous_url=url_of(page.previous_page_number()) if page.has_previous() else None,
        next_url=url_of(page.next_page_number()) if page.has_next() else None,
    )
