"""Both ends of a copy, with the real file server between them."""

import ast
import hashlib
import io
import json
import os
import socket
import tarfile
import threading
from contextlib import closing
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

import pytest

from apps.runtimes.files import archive_script, greeting, program
from apps.runtimes.files.routes_script import SIZE_HEADER
from apps.runtimes.files.server_script import FileServer
from apps.runtimes.protocol import Unavailable
from apps.runtimes.relay import RelayLock
from gsharectl.transfer import copying, drafts, stream
from gsharectl.transfer.copying import LocalEnd, copy
from gsharectl.transfer.entries import Entry, FileError, Interrupted, line
from gsharectl.transfer.remote import Patience, RemoteFolder, Way
from tests.files.trees import NOT_UTF8, make_awkward, snapshot
from tests.support.small_disk import small_disk

pytestmark = pytest.mark.embedded
MIB = 2**20


class Served:
    def __init__(self, root, *, read_only=False, size_bytes=0):
        self.root, self.size_bytes = root, size_bytes
        lock = RelayLock.for_credential("credential", "countersign")
        self._server = FileServer(**asdict(lock), root=str(root), read_only=read_only, known_as=["/home/jovyan"])
        self.files = RemoteFolder(lambda _: Way(self.connect(), "/", {SIZE_HEADER: str(self.size_bytes)}))

    def connect(self, credential="credential"):
        ours, theirs = socket.socketpair()
        self._server._strangers.acquire()
        threading.Thread(target=self._server._answer, args=[theirs], daemon=True).start()
        return greeting.greet(ours, credential, "countersign")

    def http(self, method, target, body=None, **headers):
        with closing(self.connect()) as connection:
            connection.request(method, target, body, {name.replace("_", "-"): text for name, text in headers.items()})
            response = connection.getresponse()
            return response.status, response.read(), response.headers


class Meddling:
    """An end whose stream passes through `meddle`, and is counted."""

    def __init__(self, end, meddle=lambda chunk, _passed: chunk):
        self.walk, self._end, self._meddle, self.passed = end.walk, end, meddle, 0

    def pack(self, orders):
        for chunk in self._end.pack(orders):
            yield self._meddle(chunk, self.passed)
            self.passed += len(chunk)


@pytest.fixture
def laptop(tmp_path):
    (path := tmp_path / "laptop").mkdir()
    return path


@pytest.fixture
def served(tmp_path):
    (root := tmp_path / "served").mkdir()
    return Served(root)


@pytest.fixture(params=["up", "down"])
def ends(request, laptop, served):
    """The folder and the end of a source, and of a sink."""
    both = [(laptop / "it", LocalEnd(laptop, "it")), (served.root / "it", served.files.at("it"))]
    return both if request.param == "up" else both[::-1]


def refusal(call, *arguments, **options):
    with pytest.raises(FileError) as caught:
        call(*arguments, **options)
    return caught.value.code


def test_names_modes_times_links_and_empty_folders_arrive_and_a_repeat_sends_no_file(ends, monkeypatch):
    (here, source), (there, sink) = ends
    monkeypatch.setattr(copying, "MOST_AT_ONCE", 7)
    make_awkward(here)

    first, again = copy(source, sink), copy(counted := Meddling(source), sink)

    assert snapshot(there) == snapshot(here)
    assert (first.files, first.unchanged, first.problems) == (20, 0, [])
    assert (again.files, again.unchanged, again.problems) == (20, 17, [])
    assert counted.passed < 20_000


def test_file_with_the_same_size_and_time_but_other_bytes_is_sent(ends):
    (here, source), (there, sink) = ends
    for path, text in ((here, "lr=0.1"), (there, "lr=0.2")):
        path.write_text(text)
        os.utime(path, ns=(0, 0))

    copy(source, sink)

    assert there.read_text() == "lr=0.1"


@pytest.mark.parametrize("is_edited", [False, True])
def test_cut_copy_keeps_the_old_file_and_carries_on_unless_its_source_has_changed(ends, is_edited):
    (here, source), (there, sink) = ends
    here.write_bytes(os.urandom(4 * MIB))
    there.write_text("old")

    def cut(chunk, passed):
        if passed > 3 * MIB - 1000:
            raise Interrupted("cut")
        return chunk

    with pytest.raises(Interrupted):
        copy(Meddling(source, cut), sink)
    assert there.read_text() == "old"
    if is_edited:
        with here.open("r+b") as file:
            file.write(b"edited")

    assert copy(counted := Meddling(source), sink).problems == []

    assert there.read_bytes() == here.read_bytes()
    assert counted.passed > 4 * MIB if is_edited else counted.passed < 2 * MIB
    assert list(there.parent.iterdir()) == [there]


def test_copy_goes_on_by_itself_over_a_link_that_keeps_failing(ends):
    (here, source), (there, sink) = ends
    here.write_bytes(os.urandom(4 * MIB))
    cuts = [MIB, 2 * MIB, 3 * MIB]

    def cut(chunk, passed):
        if cuts and passed > cuts[0]:
            raise Interrupted(cuts.pop(0))
        return chunk

    copy(counted := Meddling(source, cut), sink, patience=Patience(30))

    assert (there.read_bytes(), cuts) == (here.read_bytes(), [])
    assert counted.passed < 6 * MIB


@pytest.mark.parametrize("times", [1, 3])
def test_damaged_file_is_sent_again_and_never_put_in_place(ends, times):
    (here, source), (there, sink) = ends
    here.write_text("precious")
    left = [True] * times

    copied = copy(
        Meddling(source, lambda data, _: data.replace(b"prec", b"spec") if left and left.pop() else data), sink
    )

    assert [problem.code for problem in copied.problems] == ([] if times == 1 else ["checksum_mismatch"])
    assert [path.read_text() for path in there.parent.iterdir()] == (["precious"] if times == 1 else [])


@pytest.mark.parametrize("mode", ["ab", "r+b", "wb"])
def test_file_that_changes_while_it_is_read_arrives_as_it_once_was(laptop, served, mode):
    (path := laptop / "log").write_bytes(before := os.urandom(2 * MIB))
    edits = [b"more"]

    def edit(chunk, _):
        if edits:
            with path.open(mode) as file:
                file.write(edits.pop())
        return chunk

    assert copy(Meddling(LocalEnd(laptop, "log"), edit), served.files.at("log")).problems == []

    assert (served.root / "log").read_bytes() == (before if mode == "ab" else path.read_bytes())


def test_names_that_a_disk_cannot_tell_apart_are_reported(laptop, served):
    for name in ("README", "readme", "other"):
        served.files.write(name, name.encode())

    class IgnoringCase(LocalEnd):
        def unpack(self, chunks):
            return super().unpack(chunk.replace(b'"README"', b'"readme"') for chunk in chunks)

    assert copy(served.files.at(""), LocalEnd(laptop, "exact")).problems == []
    problems = copy(served.files.at(""), IgnoringCase(laptop, "mac")).problems
    assert [(each.path, each.code) for each in problems] == [("README", "name_clash"), ("readme", "name_clash")]


def test_special_files_are_skipped_and_set_user_id_is_dropped(ends):
    (here, source), (there, sink) = ends
    here.mkdir()
    os.mkfifo(here / "pipe")
    (here / ".big.gshare-part").touch()
    (here / "program").touch()
    (here / "program").chmod(0o6755)

    copied = copy(source, sink)

    assert [(each.path, each.code) for each in copied.skipped] == [
        (".big.gshare-part", "draft"),
        ("pipe", "special_file"),
    ]
    assert {path.name: path.stat().st_mode & 0o7777 for path in there.iterdir()} == {"program": 0o755}


def test_nothing_is_written_through_a_link_or_over_a_folder_at_the_sink(ends, tmp_path):
    (here, source), (there, sink) = ends
    (outside := tmp_path / "outside").mkdir()
    (outside / "kept").write_text("kept")
    for name in ("sub/new", "file", "drafted", "linked", "folder"):
        (here / name).parent.mkdir(parents=True, exist_ok=True)
        (here / name).write_text("new")
    (there / "folder").mkdir(parents=True)
    for name, target in {"sub": outside, "file": outside / "kept", ".drafted.gshare-part": outside / "kept"}.items():
        (there / name).symlink_to(target)
    os.link(outside / "kept", there / ".linked.gshare-part")
    before = snapshot(outside)

    copied = copy(source, sink)

    assert snapshot(outside) == before
    assert {each.path: each.code for each in copied.problems} == dict.fromkeys(
        ["folder", "sub", "sub/new"], "wrong_type"
    )
    assert [(there / name).read_text() for name in ("file", "drafted", "linked")] == ["new"] * 3


@pytest.mark.parametrize("path", ["../evil", "{outside}/evil", "a/../../evil", "link/evil", "a\0b", "\ud800"])
def test_download_cannot_be_led_outside_its_target(laptop, tmp_path, path):
    evil = [Entry("link", "link", target=str(tmp_path)), Entry(path.format(outside=tmp_path), "file")]

    class Hostile:
        def walk(self):
            return iter([Entry("", "folder")])

        def pack(self, _orders):
            yield from (line(entry._asdict()) for entry in evil)
            yield line({"sha256": hashlib.sha256().hexdigest()}) + stream.END

    if path == "link/evil":
        assert {each.code for each in copy(Hostile(), LocalEnd(laptop, "it")).problems} == {"wrong_type"}
    else:
        assert refusal(copy, Hostile(), LocalEnd(laptop, "it")) == "invalid"
    assert list(tmp_path.rglob("evil")) == []


def test_links_in_a_given_path_are_followed_only_inside(served, tmp_path):
    (tmp_path / "secret").write_text("secret")
    served.files.write("runs/3/model", b"weights")
    links = {
        "latest": "runs/3",
        "whole": "/home/jovyan/runs/../latest",
        "up": "..",
        "out": str(tmp_path),
        "loop": "loop",
    }
    for name, target in links.items():
        (served.root / name).symlink_to(target)
    os.mkfifo(served.root / "pipe")

    assert [served.files.read(f"{name}/model", max_bytes=7) for name in ("latest", "whole")] == [b"weights"] * 2
    assert refusal(served.files.read, "latest/model", max_bytes=6) == "too_large"
    for path, code in {"up/secret": "leads_outside", "out/secret": "leads_outside", "loop/x": "wrong_type"}.items():
        assert refusal(served.files.read, path, max_bytes=9) == code
        assert refusal(served.files.write, path, b"") == refusal(served.files.delete, path) == code
    assert refusal(served.files.read, "pipe", max_bytes=9) == "wrong_type"
    assert [served.http("GET", target)[0] for target in ("/../secret", "/%2e%2e/secret", "/a%00")] == [400] * 3
    assert served.files.delete("out", recursive=True)
    assert (tmp_path / "secret").read_text() == "secret"


def test_listing_making_and_deleting(served):
    files = served.files
    files.make_folder("a/b")
    files.make_folder("a/b")
    files.write(f"a/{NOT_UTF8}", iter([b"x", b"", b"y"]), mode=0o700)

    assert [(each.path, each.type, each.size) for each in files.ls("a")] == [("b", "folder", 0), (NOT_UTF8, "file", 2)]
    assert [(each.path, each.mode) for each in files.ls(f"a/{NOT_UTF8}")] == [(NOT_UTF8, 0o700)]
    assert (files.stat("a").type, files.stat("a/c/d")) == ("folder", None)
    assert (refusal(files.delete, "a"), refusal(files.delete, "", recursive=True)) == ("not_empty", "invalid")
    assert [files.delete("a", recursive=True), files.delete("a", recursive=True)] == [True, False]


def test_plain_http_resumes_and_verifies_in_both_directions(served):
    def put(text, where, query=""):
        status, body, _ = served.http("PUT", f"/d/f{query}", text, Content_Range=f"bytes {where}/10")
        return status, json.loads(body)

    sha256 = hashlib.sha256(b"0123456789").hexdigest()
    assert put(b"0123", "0-3") == put(b"23", "2-3") == (202, {"offset": 4})
    assert put(b"89", "8-9")[1]["error"]["details"] == json.loads(served.http("GET", "/d/f?do=offset")[1])
    assert put(b"456789", "4-8")[0] == 400
    assert put(b"456789", "4-9", f"?sha256={sha256}&mode=750")[1]["mode"] == 0o750
    assert served.http("PUT", f"/d/f?sha256={sha256}", b"other")[0] == 400
    assert json.loads(served.http("GET", "/d/f?do=checksum")[1]) == {"size": 10, "sha256": sha256}
    assert [each["path"] for each in json.loads(served.http("GET", "/d?do=list")[1])["results"]] == ["", "f"]

    tag = served.http("HEAD", "/d/f")[2]["ETag"]
    assert served.http("GET", "/d/f", Range="bytes=7-", If_Range=tag)[:2] == (206, b"789")
    assert served.http("GET", "/d/f", Range="bytes=-2")[:2] == (206, b"89")
    assert served.http("GET", "/d/f", Range="bytes=10-")[0] == 416
    assert json.loads(served.http("PUT", "/d/f", b"replaced")[1])["mode"] == 0o750
    assert served.http("GET", "/d/f", Range="bytes=7-", If_Range=tag)[:2] == (200, b"replaced")


def test_folder_comes_as_an_archive_that_says_what_it_lacks(served, monkeypatch):
    make_awkward(served.root / "it")
    read = os.read

    def failing(descriptor, size):
        if Path(f"/proc/self/fd/{descriptor}").resolve().name == "frozen":
            raise OSError(5, "Input/output error")
        return read(descriptor, size)

    monkeypatch.setattr(os, "read", failing)

    with tarfile.open(fileobj=io.BytesIO(b"".join(served.files.stream("it")))) as archive:
        members = {each.name: each for each in archive}
        assert members.keys() == {
            "it",
            archive_script.LEFT_OUT,
            *(f"it/{path}" for path in snapshot(served.root / "it")),
        }
        assert archive.extractfile("it/deep/er/data").read() == (served.root / "it/deep/er/data").read_bytes()
        assert archive.extractfile(archive_script.LEFT_OUT).read() == b"it/frozen: Input/output error.\n"
    assert (members["it/absolute"].linkname, members["it/run.sh"].mode) == ("/etc", 0o755)


def test_second_writer_of_a_file_never_mixes_with_the_first(served, monkeypatch):
    monkeypatch.setattr(drafts, "LOCK_SECONDS", 0.05)

    def slowly():
        yield os.urandom(2 * MIB)  # More than a socket holds, so the server has begun.
        assert refusal(served.files.write, "f", b"second") == "busy"
        yield b"first"

    served.files.write("f", slowly())

    assert (served.root / "f").read_bytes()[2 * MIB :] == b"first"


def test_read_only_folder_takes_nothing_and_a_stranger_gets_nothing(served, laptop):
    served.files.write("f", b"x")
    files = Served(served.root, read_only=True).files

    refused = [refusal(files.write, "f", b""), refusal(files.delete, "f"), refusal(files.make_folder, "d")]
    assert {*refused, refusal(copy, LocalEnd(laptop), files.at("d"))} == {"read_only"}
    assert copy(files.at("f"), LocalEnd(laptop, "f")).files == 1
    with pytest.raises(Unavailable):
        served.connect("a guess")


def test_size_that_storage_does_not_enforce_still_holds(served, laptop):
    served.size_bytes = 3 * MIB
    served.files.write("old", bytes(2 * MIB))
    (laptop / "new").write_bytes(bytes(2 * MIB))

    assert refusal(copy, counted := Meddling(LocalEnd(laptop, "new")), served.files.at("new")) == "no_room"
    assert refusal(served.files.write, "new", iter([bytes(MIB)] * 2)) == "no_room"
    assert (counted.passed, [path.name for path in served.root.iterdir()]) == (0, ["old"])

    served.size_bytes = MIB
    served.files.write("old", bytes(2 * MIB - 1))
    (served.root / "old").unlink()  # As a run would.
    served.size_bytes = 3 * MIB
    assert copy(LocalEnd(laptop, "new"), served.files.at("new")).files == 1


def test_replacing_a_file_that_frees_nothing_gives_no_room_beyond_the_size(served):
    served.size_bytes = 3 * MIB
    (served.root / "sparse").touch()
    os.truncate(served.root / "sparse", 100 * MIB)
    (served.root / "data").write_bytes(os.urandom(2 * MIB))
    os.link(served.root / "data", served.root / "linked")

    assert [refusal(served.files.write, name, os.urandom(2 * MIB)) for name in ("sparse", "linked")] == ["no_room"] * 2


def test_full_disk_is_listed_read_and_cleared_and_loses_nothing(tmp_path, laptop):
    with small_disk(tmp_path / "disk", mib=4) as disk:
        files = Served(disk.path).files
        files.write("kept", b"kept")
        assert refusal(files.write, "kept", iter([bytes(MIB)] * 5)) == "no_room"
        assert [each.path for each in files.ls()] == ["kept"]
        disk.fill(inodes=True)
        (laptop / "kept").write_text("newer")

        assert refusal(copy, LocalEnd(laptop, "kept"), files.at("kept")) == "no_room"
        assert refusal(copy, Served(laptop).files.at("kept"), LocalEnd(disk.path, "kept")) == "no_room"
        assert copy(files.at("kept"), LocalEnd(laptop, "back")).files == 1
        assert (laptop / "back").read_text() == "kept"
        assert files.delete("filling", recursive=True)
        assert copy(LocalEnd(laptop, "kept"), files.at("kept")).files == 1


def test_what_is_sent_along_is_old_python_and_needs_nothing_else():
    for number, name in enumerate(program.MODULES):
        tree = ast.parse(Path(import_module(name).__file__).read_text(), feature_version=(3, 8))
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.module.startswith(("apps", "gsharectl")):
                wanted = {f"{node.module}.{alias.name}" for alias in node.names}
                assert node.module in program.MODULES[:number] or wanted <= set(program.MODULES[:number])
