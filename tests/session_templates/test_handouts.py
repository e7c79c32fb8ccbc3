"""Starter files, through the real file server."""

import base64
import io
import stat
import zipfile
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from apps.sessions.projects.services import projects
from apps.sessions.session_templates import starter_files
from tests.pages.reading import Page, visit

pytestmark = pytest.mark.embedded


def zipped(members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def upload(course, name, content, **answers):
    body = {"source": "upload", "upload-unpack": "on", "upload-files": SimpleUploadedFile(name, content), **answers}
    browser = course.world.signed_in(course.lead)
    return Page(browser.post(f"/templates/{course.template.pk}/files/", body, follow=True))


def handed_out(course):
    return course.world.api(course.lead).get(f"{course.url}/files").json()


def test_a_later_handout_reaches_a_running_session_and_loses_nothing_of_the_students(course, world):
    names = ["untouched", "edited", "edited-only", "deleted", "deleted-only", "withdrawn", "withdrawn-edited"]
    course.hand_out({f"w1/{name}.py": "one" for name in names})
    session = course.open()
    home = course.home(session)
    for name in ("edited", "edited-only", "withdrawn-edited", "clash"):
        (home / f"w1/{name}.py").write_text("own")
    for name in ("deleted", "deleted-only"):
        (home / f"w1/{name}.py").unlink()

    second = {f"w1/{name}.py": "two" for name in ("untouched", "edited", "deleted", "clash")}
    course.hand_out(second | {"w1/edited-only.py": "one", "w1/deleted-only.py": "one", "w2/a/new": ""}, replace=True)

    expected = {
        **dict.fromkeys(["w1/untouched.py", "w1/deleted.py", "w1/edited.handout-2.py", "w1/clash.handout-2.py"], "two"),
        **dict.fromkeys(["w1/edited.py", "w1/edited-only.py", "w1/withdrawn-edited.py", "w1/clash.py"], "own"),
        "w2/a/new": "",
    }
    assert course.files_in(session) == expected
    assert "w1/edited.handout-2.py" in course.student.notifications.get(title__contains="handouts").body
    assert world.lab.file_servers.running == {}

    assert world.api(course.student).post(f"{course.url}/missing-files").status_code == 202
    course.catch_up()
    assert course.files_in(session) == expected | {"w1/deleted-only.py": "one"}


def test_a_paused_session_catches_up_when_it_runs_even_after_weeks_and_a_slow_file_server(course, world):
    course.hand_out({"a": "one"})
    session = world.ask("pause", course.open())
    course.hand_out({"a": "two"})
    course.hand_out({"a": "three"})
    assert course.files_in(session) == {"a": "one"}
    world.outage(days=30)
    projects.forget_unused()
    starter_files.checksums_of.cache_clear()
    world.advance(seconds=1)

    world.lab.file_servers.slow_to_start = True
    course.open()
    assert course.row().waits_for == "Copying the starter files."
    world.advance(minutes=5, seconds=1, step=timedelta(minutes=6))
    course.catch_up()
    assert "Downloading the image" in course.row().delivery_problem
    world.lab.file_servers.slow_to_start = False
    world.outage(seconds=30)
    course.catch_up()
    assert (course.files_in(session), course.row().delivery_problem) == ({"a": "three"}, "")


def test_what_is_in_the_way_is_kept_and_a_damaged_record_replaces_nothing(course, tmp_path):
    course.hand_out({"a.py": "one"})
    home = course.home(session := course.open())
    (home / ".gshare/handouts.json").write_text('{"files": {"../x": 1}}')
    (home / "data").write_text("own")
    (home / "away").symlink_to(tmp_path)
    (home / "notes").mkdir()

    course.hand_out({"a.py": "two", "data/x": "two", "away/x": "two", "notes": "two", "b": "two"})

    beside = {"a.handout-2.py": "two", "notes.handout-2": "two"}
    assert course.files_in(session) == {"a.py": "one", "data": "own", "b": "two", **beside}
    assert list(tmp_path.iterdir()) == []
    assert "data is a file, and not a folder" in visit(course.world.signed_in(course.student), course.link)


def test_an_archive_from_a_mac_or_from_windows_gives_the_same_files(course):
    script, link = zipfile.ZipInfo("./run.sh"), zipfile.ZipInfo("latest")
    script.external_attr, link.external_attr = 0o500 << 16, stat.S_IFLNK << 16
    clutter = {"__MACOSX/._a": "x", "sub/.DS_Store": "x", "sub/": ""}
    archive = zipped({"sub\\b.txt": "b", "uXXbung.txt": "a", script: "", link: "sub", **clutter})
    page = upload(course, "Week.ZIP", archive.replace(b"XX", "\u0308".encode()), **{"upload-folder": "/week 1/"})

    assert "not handed out: week 1/latest" in page
    session = course.open()
    assert course.files_in(session) == {"week 1/sub/b.txt": "b", "week 1/übung.txt": "a", "week 1/run.sh": ""}
    assert stat.S_IMODE((course.home(session) / "week 1/run.sh").stat().st_mode) == 0o755


@pytest.mark.parametrize(
    ("members", "words"),
    [
        (None, "not a zip archive"),
        ({"../escape": "x"}, "has no . or .."),
        ({"volumes/x": "x"}, "keeps ~/volumes"),
        ({"kept/x": "x"}, "cannot be a file"),
        ({"large": "x" * 101}, "at most"),
    ],
)
def test_a_bad_upload_is_refused_and_changes_nothing(course, monkeypatch, members, words):
    course.hand_out({"kept": "one"})
    monkeypatch.setattr(starter_files, "MAX_STARTER_BYTES", 100)
    assert words in upload(course, "a.zip", zipped(members) if members else b"PK cut short")
    assert (handed_out(course)["files"], handed_out(course)["edition"]) == ({"kept": 3}, 1)


def test_the_api_adds_and_removes_files_and_takes_a_project(course, world):
    api, text = world.api(course.lead), base64.b64encode(b"text").decode()
    api.post(f"{course.url}/files", {"files": {"a": text, "old/b": text}})
    assert api.post(f"{course.url}/files", {"files": {"a": text}}).json()["edition"] == 1
    assert api.post(f"{course.url}/files", {"files": {"old": None, "c": ""}}).json()["files"] == {"a": 4, "c": 0}
    project = projects.save(course.lead, {"only": {"mode": 0o644, "pieces": []}})
    assert api.put(f"{course.url}/files", {"project": project.pk}).json()["files"] == {"only": 0}


def test_a_volume_is_handed_out_as_it_was_when_the_lead_asked(course, world):
    volume, api = course.personal(course.lead), world.api(course.lead)
    course.start(course.lead, volume)
    (source := course.home(volume) / "out").mkdir()
    (source / "task.py").write_text("one")
    (source.parent / "solution.py").write_text("secret")
    assert api.put(f"{course.url}/files", {"volume": volume.pk, "folder": "out"}).json()["is_fetching"]
    session = course.open()
    course.catch_up()
    (source / "task.py").write_text("two")
    course.catch_up()
    assert course.files_in(session) == {"task.py": "one"}

    api.post(f"{course.url}/fetch")
    course.catch_up()
    assert course.files_in(session) == {"task.py": "two"}

    api.put(f"{course.url}/files", {"volume": volume.pk, "folder": "typo"})
    course.catch_up()
    assert "typo" in handed_out(course)["problem"]
    assert "typo" in course.lead.notifications.get(title__contains="could not be fetched").body
    assert course.files_in(session) == {"task.py": "two"}
    assert api.put(f"{course.url}/files", {"volume": course.personal(course.student).pk}).status_code == 403
