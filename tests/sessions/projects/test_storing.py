import base64
import os
import zlib

import pytest

from apps.core.errors import LimitReached
from apps.sessions.projects import limits, listings
from apps.sessions.projects.models import Piece, Project
from apps.sessions.projects.services import projects
from tests.sessions.projects.sending import entry, project_of

FILE = entry(b"")


def encoded(content):
    return base64.b64encode(content).decode()


def test_a_listing_that_could_write_outside_its_folder_or_is_malformed_is_refused(world, alice):
    api = world.api(alice)
    paths = ["../x", "/x", "a//b", "a/./b", "a/", "", "a\0", "x" * 256, "a/" * 600 + "b"]
    entries = [[], "x", {"mode": 0o4755, "pieces": []}, {"mode": True, "pieces": []}, {"mode": 1, "pieces": ["z"]}]
    entries += [{"link": ""}, {"link": 1}, {"link": "a", "mode": 1}, FILE | {"size": 1}]
    bodies = [{"files": {path: FILE}} for path in paths] + [{"files": {"a": each}} for each in entries]
    bodies += [{"files": {"out": outer, "out/deep/x": FILE}} for outer in ({"link": "/etc"}, FILE)]
    pieces = [b"plain", zlib.compress(bytes(2**24)), zlib.compress(b"a") + b"more", zlib.compress(b"abc")[:-2]]
    bodies += [{"files": {}, "contents": [text]} for text in [*map(encoded, pieces), "?", 1]]

    for body in bodies:
        assert api.post("/api/v1/projects", body, format="json").status_code == 400, body
    assert (Project.objects.count(), Piece.objects.count()) == (0, 0)


def test_the_server_holds_a_project_to_its_size(world, alice):
    piece = bytes(limits.PIECE_BYTES)
    files = {"huge": {"mode": 0o644, "pieces": entry(piece)["pieces"] * 1025}, "small": FILE}

    body = {"files": files, "contents": [encoded(zlib.compress(piece))]}
    error = world.api(alice).post("/api/v1/projects", body, format="json").json()["error"]

    assert (error["code"], "largest files are huge" in error["message"]) == ("project_too_large", True)


@pytest.mark.embedded
def test_a_listing_cannot_grow_without_end_by_naming_one_tiny_piece_again_and_again(world, alice):
    base = project_of(alice, {"a": "a"})
    files = {"b": {"mode": 0o644, "pieces": entry(b"a")["pieces"] * (limits.MAX_LISTING_BYTES // 64)}}

    with pytest.raises(listings.ProjectTooLarge, match="list of paths and pieces"):
        projects.save(alice, files, base_id=base.pk)


def test_nobody_can_use_or_find_out_what_another_has_sent(world, alice):
    theirs, api = project_of(alice, {"secret": "text"}), world.api(world.person("bob"))

    by_digest = api.post("/api/v1/projects", {"files": {"mine": entry(b"text")}}, format="json")
    by_base = api.post("/api/v1/projects", {"files": {}, "base": theirs.pk}, format="json")

    assert [each.json()["error"]["code"] for each in (by_digest, by_base)] == ["pieces_missing", "base_gone"]


def test_older_projects_make_room_for_a_new_one_but_those_just_sent_do_not(world, alice, settings):
    settings.PROJECT_STORAGE_MIB = 1
    shared, sent = os.urandom(200_000), []
    for _ in range(4):
        sent.append(project_of(alice, {"shared": shared, "own": os.urandom(200_000)}))
        world.outage(minutes=1)
    with pytest.raises(LimitReached, match="1 MiB for a person"):
        project_of(alice, {"own": os.urandom(200_000)})

    world.outage(minutes=10)
    newest = project_of(alice, {"own": os.urandom(200_000)})

    assert (set(Project.objects.all()), Piece.objects.count()) == ({*sent[2:], newest}, 4)


def test_a_project_that_nobody_uses_is_forgotten_with_the_pieces_that_only_it_had(world, alice):
    project_of(alice, {"shared": "a", "old": "b"})
    world.outage(days=10)
    kept = project_of(alice, {"shared": "a"})
    world.outage(days=5)

    world.run_task("forget_projects")

    assert (list(Project.objects.all()), [piece.digest for piece in Piece.objects.all()]) == (
        [kept],
        entry(b"a")["pieces"],
    )


@pytest.mark.embedded
def test_a_piece_that_is_taken_up_again_while_listings_are_read_is_kept(world, alice, monkeypatch):
    project_of(alice, {"old": "a"})
    world.outage(days=15)
    find = projects._pieces_sent_before

    def find_and_send_again(*arguments):
        found = find(*arguments)
        projects.save(alice, {"new": entry(b"a")})
        return found

    monkeypatch.setattr(projects, "_pieces_sent_before", find_and_send_again)
    projects.forget_unused()

    assert (list(Project.objects.get().listing), Piece.objects.count()) == (["new"], 1)
