"""Choosing a template's starter files."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from apps.core.views.guards import SignedInRequest, require_safe_or_post, signed_in
from apps.core.views.refusals import refusal_as_form_error, refusal_as_message
from apps.sessions.session_templates.models import SessionTemplate, StarterFiles
from apps.sessions.session_templates.services import delivery, handouts
from apps.sessions.session_templates.views.forms import GitSourceForm, UploadForm, VolumeSourceForm
from apps.sessions.session_templates.views.templates import find, find_to_change
from gsharectl.transfer.entries import shown


@signed_in
@require_safe_or_post
def choose(request: SignedInRequest, pk: str) -> HttpResponse:
    template, source = find_to_change(request, pk), request.POST.get("source")
    files = getattr(template, "starter_files", None) or StarterFiles()
    sent = {kind: request.POST if kind == source else None for kind in StarterFiles.Source.values}
    initial = {"volume": files.volume_id, "url": files.git_url, "branch": files.git_branch, "folder": files.folder}
    present = {kind: initial if kind == files.source else {} for kind in sent}
    ways: dict[str, forms.Form] = {
        "upload": UploadForm(sent["upload"], request.FILES if sent["upload"] else None),
        "volume": VolumeSourceForm(sent["volume"], user=request.user, initial=present["volume"]),
        "git": GitSourceForm(sent["git"], initial=present["git"]),
    }
    if (form := ways.get(source or "")) and form.is_valid():
        with refusal_as_form_error(form):
            _take(request, template, form)
            return redirect(template)
    return render(request, "session_templates/files.html", {"template": template, "files": files, **ways})


def _take(request: SignedInRequest, template: SessionTemplate, form: forms.Form) -> None:
    if isinstance(form, UploadForm):
        is_news = handouts.upload(template, form.add_to, actor=request.user)
        messages.success(request, "The files are being handed out." if is_news else "It has these files already.")
    elif isinstance(form, VolumeSourceForm):
        handouts.take_from_volume(template, **form.cleaned_data, actor=request.user)
    else:
        handouts.take_from_git(template, **form.cleaned_data, actor=request.user)


@signed_in
@require_POST
def fetch_again(request: SignedInRequest, pk: str) -> HttpResponse:
    template = find_to_change(request, pk)
    with refusal_as_message(request):
        handouts.fetch_again(template, actor=request.user)
    return redirect(template)


@signed_in
@require_safe_or_post
def remove(request: SignedInRequest, pk: str) -> HttpResponse:
    """Without a path, all of them."""
    template, path = find_to_change(request, pk), request.GET.get("path", "")
    if request.method != "POST":
        return render(request, "session_templates/remove_file.html", {"template": template, "path": path})
    with refusal_as_message(request):
        handouts.upload(template, lambda bundle: bundle.remove(path), actor=request.user, replace=not path)
        messages.success(request, f"{shown(path)} is no longer handed out." if path else "It hands out no files now.")
    return redirect(template)


@signed_in
@require_POST
def ask_for_missing(request: SignedInRequest, pk: str) -> HttpResponse:
    template = find(request, pk)
    with refusal_as_message(request):
        delivery.ask_for_missing(template, request.user)
        messages.success(
            request, "The missing files come back in a few seconds or, if your session is paused, when it next runs."
        )
    return redirect(template)
