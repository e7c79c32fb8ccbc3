"""A lead's git URL, and asking `git_script` for the files at it."""

import io
import json
import re
import subprocess
import zipfile
from dataclasses import asdict
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from django.conf import settings
from django.core.exceptions import ValidationError

from apps.core import secret_store
from apps.core.errors import Refusal
from apps.runtimes.local.environment import module_command, module_environment
from apps.sessions.session_templates import git_script
from apps.sessions.session_templates.models import StarterFiles
from apps.sessions.session_templates.starter_files import Bundle, TooManyFiles

FETCH_SECONDS = 90

# No space, backslash, query or other letters, on which parsers disagree.
_URL = re.compile(
    r"(?P<scheme>https?)://(?:(?P<login>[^/\s]*)@)?(?P<rest>[A-Za-z0-9.-]+(?::\d{1,5})?/[\w.~%+/-]+)", re.A
)


class Address(NamedTuple):
    url: str
    login: str  # "NAME:PASSWORD" or "TOKEN", as in a URL.


class Fetched(NamedTuple):
    commit: str
    bundle: Bundle


def parse(text: str) -> Address:
    """No message repeats the text, which may hold a password."""
    found = _URL.fullmatch(text.strip())
    try:
        parts = urlsplit(url := f"{found['scheme']}://{found['rest']}".rstrip("/") if found else "")
        is_sound = bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_sound = False
    if not (found and is_sound) or (parts.scheme == "http" and not _is_trusted(url)):
        raise ValidationError({"git_url": "Give the https URL that you would clone, such as https://host/course.git."})
    return Address(url, found["login"] or "")


def fetch(files: StarterFiles) -> Fetched | None:
    """None if the branch has not moved."""
    login = secret_store.decrypt(files.encrypted_git_login) if files.encrypted_git_login else ""
    username, _, password = login.partition(":")
    order = git_script.Order(
        files.git_url,
        unquote(username),
        unquote(password),
        files.git_branch,
        files.folder,
        files.git_commit,
        _is_trusted(files.git_url),
        [str(each) for each in settings.SESSION_NETWORK.blocked_ranges],
        settings.SESSION_NETWORK.ca_bundle,
    )
    host = urlsplit(files.git_url).hostname
    try:
        ended = subprocess.run(  # noqa: S603 - our own script
            module_command(git_script.__name__),
            input=json.dumps(asdict(order)).encode(),
            env=module_environment(),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # It may quote the server, which is not for a lead to read through gShare.
            timeout=FETCH_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise Refusal(f"{host} did not send the repository within {FETCH_SECONDS} seconds.") from None
    if ended.returncode == git_script.REFUSED:
        raise Refusal(ended.stdout.decode())
    if ended.returncode == git_script.TOO_LARGE:
        raise TooManyFiles
    if ended.returncode:
        raise Refusal(f"{host} could not be reached, has a certificate that is not trusted, or sent no repository.")
    if not ended.stdout:
        return None
    archive, bundle = io.BytesIO(ended.stdout), Bundle()
    bundle.add_zip(archive, name="The repository")
    return Fetched(zipfile.ZipFile(archive).comment.decode(), bundle)


def _is_trusted(url: str) -> bool:
    return urlsplit(url).netloc.lower() in (host.lower() for host in settings.INTERNAL_GIT_HOSTS)
