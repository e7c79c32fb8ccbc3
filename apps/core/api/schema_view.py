from functools import cache
from typing import Any

from django.http import HttpResponse
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.renderers import OpenApiJsonRenderer, OpenApiYamlRenderer
from drf_spectacular.utils import extend_schema
from drf_spectacular.views import SpectacularAPIView
from rest_framework.request import Request


class SchemaView(SpectacularAPIView):
    """Anyone may ask for the document, and writing it takes seconds, so each process does that once."""

    @extend_schema(exclude=True)
    def get(self, request: Request, *args: Any, **kwargs: Any) -> HttpResponse:
        renderer = request.accepted_renderer
        content_type = renderer.media_type + (f"; charset={renderer.charset}" if renderer.charset else "")
        headers = {"Content-Disposition": f'inline; filename="gShare.{renderer.format}"'}
        return HttpResponse(document(renderer.format), content_type, headers=headers)


@cache
def document(format_name: str) -> bytes:
    renderer = OpenApiJsonRenderer() if format_name == "json" else OpenApiYamlRenderer()
    schema = SchemaGenerator().get_schema(public=True)  # type: ignore[no-untyped-call]  # It has no types.
    rendered: bytes = renderer.render(schema, renderer.media_type, {})
    return rendered
