import base64
import io
import json
import os
import tarfile
import zlib

import pytest

from apps.sessions.projects import contents, limits
from apps.sessions.projects.models import Piece, Project
from gsharectl import Client
from gsharectl.client import projects
from gsharectl.errors import Failure
from gsharectl.workdir import scanning, snapshot
from tests.gsharectl.site import LOST_ANSWER

pytestmark = pytest.mark.embedded


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    (folder := tmp_path / "thesis").mkdir()
    (folder / "train.py").write_text("print(1)")
    return folder


@pytest.fixture
def remarks():
    return []


@pytest.fixture
def send(site, token, folder, remarks):
    def send():
        site.requests.clear()
        return Client(site.url, token, remark=remarks.append).projects.send(folder)["id"]

    return send


def unpacked(project_id):
    archive = io.BytesIO(b"".join(contents.archive(Project.objects.get(pk=project_id))))
    with tarfile.open(fileobj=archive) as members:
        return {
            each.name: (each.mode, members.extractfile(each).read()) if each.isfile() else each.linkname or None
            for each in members
        }


def pieces_sent(site):
    bodies = [json.loads(body) for _, _, body in site.requests]
    return [zlib.decompress(base64.b64decode(text)) for body in bodies for text in body.get("contents", [])]


def test_the_client_knows_the_servers_limits():
    ours = (scanning.MAX_BYTES, scanning.MAX_FILES, snapshot.PIECE_BYTES)
    assert ours == (limits.MAX_PROJECT_BYTES, limits.MAX_PROJECT_FILES, limits.PIECE_BYTES)


def test_a_folder_arrives_with_its_modes_links_and_empty_folders(send, folder, remarks):
    large, long_name = os.urandom(3 * 2**20 + 5), "ü" * 100
    for name in ("results", "src"):
        (folder / name).mkdir()
    for name, content in {"src/large": large, f"src/{long_name}": b"", "results/old.pt": b"x"}.items():
        (folder / name).write_bytes(content)
        (folder / name).chmod(0o640)
    (folder / "train.py").chmod(0o755)
    (folder / ".gitignore").write_text("*.pt\n.gitignore\n")
    (folder / "data").symlink_to("/home/jovyan/volumes/data")
    (folder / "src/main.py").symlink_to("../train.py")
    os.mkfifo(folder / "pipe")

    assert unpacked(send()) == {
        "data": "/home/jovyan/volumes/data",
        "results": None,
        "src": None,
        "src/large": (0o640, large),
        "src/main.py": "../train.py",
        f"src/{long_name}": (0o640, b""),
        "train.py": (0o755, b"print(1)"),
    }
    assert remarks == ["data is a link to /home/jovyan/volumes/data, outside the project. Only the link is sent."]


def test_only_what_changed_is_sent_again_and_the_earlier_project_stays_as_it_was(send, folder, site, monkeypatch):
    monkeypatch.setattr(snapshot, "_SETTLED_AFTER_NS", -(10**9))  # So that the files' times are believed.
    for name in ("gone", "same"):
        (folder / name).write_text(name)
    first, before = send(), (folder / "train.py").stat()
    (folder / "gone").unlink()
    (folder / "edited").write_text("print(2)")
    os.utime(folder / "edited", ns=(before.st_atime_ns, before.st_mtime_ns))  # Of the same size and time.
    (folder / "edited").replace(folder / "train.py")

    second = send()

    [(_, _, body)] = site.requests
    assert (json.loads(body)["files"].keys(), pieces_sent(site)) == ({"gone", "train.py"}, [b"print(2)"])
    assert {path: text for path, (_, text) in unpacked(second).items()} == {"same": b"same", "train.py": b"print(2)"}
    assert unpacked(first)["train.py"][1] == b"print(1)"
    assert (send(), pieces_sent(site)) == (second, [])


def test_an_interrupted_upload_goes_on_and_a_repeated_request_doubles_nothing(send, folder, site):
    (folder / "large").write_bytes(large := os.urandom(3 * 2**20))
    site.fail("POST", None, LOST_ANSWER, None, 403)
    with pytest.raises(Failure):
        send()
    arrived = Piece.objects.count()

    project = send()

    assert 0 < arrived < 13
    assert (len(pieces_sent(site)), Piece.objects.count(), Project.objects.count()) == (13 - arrived, 13, 1)
    assert unpacked(project)["large"][1] == large


def test_a_long_listing_goes_in_parts_and_one_that_the_server_forgot_is_sent_anew(send, folder, monkeypatch):
    monkeypatch.setattr(projects, "_BATCH_BYTES", 300)
    for number in range(10):
        (folder / f"file{number}").write_text(str(number))
    expected = unpacked(send())
    Project.objects.all().delete()
    Piece.objects.all().delete()

    assert (unpacked(send()), len(expected)) == (expected, 11)


def test_a_file_that_changes_while_it_is_sent_is_read_again(send, folder, monkeypatch):
    changes, edits = snapshot.Snapshot.changes, ["print(3)"]

    def edit_meanwhile(self):
        if edits:
            (folder / "train.py").write_text(edits.pop())
        return changes(self)

    monkeypatch.setattr(snapshot.Snapshot, "changes", edit_meanwhile)

    assert unpacked(send())["train.py"][1] == b"print(3)"


def test_a_folder_that_is_too_large_is_refused_before_anything_is_sent(send, folder, site, monkeypatch):
    (folder / "runs").mkdir()
    for name, mib in {"runs/a.pt": 200, "runs/b.pt": 50, "data.csv": 60}.items():
        with (folder / name).open("wb") as file:
            file.truncate(mib * 2**20)

    with pytest.raises(Failure) as refusal:
        send()

    assert "has 310 MiB. Its largest files: runs/a.pt (200 MiB), data.csv (60 MiB), runs/b.pt" in str(refusal.value)
    assert (site.requests, "largest folders: runs/ (250 MiB)" in str(refusal.value)) == ([], True)
    monkeypatch.setattr(scanning, "MAX_FILES", 3)
    with pytest.raises(Failure, match=r"at most 3 files.* 2 are in runs/"):
        send()
