"""Choosing what a template hands out. Each change to the files is an edition, which `delivery` takes to sessions."""

import hashlib
import threading
import zlib
from collections.abc import Callable
from datetime import timedelta

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from apps.accounts.models import User
from apps.audit import services as audit
from apps.core import secret_store
from apps.core.errors import Refusal, describe
from apps.core.tasks import nudge, nudge_first
from apps.notifications.services import notify
from apps.sessions.projects.limits import PIECE_BYTES
from apps.sessions.projects.listings import Entry
from apps.sessions.projects.services import projects
from apps.sessions.session_templates import git
from apps.sessions.session_templates.models import SessionTemplate, StarterFiles
from apps.sessions.session_templates.services.templates import check_changes
from apps.sessions.session_templates.starter_files import Bundle, tidied
from apps.sessions.workspaces import folders
from apps.sessions.workspaces.services import file_servers
from apps.storage.models import Volume
from gsharectl.transfer.entries import FILE, FOLDER, FileError, Interrupted, joined, shown

Source = StarterFiles.Source

FETCH_LEASE = timedelta(minutes=10)
FETCH_PATIENCE = timedelta(minutes=10)  # With a file server that does not start.
LOOK_AGAIN_AFTER = timedelta(minutes=1)
AT_ONCE = 2  # In one process. A slow server must leave threads to billing and starting.
_TURNS = threading.BoundedSemaphore(AT_ONCE)
_NO_SOURCE = {
    "volume": None,
    "git_url": "",
    "encrypted_git_login": "",
    "git_branch": "",
    "git_commit": "",
    "folder": "",
}


@transaction.atomic
def upload(
    template: SessionTemplate, change: Callable[[Bundle], object], *, actor: User, replace: bool = False
) -> bool:
    """`change` adds to the present files, or removes some, and they follow no source now. Return if any differs."""
    files, bundle = _choose(template, actor, source=Source.UPLOAD, fetch_asked_at=None), Bundle()
    if files.project and not replace:
        bundle.add_project(files.project)
    change(bundle)
    edition = files.edition
    _hand_out(files, bundle, actor=actor)
    return files.edition != edition


@transaction.atomic
def take_from_volume(template: SessionTemplate, volume: Volume, folder: str = "", *, actor: User) -> None:
    """As it is now. Later changes go out when somebody asks, so that a draft is never handed out."""
    check_changes(actor, template)
    folders.of(volume, actor)
    _ask(_choose(template, actor, source=Source.VOLUME, volume=volume, folder=tidied(folder)), actor)


@transaction.atomic
def take_from_git(template: SessionTemplate, url: str, branch: str = "", folder: str = "", *, actor: User) -> None:
    """The URL as it is shown, without its login, keeps the login that it had."""
    check_changes(actor, template)
    address = git.parse(url)
    kept = StarterFiles.objects.filter(template=template, git_url=address.url).first()
    login = secret_store.encrypt(address.login) if address.login else kept.encrypted_git_login if kept else ""
    place = {"git_url": address.url, "encrypted_git_login": login, "git_branch": branch, "folder": tidied(folder)}
    _ask(_choose(template, actor, source=Source.GIT, **place), actor)


@transaction.atomic
def fetch_again(template: SessionTemplate, *, actor: User) -> None:
    check_changes(actor, template)
    files = StarterFiles.objects.select_for_update().filter(template=template).exclude(source=Source.UPLOAD).first()
    if files is None:
        raise Refusal(f"The starter files of “{template}” come from no volume or repository.")
    files.chosen_by = actor
    _ask(files, actor)


def look_for_news(template: SessionTemplate) -> None:
    """Whoever opens the link has its repository looked at, so a push reaches the class with no further step."""
    now = timezone.now()
    stale = StarterFiles.objects.filter(
        template=template, source=Source.GIT, fetch_asked_at=None, fetched_at__lt=now - LOOK_AGAIN_AFTER
    )
    if stale.exists() and stale.update(fetch_asked_at=now):
        nudge("fetch_starter_files", template.pk)


def nudge_due() -> None:
    due = StarterFiles.objects.filter(_is_due()).order_by("fetch_asked_at")
    nudge_first("fetch_starter_files", list(due.values_list("pk", flat=True)[: 2 * AT_ONCE]))


def fetch(template_id: str) -> None:
    if not _TURNS.acquire(blocking=False):
        return
    row, until = StarterFiles.objects.filter(pk=template_id), timezone.now() + FETCH_LEASE
    try:
        if row.filter(_is_due()).update(fetch_lease_until=until):
            _fetch(row.select_related("template", "chosen_by", "volume").get())
    finally:
        _TURNS.release()
        row.filter(fetch_lease_until=until).update(fetch_lease_until=None)


def _fetch(files: StarterFiles) -> None:
    try:
        fetched = git.fetch(files) if files.source == Source.GIT else git.Fetched("", _read_volume(files))
        with transaction.atomic():
            if current := _if_still_asked(files).select_for_update().first():
                if fetched:
                    current.git_commit = fetched.commit
                    _hand_out(current, fetched.bundle, actor=None)
                _if_still_asked(files).update(fetch_asked_at=None, fetched_at=timezone.now())
    except Interrupted as error:
        if files.fetch_asked_at and timezone.now() - files.fetch_asked_at > FETCH_PATIENCE:
            _give_up(files, str(error))
    except FileError as error:
        _give_up(files, str(error))
    except (Refusal, ValidationError) as error:
        _give_up(files, describe(error))
    except Exception:
        _give_up(files, "The cause is in the server's log.")  # Or it would be tried for ever.
        raise


def _if_still_asked(files: StarterFiles) -> QuerySet[StarterFiles]:
    """Empty if another source has been chosen since it was read."""
    return StarterFiles.objects.filter(pk=files.pk, fetch_asked_at=files.fetch_asked_at)


@transaction.atomic
def _give_up(files: StarterFiles, problem: str) -> None:
    """A token can expire in the middle of a term, when nobody looks at the template's page."""
    ended = {"problem": problem, "git_commit": "", "fetch_asked_at": None, "fetched_at": timezone.now()}
    if _if_still_asked(files).update(**ended) and problem != files.problem:
        title = f"The starter files of “{files.template}” could not be fetched"
        notify(files.chosen_by, title, problem, path=files.template.get_absolute_url())


def _is_due() -> Q:
    return Q(fetch_asked_at__isnull=False) & (Q(fetch_lease_until=None) | Q(fetch_lease_until__lt=timezone.now()))


def _read_volume(files: StarterFiles) -> Bundle:
    if files.volume is None:
        raise Refusal("The volume has been erased.")
    source, bundle = file_servers.files_of(folders.of(files.volume, files.chosen_by), wait_seconds=3), Bundle()
    entries = []
    for entry in source.walk(files.folder):
        if not bundle.wants(entry.path):
            continue
        if entry.problem or not (entry.path or entry.type == FOLDER):
            raise Refusal(entry.problem or f"{shown(files.folder)} is not a folder.")
        if entry.type == FILE:
            bundle.add(entry.path, b"")  # So that too many are refused before any is read.
            entries.append(entry)
        elif entry.type != FOLDER:
            bundle.left_out.append(entry.path)
    bundle.check_room("", sum(entry.size for entry in entries))
    for entry in entries:
        bundle.add(entry.path, source.read(joined(files.folder, entry.path), max_bytes=entry.size), mode=entry.mode)
    if not bundle.files:
        raise Refusal(f"{shown(files.folder) if files.folder else 'The volume'} has no files, so nothing has changed.")
    return bundle


def _choose(template: SessionTemplate, actor: User, **changes: object) -> StarterFiles:
    """Locked, and not yet saved."""
    check_changes(actor, template)
    files, _ = StarterFiles.objects.select_for_update().get_or_create(template=template, defaults={"chosen_by": actor})
    for name, value in {**_NO_SOURCE, "chosen_by": actor, **changes}.items():
        setattr(files, name, value)
    return files


def _ask(files: StarterFiles, actor: User) -> None:
    files.fetch_asked_at, files.problem, files.git_commit = timezone.now(), "", ""
    files.full_clean()
    files.save()
    source = {"source": files.git_url or str(files.volume), "folder": files.folder}
    audit.record("template.choose_starter_files", files.template, actor=actor, after=source, scope=files.template.owner)
    nudge("fetch_starter_files", files.pk)


def _hand_out(files: StarterFiles, bundle: Bundle, *, actor: User | None) -> None:
    listing, pieces = dict[str, Entry](), dict[str, bytes]()
    for path, (content, mode) in bundle.files.items():
        listing[path] = {"mode": mode, "pieces": []}
        for start in range(0, len(content), PIECE_BYTES):
            digest = hashlib.sha256(piece := content[start : start + PIECE_BYTES]).hexdigest()
            pieces[digest] = zlib.compress(piece, 1)
            listing[path]["pieces"].append(digest)
    project = projects.save(files.chosen_by, listing, contents=list(pieces.values()))
    if files.project is None or files.project.digest != project.digest:
        files.project, files.edition, files.handed_out_at = project, files.edition + 1, timezone.now()
        handed_out = {"edition": files.edition, "files": project.file_count}
        audit.record("template.hand_out", files.template, actor=actor, after=handed_out, scope=files.template.owner)
        nudge("deliver_handouts")
    files.problem = bundle.notice
    files.save()
