"""Reading an image reference as container runtimes do, to know which registry it will be pulled from."""

import re

from django.core.exceptions import ValidationError

DOCKER_HUB_HOST = "docker.io"
MAX_REPOSITORY_LENGTH = 255

_LABEL = r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?"
_HOST = re.compile(rf"{_LABEL}(?:\.{_LABEL})*(?::[1-9][0-9]{{0,4}})?", re.ASCII | re.IGNORECASE)
_COMPONENT = re.compile(r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*")
_TAG_AND_DIGEST = re.compile(r"(?::\w[\w.-]{0,127})?(?:@sha(?:256:[0-9a-f]{64}|512:[0-9a-f]{128}))?\Z", re.ASCII)


def repository_of(reference: str) -> str:
    """The host and the path, without tag or digest: `ubuntu:24.04` is `docker.io/library/ubuntu`."""
    name = _TAG_AND_DIGEST.sub("", reference, count=1)
    host, *path = name.split("/")
    if not (path and _names_a_host(host)):
        host, path = DOCKER_HUB_HOST, [host, *path]
    # A runtime would take 64 hex digits, or "sha256:" and the first few, for the id of an image that its node has.
    if not _is_well_formed(host, path) or re.fullmatch("[0-9a-f]{64}|sha256", name):
        raise ValidationError(
            "Give an image reference such as registry.example.org/team/lab:1.2, with its path in lower case."
        )
    if (host := _usual_name(host)) == DOCKER_HUB_HOST and len(path) == 1:
        path = ["library", *path]
    return "/".join([host, *path])


def registry_of(reference: str) -> str:
    return repository_of(reference).partition("/")[0]


def normalize_prefix(text: str) -> str:
    """A host, or a host and the start of a path, spelled as `repository_of` would."""
    host, *path = text.strip().removeprefix("https://").removesuffix("/*").rstrip("/").split("/")
    if not (_names_a_host(host) and _is_well_formed(host, path)):
        raise ValidationError("Give a host, or a host and a path in lower case, such as ghcr.io or docker.io/pytorch.")
    return "/".join([_usual_name(host), *path])


def is_under(repository: str, prefix: str) -> bool:
    """By whole components, so `ghcr.io/lab` does not cover `ghcr.io/lab-evil`."""
    return f"{repository}/".startswith(f"{prefix}/")


def _names_a_host(first: str) -> bool:
    return "." in first or ":" in first or first == "localhost"


def _is_well_formed(host: str, path: list[str]) -> bool:
    fits = len("/".join([host, *path])) <= MAX_REPOSITORY_LENGTH
    return fits and bool(_HOST.fullmatch(host)) and all(map(_COMPONENT.fullmatch, path))


def _usual_name(host: str) -> str:
    return DOCKER_HUB_HOST if host.lower() == "index.docker.io" else host.lower()
