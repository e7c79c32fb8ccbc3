"""The file browser of a workspace or a volume. The bytes of files go between the browser and the gateway."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial, wraps
from urllib.parse import quote, unquote, urlencode

from django import forms
from django.contrib import messages
from django.http import Http404, HttpResponse, HttpResponseBase, JsonResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from apps.audit.access import get_visible_or_404
from apps.core.amounts import format_size
from apps.core.views.guards import SignedInRequest, View, require_safe_or_post, signed_in
from apps.core.views.paging import paginate
from apps.sessions.models import Session
from apps.sessions.services.access import Visitor
from apps.sessions.workspaces import folders
from apps.sessions.workspaces.folders import Folder, NoFiles
from apps.sessions.workspaces.services import browsing, file_tickets
from apps.storage.models import Volume
from gsharectl.transfer.entries import FILE, Entry, FileError, Interrupted, joined, names_in, shown

PAGE_SIZE = 100
MAX_NAME_BYTES = 255


@dataclass(frozen=True)
class Place:
    """A path in a folder, with its addresses."""

    folder: Folder
    path: str

    @property
    def name(self) -> str:
        return shown(self.path.rpartition("/")[2]) if self.path else self.folder.row.name

    @property
    def parent(self) -> "Place":
        return Place(self.folder, self.path.rpartition("/")[0])

    @property
    def trail(self) -> list["Place"]:
        names = names_in(self.path)
        return [Place(self.folder, joined(*names[:depth])) for depth in range(len(names) + 1)]

    def url(self, view: str = "files") -> str:
        # Django would replace what is not UTF-8 in a query, so those bytes are escaped once more, and so is %.
        escaped = re.sub("[%\udc80-\udcff]", lambda found: _quoted(found[0]), self.path)
        return reverse(view, args=[self.folder.id]) + (f"?{urlencode({'path': escaped}, safe='/')}" if escaped else "")

    @property
    def urls(self) -> dict[str, str]:
        return {view: self.url(view) for view in ("files", "download_file", "delete_file", "make_folder")}


class FolderForm(forms.Form):
    name = forms.CharField(label="Name of the new folder", max_length=MAX_NAME_BYTES)

    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"]
        if "/" in name or name in (".", ".."):
            raise forms.ValidationError("A folder's name cannot have a /, or be . or .. alone.")
        return name


def _in_a_folder(view: Callable[[SignedInRequest, Place], HttpResponseBase]) -> View:
    @wraps(view)
    def placed(request: SignedInRequest, pk: str) -> HttpResponseBase:
        row: Session | Volume
        if pk.startswith("vol_"):
            row = get_visible_or_404(request, Volume.objects.visible_to(request.user), pk)
        else:
            row = get_visible_or_404(request, Session.objects.visible_to(request.user), pk)
        try:
            folder = folders.of(row, request.user)
            names = names_in(unquote(request.GET.get("path", ""), errors="surrogateescape").strip("/"))
        except NoFiles as refusal:
            return render(request, "files/browse.html", {"row": row, "problem": refusal.message})
        except FileError as error:
            raise Http404(str(error)) from None
        return view(request, Place(folder, joined(*names)))

    return placed


@signed_in
@require_safe
@_in_a_folder
def browse(request: SignedInRequest, place: Place) -> HttpResponse:
    folder = place.folder
    context: dict[str, object] = {"row": folder.row, "place": place, "form": FolderForm()}
    context |= {"quoted_path": _quoted(place.path), "may_write": folder.writable}
    try:
        contents = browsing.look(folder, place.path)
    except Interrupted as cause:
        context["waiting"] = str(cause)
    except FileError as error:
        context |= {"problem": str(error), "may_write": False}
    else:
        listing = paginate(request, contents.entries, size=PAGE_SIZE)
        context |= {"contents": contents, "listing": listing, "may_write": folder.writable and contents.is_folder}
        context["rows"] = list(map(partial(_row, folder), listing.page))
    response = render(request, "files/browse.html", context)
    response._csp_update = {"connect-src": [file_tickets.origin_of(folder)]}  # type: ignore[attr-defined]  # django-csp's.
    return response


@signed_in
@require_safe
@_in_a_folder
def download(request: SignedInRequest, place: Place) -> HttpResponse:
    return redirect(file_tickets.download_link(place.folder.row, _visitor(request), place.path))


@signed_in
@require_POST
@_in_a_folder
def ticket(request: SignedInRequest, place: Place) -> JsonResponse:
    """For the page's uploads."""
    browsing.check_writable(place.folder)
    issued = file_tickets.issue(place.folder.row, _visitor(request))
    return JsonResponse({"url": issued.url, "ticket": issued.ticket})


@signed_in
@require_POST
@_in_a_folder
def make_folder(request: SignedInRequest, place: Place) -> HttpResponse:
    browsing.check_writable(place.folder)
    if not (form := FolderForm(request.POST)).is_valid():
        messages.error(request, f"No folder was made. {form.errors['name'][0]}")
        return redirect(place.url())
    made = Place(place.folder, joined(place.path, form.cleaned_data["name"]))
    try:
        browsing.make_folder(place.folder, made.path)
    except (FileError, Interrupted) as error:
        messages.error(request, f"No folder was made. {error}")
        return redirect(place.url())
    return redirect(made.url())


@signed_in
@require_safe_or_post
@_in_a_folder
def delete(request: SignedInRequest, place: Place) -> HttpResponse:
    browsing.check_writable(place.folder)
    if not place.path:
        return redirect(place.url())
    if request.method != "POST":
        return render(request, "files/delete.html", {"place": place, "way_back": place.parent.url()})
    try:
        was_there = browsing.delete(place.folder, place.path)
    except FileError as error:
        messages.error(request, f"“{place.name}” was not deleted, or not all of it. {error}")
    except Interrupted as cause:
        messages.error(request, f"“{place.name}” may not be deleted yet. {cause}")
    else:
        messages.success(request, f"Deleted “{place.name}”." if was_there else f"“{place.name}” is gone already.")
    return redirect(place.parent.url())


def _row(folder: Folder, entry: Entry) -> dict[str, object]:
    modified = None if entry.modified_ns is None else datetime.fromtimestamp(entry.modified_ns // 10**9, UTC)
    facts = {"type": entry.type, "target": entry.target and shown(entry.target)}
    facts |= {
        "problem": entry.problem and shown(entry.problem),
        "size": format_size(entry.size) if entry.type == FILE else "",
    }
    key = _quoted(entry.name)  # So that a refresh does not put another file under the pointer.
    return {"place": Place(folder, entry.path), "key": key, "modified": modified, **facts}


def _quoted(path: str) -> str:
    return quote(path, errors="surrogateescape")


def _visitor(request: SignedInRequest) -> Visitor:
    return Visitor(request.user, sign_in=request.session.session_key or "")
