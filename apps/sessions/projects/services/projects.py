"""Storing what people send as projects, and forgetting it again.

A person's pieces and projects change only under the lock of that person's row, so a project never lacks a piece.
"""

import hashlib
import zlib
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Sum
from django.utils import timezone

from apps.accounts.models import User
from apps.core import data_folder
from apps.core.errors import Forbidden, LimitReached, Refusal
from apps.core.tasks import for_each
from apps.sessions.projects import listings
from apps.sessions.projects.limits import KEEP_UNUSED, MAX_PROJECTS_PER_PERSON, PIECE_BYTES
from apps.sessions.projects.models import Piece, Project

JUST_SENT = timedelta(minutes=10)  # Its job may be on the way, so it is not dropped to make room.
KEEP_LOOSE_PIECES = timedelta(days=1)  # So that an interrupted upload goes on where it stopped.
_ROW_BYTES = 256  # Counted for each piece, or there could be any number of tiny ones.
_IDS_AT_ONCE = 500


class PiecesMissing(Refusal):
    code = "pieces_missing"


class BaseGone(Refusal):
    code = "base_gone"


def store_pieces(owner: User, contents: Sequence[bytes]) -> None:
    """Each is compressed by zlib. One that is there already changes nothing."""
    pieces = _pieces(owner, contents)
    with transaction.atomic():
        _lock_for_sending(owner)
        if _add(owner, pieces):
            _make_room(owner)


def save(owner: User, changes: listings.Changes, *, base_id: str = "", contents: Sequence[bytes] = ()) -> Project:
    """Make a project from an earlier one and what differs. The same files always give the same project."""
    listings.check_changes(changes)
    pieces = _pieces(owner, contents)
    with transaction.atomic():
        _lock_for_sending(owner)
        _add(owner, pieces)
        listing = _changed(_listing_of(owner, base_id), changes, _sizes(owner, set(listings.pieces_in(changes))))
        packed = listings.pack(listing)
        listings.check_whole(listing)
        stored = zlib.compress(packed, 1)
        figures = {"file_count": len(listing), "size_bytes": listings.size_of(listing), "stored_bytes": len(stored)}
        project, _ = Project.objects.update_or_create(
            owner=owner,
            digest=hashlib.sha256(packed).hexdigest(),
            defaults={"used_at": timezone.now()},
            create_defaults={"stored_listing": stored, **figures},
        )
        _make_room(owner)
    return project


def forget_unused() -> None:
    now = timezone.now()
    with_old_projects = Project.objects.unneeded().filter(used_at__lt=now - KEEP_UNUSED)
    with_old_pieces = Piece.objects.filter(sent_at__lt=now - KEEP_LOOSE_PIECES)
    owners = {
        pk
        for rows in (with_old_projects, with_old_pieces)
        for pk in rows.order_by().values_list("owner", flat=True).distinct()
    }
    for_each(owners, _forget_unused_of)


def _forget_unused_of(owner_id: str) -> None:
    """Reading a thousand listings takes seconds, for which a transaction would stop every writer on SQLite."""
    now = timezone.now()
    with transaction.atomic():
        _lock(owner_id)
        _forget(owner_id, used_before=now - KEEP_UNUSED)
    read = _project_ids(owner_id)
    if loose := _not_in(read, _pieces_sent_before(owner_id, now - KEEP_LOOSE_PIECES)):
        with transaction.atomic():
            _lock(owner_id)
            _delete_pieces(_not_in(_project_ids(owner_id) - read, loose))


def _lock(owner_id: str) -> None:
    User.objects.select_for_update(no_key=True).values_list("pk").get(pk=owner_id)


def _lock_for_sending(owner: User) -> None:
    if not (owner.working_groups().exists() or owner.may_get_own_group()):
        raise Forbidden("Guests cannot run jobs. Ask an admin to make you a member.")
    if (room := data_folder.database_room()) and room.is_full:
        raise data_folder.DiskFull("gShare's disk is full, so it cannot take a project now.")
    _lock(owner.pk)


def _pieces(owner: User, contents: Sequence[bytes]) -> dict[str, Piece]:
    pieces = {}
    for content in contents:
        inflater = zlib.decompressobj()
        try:
            plain = inflater.decompress(content, PIECE_BYTES + 1)
        except zlib.error:
            plain = b""
        if not (0 < len(plain) <= PIECE_BYTES and inflater.eof and not inflater.unused_data):
            raise ValidationError({"contents": f"A piece is 1 to {PIECE_BYTES:,} bytes, compressed by zlib."})
        digest, stored_bytes = hashlib.sha256(plain).hexdigest(), len(content) + _ROW_BYTES
        pieces[digest] = Piece(
            owner=owner, digest=digest, size_bytes=len(plain), stored_bytes=stored_bytes, content=content
        )
    return pieces


def _add(owner: User, pieces: dict[str, Piece]) -> bool:
    return bool(Piece.objects.bulk_create(pieces[digest] for digest in pieces.keys() - _sizes(owner, pieces).keys()))


def _sizes(owner: User, digests: Collection[str]) -> dict[str, int]:
    """Of those that are stored."""
    asked, sizes = list(digests), dict[str, int]()
    for start in range(0, len(asked), _IDS_AT_ONCE):
        rows = Piece.objects.filter(owner=owner, digest__in=asked[start : start + _IDS_AT_ONCE])
        sizes.update(rows.order_by().values_list("digest", "size_bytes"))
    return sizes


def _listing_of(owner: User, base_id: str) -> listings.Listing:
    if not base_id:
        return {}
    if (base := Project.objects.visible_to(owner).filter(pk=base_id).first()) is None:
        raise BaseGone("That base is no longer kept. Send the whole listing.")
    return base.listing


def _changed(listing: listings.Listing, changes: listings.Changes, sizes: dict[str, int]) -> listings.Listing:
    if missing := sorted(set(listings.pieces_in(changes)) - sizes.keys()):
        raise PiecesMissing("Send the pieces that `missing` names, and then this request again.", missing=missing)
    for path, entry in changes.items():
        if entry is None:
            listing.pop(path, None)
        else:
            listing[path] = entry | {"size": sum(sizes[each] for each in entry["pieces"])} if "mode" in entry else entry
    return listing


def _make_room(owner: User) -> None:
    """The projects that were used longest ago go first."""
    if not _is_over_limit(owner):
        return
    recently = timezone.now() - JUST_SENT
    spare = Project.objects.unneeded().filter(owner=owner, used_at__lt=recently)
    times = list(spare.order_by("used_at").values_list("used_at", flat=True))
    for used_before in (*times[len(times) // 2 :][:1], recently):  # The older half, and then all.
        _forget(owner.pk, used_before=used_before)
        _delete_pieces(_not_in(_project_ids(owner.pk), _pieces_sent_before(owner.pk, recently)))
        if not _is_over_limit(owner):
            return
    raise LimitReached(
        f"gShare keeps {MAX_PROJECTS_PER_PERSON:,} projects and {settings.PROJECT_STORAGE_MIB:,} MiB for a person, and "
        "yours were all just sent or have unfinished jobs. Wait for those, or keep large files in a volume."
    )


def _is_over_limit(owner: User) -> bool:
    projects, pieces = Project.objects.filter(owner=owner), Piece.objects.filter(owner=owner)
    stored = sum(rows.aggregate(stored=Sum("stored_bytes", default=0))["stored"] for rows in (projects, pieces))
    return stored > settings.PROJECT_STORAGE_MIB * 2**20 or projects.count() > MAX_PROJECTS_PER_PERSON


def _forget(owner_id: str, *, used_before: datetime) -> None:
    # A job that is being submitted holds its project's row, and has renewed `used_at` by the time this gets it.
    old = Project.objects.unneeded().filter(owner=owner_id, used_at__lt=used_before)
    Project.objects.filter(pk__in=list(old.locked().values_list("pk", flat=True))).only("pk").delete()


def _project_ids(owner_id: str) -> set[str]:
    return set(Project.objects.filter(owner=owner_id).values_list("pk", flat=True))


def _pieces_sent_before(owner_id: str, moment: datetime) -> dict[str, int]:
    return dict(Piece.objects.filter(owner=owner_id, sent_at__lt=moment).order_by().values_list("digest", "pk"))


def _not_in(project_ids: set[str], pieces: dict[str, int]) -> dict[str, int]:
    """Of these pieces' ids by digest, those that none of these projects has."""
    loose = dict(pieces)
    for project_id in project_ids:
        if loose and (project := Project.objects.filter(pk=project_id).first()):
            for digest in listings.pieces_in(project.listing):
                loose.pop(digest, None)
    return loose


def _delete_pieces(pieces: dict[str, int]) -> None:
    ids = list(pieces.values())
    for start in range(0, len(ids), _IDS_AT_ONCE):
        Piece.objects.filter(pk__in=ids[start : start + _IDS_AT_ONCE]).delete()
