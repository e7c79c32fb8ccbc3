"""Files that are made while they are sent."""

from collections.abc import AsyncIterator, Iterator
from typing import cast

from asgiref.sync import sync_to_async
from django.db import connection
from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header
from django.utils.text import slugify


class Download(StreamingHttpResponse):
    """The database connection is let go between chunks, so `chunks` must keep no cursor open. None may be empty."""

    def __init__(self, name: str, extension: str, chunks: Iterator[bytes], *, content_type: str) -> None:
        super().__init__(chunks, content_type=content_type)
        filename = f"{slugify(name, allow_unicode=True)}.{extension}"
        self["Content-Disposition"] = content_disposition_header(as_attachment=True, filename=filename) or ""
        self["Cache-Control"] = "no-store"
        self["X-Accel-Buffering"] = "no"

    async def __aiter__(self) -> AsyncIterator[bytes]:
        """Django's own would read all of a synchronous iterator before it sent any."""
        chunks = cast(Iterator[bytes], self.streaming_content)

        @sync_to_async
        def next_chunk() -> bytes:
            chunk = next(chunks, b"")
            if not connection.in_atomic_block:
                connection.close()  # Pooled or not, since the client may take hours over this chunk.
            return chunk

        while chunk := await next_chunk():
            yield chunk
