"""Handing collected work out. The edges have checked who may have it, and each download is recorded."""

from django.utils import timezone

from apps.accounts.models import User
from apps.audit import services as audit
from apps.core.csv_export import CsvResponse
from apps.core.downloads import Download
from apps.core.errors import Refusal
from apps.sessions.collecting import archives
from apps.sessions.collecting.models import Collection, Submission

ZIP = "application/zip"


class NotBegun(Refusal):
    code = "wrong_state"


def archive_of_all(collection: Collection, *, actor: User) -> Download:
    """Whoever has yet to be read is named in its list."""
    submissions = _submissions_of(collection)
    audit.record("collection.download", collection, actor=actor)
    chunks = archives.archive(submissions, collection.group.zone, timezone.now())
    return Download(_name_of(collection), "zip", chunks, content_type=ZIP)


def archive_of_one(submission: Submission, *, actor: User) -> Download:
    collection = submission.collection
    audit.record("collection.download", collection, actor=actor, after={"of": submission.user.email})
    chunks = archives.archive([submission], collection.group.zone, timezone.now())
    name = f"{_name_of(collection)} {submission.user.email.partition('@')[0]}"
    return Download(name, "zip", chunks, content_type=ZIP)


def list_of(collection: Collection) -> CsvResponse:
    rows = archives.list_rows(archives.folders_for(_submissions_of(collection)), collection.group.zone)
    return CsvResponse(_name_of(collection), archives.LIST_HEADER, rows)


def _submissions_of(collection: Collection) -> list[Submission]:
    if collection.began_at is None:
        raise NotBegun(f"“{collection}” has not been collected yet.", state=collection.state)
    return list(collection.submissions.for_lists())


def _name_of(collection: Collection) -> str:
    day = collection.due_at.astimezone(collection.group.zone).date()
    return f"{collection.group.name} {collection.folder.replace('/', ' ')} {day}"
