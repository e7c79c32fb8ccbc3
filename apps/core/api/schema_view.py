from functools import cache
from typing import Any

from django.http import HttpResponse
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.utils import extend_schema
from drf_spectacular.views import SpectacularAPIView
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request


class SchemaView(SpectacularAPIView):
    """Anyone may ask for the document, and writing it takes seconds, so each process does that once."""

    @extend_schema(exclude=True)
    def get(self, request: Request, *args: Any, **kwargs: Any) -> HttpResponse:
        renderer = request.accepted_renderer
        content_type = renderer.media_type + (f"; charset={renderer.charset}" if renderer.charset else "")
        headers = {"Content-Disposition": f'inline; filename="gShare.{renderer.format}"'}
        return HttpResponse(document(type(renderer)), content_type, headers=headers)


@cache
def document(renderer_class: type[BaseRenderer]) -> bytes:
    schema = SchemaGenerator().get_schema(public=True)  # type: ignore[no-untyped-call]  # It has no types.
    rendered: bytes = renderer_class().render(schema, renderer_class.media_type, {})
    return rendered
