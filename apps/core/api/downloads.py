"""What an endpoint that answers with a `Download` declares."""

from typing import Any

from drf_spectacular.types import OpenApiTypes
from rest_framework.renderers import BaseRenderer, JSONRenderer


class _CsvRenderer(BaseRenderer):
    """It renders nothing, and only keeps `Accept: text/csv` from being refused."""

    media_type = "text/csv"
    format = "csv"


class _ZipRenderer(BaseRenderer):
    media_type = "application/zip"
    format = "zip"


ZIP_RENDERERS = [JSONRenderer, _ZipRenderer]
ZIP_RESPONSES: dict[Any, Any] = {(200, "application/zip"): OpenApiTypes.BINARY}
CSV_RENDERERS = [JSONRenderer, _CsvRenderer]
CSV_RESPONSES: dict[Any, Any] = {(200, "text/csv"): OpenApiTypes.STR}
