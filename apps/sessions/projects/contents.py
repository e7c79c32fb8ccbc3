"""Reading a stored project, a few pieces at a time."""

import tarfile
import zlib
from collections.abc import Iterator, Sequence

from apps.sessions.projects import listings
from apps.sessions.projects.models import Piece, Project

_AT_ONCE = 32


def pieces_of(project: Project, digests: Sequence[str]) -> Iterator[bytes]:
    for start in range(0, len(digests), _AT_ONCE):
        batch = digests[start : start + _AT_ONCE]
        rows = Piece.objects.filter(owner=project.owner_id, digest__in=batch).order_by()
        found = dict(rows.values_list("digest", "content"))
        yield from (zlib.decompress(found[digest]) for digest in batch)


def archive(project: Project) -> Iterator[bytes]:
    """As a tar file, in GNU's format, whose long names BusyBox reads too."""
    listing = project.listing
    entries = dict(sorted(({folder: listings.Entry() for folder in listings.folders_in(listing)} | listing).items()))
    pieces = pieces_of(project, list(listings.pieces_in(entries)))
    for path, entry in entries.items():
        member = tarfile.TarInfo(path)
        member.mtime = int(project.files_time.timestamp())
        if "link" in entry:
            member.type, member.linkname, member.mode = tarfile.SYMTYPE, entry["link"], 0o777
        elif entry:
            member.size, member.mode = entry["size"], entry["mode"]
        else:
            member.type, member.mode = tarfile.DIRTYPE, 0o755
        yield member.tobuf(tarfile.GNU_FORMAT, "utf-8")
        for _ in entry.get("pieces", ()):
            yield next(pieces)
        if padding := -member.size % tarfile.BLOCKSIZE:
            yield bytes(padding)
    yield bytes(tarfile.RECORDSIZE)
