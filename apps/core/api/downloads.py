"""What an endpoint that answers with a `CsvResponse` declares."""

from typing import Any

from drf_spectacular.types import OpenApiTypes
from rest_framework.renderers import BaseRenderer, JSONRenderer


class _CsvRenderer(BaseRenderer):
    """It renders nothing, and only keeps `Accept: text/csv` from being refused."""

    media_type = "text/csv"
    format = "csv"


CSV_RENDERERS = [JSONRenderer, _CsvRenderer]
CSV_RESPONSES: dict[Any, Any] = {(200, "text/csv"): OpenApiTypes.STR}
