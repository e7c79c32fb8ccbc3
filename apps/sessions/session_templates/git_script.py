"""Fetches one commit of a repository, and prints its files as a zip archive whose comment is the commit's id.

A lead chooses the server, so this is a process of its own, with bounded memory and none of gShare's secrets. It speaks
only HTTP, checks out nothing, and every connection is judged by the address that it really goes to.
"""

import io
import json
import os
import resource
import ssl
import stat
import sys
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from typing import Any, NoReturn
from urllib.parse import urlsplit

from apps.runtimes import egress
from apps.sessions.session_templates.limits import MAX_STARTER_BYTES, MAX_STARTER_FILES

MAX_MEMORY_BYTES = 2**30
REFUSED, TOO_LARGE = 3, 4  # Exit codes. With the first, the reason has been printed.


@dataclass(frozen=True)
class Order:
    url: str
    username: str
    password: str
    branch: str
    folder: str
    known_commit: str  # If the branch is still there, nothing is fetched or printed.
    is_trusted_host: bool  # An admin has allowed it, although it may be internal.
    blocked_ranges: list[str]
    ca_bundle: str


def may_reach(address: str, order: Order) -> bool:
    parsed = ip_address(address.partition("%")[0])
    target = ip_network(getattr(parsed, "ipv4_mapped", None) or parsed)
    closed = [*egress.METADATA]
    if not order.is_trusted_host:
        if not any(egress.is_within(target, each) for each in egress.INTERNET):
            return False
        closed += [*egress.NOT_INTERNET, *egress.ranges(*order.blocked_ranges)]
    return not any(egress.is_within(target, each) for each in egress.with_nat64(closed))


def _confine(order: Order) -> None:
    parts = urlsplit(order.url)
    server = parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)

    def judge(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "socket.getaddrinfo" and arguments[:2] != server:
            _refuse(f"{parts.hostname} leads on to another server. Give the repository's own URL.")
        if event == "socket.connect" and not may_reach(arguments[1][0], order):
            _refuse(
                f"{parts.hostname} is not on the internet. A super_admin can allow it with GSHARE_INTERNAL_GIT_HOSTS."
            )

    resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_MEMORY_BYTES // 4, MAX_MEMORY_BYTES // 4))
    sys.addaudithook(judge)


def _fetch(order: Order) -> bytes:
    import urllib3
    from dulwich.client import HTTPUnauthorized, Urllib3HttpGitClient
    from dulwich.errors import NotGitRepository
    from dulwich.repo import MemoryRepo

    trust = ssl.create_default_context()
    if order.ca_bundle:
        trust.load_verify_locations(cadata=order.ca_bundle)
    headers = {"User-Agent": "git/gshare"}
    if order.username or order.password:
        headers |= urllib3.make_headers(basic_auth=f"{order.username}:{order.password}", basic_auth_encoding="utf-8")
    pool = urllib3.PoolManager(headers=headers, ssl_context=trust, timeout=20)
    client: Any = Urllib3HttpGitClient(order.url, pool_manager=pool)
    repository: Any = MemoryRepo()
    path = urlsplit(order.url).path
    try:
        if (wanted := _choose(client.get_refs(path).refs, order.branch)).decode() == order.known_commit:
            return b""
        client.fetch(path, repository, determine_wants=lambda *_, **__: [wanted], depth=1)
    except HTTPUnauthorized:
        _refuse("The repository is private or missing, or its login was refused. Put a token in the URL.")
    except NotGitRepository:
        _refuse("There is no git repository at that URL. Give the URL that you would clone.")
    commit = repository[wanted]
    while commit.type_name == b"tag":
        commit = repository[commit.object[1]]
    return _archive(repository, _descend(repository, commit.tree, order.folder), wanted)


def _choose(refs: Mapping[bytes, bytes], branch: str) -> bytes:
    names = [f"refs/heads/{branch}", f"refs/tags/{branch}"] if branch else ["HEAD", "refs/heads/main"]
    if not (found := next(filter(None, (refs.get(name.encode()) for name in names)), b"")):
        _refuse(f"The repository has no branch or tag “{branch}”." if branch else "It has no default branch. Name one.")
    return found


def _descend(repository: Any, tree_id: bytes, folder: str) -> bytes:
    for name in filter(None, folder.encode().split(b"/")):
        mode, tree_id = next(
            ((each.mode, each.sha) for each in repository[tree_id].items() if each.path == name), (0, b"")
        )
        if not stat.S_ISDIR(mode):
            _refuse(f"The repository has no folder “{folder}”.")
    return tree_id


def _archive(repository: Any, tree_id: Any, commit_id: bytes) -> bytes:
    from dulwich.object_store import iter_tree_contents

    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.comment = commit_id
        for count, entry in enumerate(iter_tree_contents(repository.object_store, tree_id), 1):
            is_file = stat.S_ISREG(entry.mode)
            member = zipfile.ZipInfo(entry.path.decode(errors="replace"))
            member.external_attr = (entry.mode if is_file else stat.S_IFLNK) << 16
            archive.writestr(member, repository[entry.sha].data if is_file else b"")
            if count > MAX_STARTER_FILES or packed.tell() > 2 * MAX_STARTER_BYTES:
                sys.exit(TOO_LARGE)
    return packed.getvalue()


def _refuse(reason: str) -> NoReturn:
    """No exception, which a library might take for a failed connection and try again."""
    os.write(sys.stdout.fileno(), reason.encode())
    os._exit(REFUSED)


if __name__ == "__main__":
    given = Order(**json.load(sys.stdin))
    _confine(given)
    try:
        sys.stdout.buffer.write(_fetch(given))
    except MemoryError:
        sys.exit(TOO_LARGE)
