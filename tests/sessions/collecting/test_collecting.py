import os
import random
from datetime import timedelta

import pytest

from apps.accounts.models import Organization, Role
from apps.audit.models import AuditEntry
from apps.core import data_folder
from apps.core.disk_room import Room
from apps.sessions.collecting import reading
from apps.sessions.collecting.models import Collection, Submission, SubmissionPiece
from apps.sessions.collecting.services import taking
from apps.sessions.orders import Size
from apps.sessions.session_templates.models import SessionTemplate
from apps.sessions.session_templates.services import opening, templates
from tests.pages.reading import Page, submit, visit
from tests.sessions.collecting.scene import rows_in, unzipped
from tests.support.world import START, fresh

MIB = 2**20
WORK = {"hw1/answer.py": b"print(42)"}
embedded = pytest.mark.embedded


def noise(size):
    return random.Random(size).randbytes(size)


@embedded
def test_one_archive_has_everyones_folder_and_says_why_others_have_none(world, course):
    big = noise(MIB + 5)
    course.student("ada", {**WORK, "hw1/data/big.bin": big, "hw1/empty": b"", "diary.txt": b"mine"}, name="Ada One")
    world.ask("pause", course.student("paused", WORK))
    world.ask("terminate", course.student("gone", WORK))
    course.student("capitals", {"HW1/answer.py": b""})
    (course.home(course.student("idle")) / "hw1").mkdir()
    world.person("absent")
    opening.start_for(course.template, world.person("unasked"), actor=course.lead)

    collection = course.collect("~/hw1/")

    files = course.archive(collection)
    rows = rows_in(files.pop("students.csv"))
    assert files == {
        "Ada One (ada@example.org)/answer.py": b"print(42)",
        "Ada One (ada@example.org)/data/big.bin": big,
        "Ada One (ada@example.org)/empty": b"",
        "paused@example.org/answer.py": b"print(42)",
        "gone@example.org/answer.py": b"print(42)",
    }
    assert {login: row["outcome"] for login, row in rows.items() if not row["folder"]} == {
        "capitals": "No folder",
        "idle": "No files",
        "absent": "No session",
        "unasked": "Has not agreed",
    }
    assert (rows["ada"]["read_at"], rows["capitals"]["note"]) == (
        START.isoformat(),
        "There is “HW1”, in other capitals.",
    )
    assert course.lead.notifications.get().title == "“hw1” is collected from 3 of 7 in Vision"
    assert AuditEntry.objects.filter(action="collection.download", group_id=world.group.pk).count() == 1


@embedded
def test_a_student_sees_what_was_taken_and_nobody_above_the_leads_does(world, course):
    ada, bob = course.student("ada", WORK).owner, course.student("bob", WORK).owner
    collection = course.collect()
    hers = collection.submissions.get(user=ada)

    page = visit(world.signed_in(ada), ada.notifications.first().path)
    assert all(words in page for words in ("answer.py", "9 B", "10 Mar 2030, 09:00:00"))
    assert "ada@example.org/answer.py" in unzipped(world.signed_in(ada).get(f"/collected/{hers.pk}/files.zip"))
    assert [row["id"] for row in world.api(ada).get("/api/v1/submissions").json()["results"]] == [hers.pk]
    assert world.api(ada).get(f"/api/v1/submissions/{hers.pk}/files").json()["files"][0]["size_bytes"] == 9
    for other in (bob, world.admin, world.person("dean", role=Role.ORG_ADMIN)):
        assert world.api(other).get(f"/api/v1/submissions/{hers.pk}/archive").status_code == 404


@embedded
def test_a_set_time_is_on_the_organizations_clock_and_students_are_told_of_it(world, course):
    Organization.objects.update(time_zone="Asia/Tokyo")
    session, client = course.student("ada", WORK), world.signed_in(course.lead)
    page = Page(
        submit(client, f"/manage/{world.group.pk}/collected/", folder="hw1", due_at="2030-03-13T18:00", follow=True)
    )
    assert "1 of 1 have a session" in page
    assert session.owner.notifications.first().title == "“hw1” will be collected at 13 Mar 2030, 18:00:00 JST"
    assert "~/hw1" in visit(world.signed_in(session.owner), "/collected/")

    latecomer = world.person("late")
    course.sweep(days=2, minutes=1)
    assert "will be collected" in latecomer.notifications.get().title
    assert not Submission.objects.exists()
    course.write(session, {"hw1/answer.py": b"final"})
    course.sweep(days=1)
    assert course.archive(Collection.objects.get())["ada@example.org/answer.py"] == b"final"


@embedded
def test_a_set_time_can_be_moved_or_called_off(world, course):
    ada, api = course.student("ada", WORK).owner, world.api(course.lead)
    moved, dropped = (course.collect(folder, due_at=START + timedelta(hours=1)) for folder in ("hw1", "hw2"))
    assert api.get(f"/api/v1/collections/{moved.pk}/archive").json()["error"]["code"] == "wrong_state"
    api.patch(f"/api/v1/collections/{moved.pk}", {"due_at": "2030-03-10T12:00"})
    api.delete(f"/api/v1/collections/{dropped.pk}")
    assert "will not be collected" in ada.notifications.first().title
    course.sweep(hours=2)
    assert not Submission.objects.exists()
    course.sweep(hours=1)
    assert Submission.objects.get().collection == moved
    assert api.patch(f"/api/v1/collections/{moved.pk}", {"due_at": "2030-03-11T12:00"}).status_code == 409


@embedded
def test_what_cannot_be_read_is_tried_again_and_never_counts_as_nothing(world, course):
    session = course.student("ada", WORK)
    world.lab.unreachable = True
    collection = course.collect()
    assert rows_in(course.archive(collection)["students.csv"])["ada"]["outcome"] == "Not read yet"
    course.sweep(hours=25)
    assert (course.outcomes(collection), fresh(collection).state) == ({"ada": "unreadable"}, "finished")

    world.lab.unreachable = False
    os.utime(course.home(session) / "hw1/answer.py", (0, (START + timedelta(hours=3)).timestamp()))
    assert "Try the unread again" in visit(world.signed_in(course.lead), collection.get_absolute_url())
    world.api(course.lead).post(f"/api/v1/collections/{collection.pk}/retry")
    course.sweep()
    row = rows_in(course.archive(collection)["students.csv"])["ada"]
    assert (row["outcome"], row["read_at"], row["changed_late"]) == ("Collected", "2030-03-11T10:00:00+00:00", "1")


@embedded
def test_a_parked_session_is_collected_from_and_stays_parked(world, course):
    world.park_here()
    size = Size.of(world.draft(course.lead, share=0.5))
    course.template = templates.update(course.template, size=size, actor=course.lead)
    session = world.park(course.student("ada", WORK))
    assert course.archive(course.collect())["ada@example.org/answer.py"] == b"print(42)"
    assert fresh(session).state == "parked"


@embedded
def test_collecting_waits_rather_than_fill_the_databases_disk(course, monkeypatch, tmp_path):
    course.student("ada", WORK)
    with monkeypatch.context() as patch:
        patch.setattr(data_folder, "database_room", lambda: Room(tmp_path, 100_000 * MIB, 300 * MIB, 0, 0))
        collection = course.collect()
    assert (collection.state, SubmissionPiece.objects.count()) == ("collecting", 0)
    assert "disk is nearly full" in collection.submissions.get().note
    course.sweep(seconds=5)
    assert course.archive(collection)["ada@example.org/answer.py"] == b"print(42)"


@embedded
def test_consent_and_files_that_end_before_the_folder_is_read_are_named(world, course, settings):
    course.student("ada", WORK)
    world.ask("terminate", course.student("gone", WORK))
    world.outage(hours=settings.WORKSPACE_RETENTION_HOURS)
    world.lab.file_servers.slow_to_start = True
    collection = course.collect()
    SessionTemplate.objects.update(staff_may_collect=False)
    world.lab.file_servers.slow_to_start = False
    course.sweep(seconds=5)
    assert course.outcomes(collection) == {"ada": "not_agreed", "gone": "erased"}


def test_an_attempt_that_died_is_taken_over_and_can_write_no_more(world, course):
    course.student("ada", {"hw1/big.bin": (big := noise(MIB))})
    world.lab.file_servers.slow_to_start = True
    collection = course.collect()
    world.lab.file_servers.slow_to_start = False
    world.outage(seconds=5)
    stalled = taking._Attempt(taking._claim())
    stalled._keep(memoryview(bytes(taking.PIECE_BYTES)))

    course.sweep(minutes=1)
    assert course.outcomes(collection) == {"ada": "waiting"}
    course.sweep(minutes=3)
    stalled.run()
    assert course.archive(collection)["ada@example.org/big.bin"] == big


@embedded
def test_an_archive_is_sent_as_its_pieces_are_read(world, course):
    course.student("ada", {"hw1/big.bin": noise(4 * MIB)})
    response = world.api(course.lead).get(f"/api/v1/collections/{course.collect().pk}/archive")
    chunks = iter(response.streaming_content)
    assert len(next(chunks)) < 2 * MIB
    SubmissionPiece.objects.filter(number=2).delete()
    with pytest.raises(SubmissionPiece.DoesNotExist):  # Which breaks the connection, so nobody takes it for whole.
        list(chunks)


@embedded
def test_no_link_leads_out_of_the_folder(course):
    secrets = {".ssh/key": b"secret", "elsewhere/hw1/key": b"secret"}
    inside, top, above = (course.home(course.student(login, secrets)) for login in ("inside", "top", "above"))
    (inside / "a/hw1").mkdir(parents=True)
    (inside / "a/hw1/answer.py").write_text("mine")
    (inside / "a/hw1/key").symlink_to("../../.ssh/key")
    (inside / "a/hw1/keys").symlink_to("../../.ssh")
    os.mkfifo(inside / "a/hw1/pipe")
    (top / "a").mkdir()
    (top / "a/hw1").symlink_to("../.ssh")
    (above / "a").symlink_to("elsewhere")

    files = course.archive(course.collect("a/hw1"))

    assert files.keys() == {"students.csv", "left-out.csv", "inside@example.org/answer.py"}
    assert files["left-out.csv"].count(b"Links are not followed.") == 2
    assert all("is a link" in rows_in(files["students.csv"])[login]["note"] for login in ("top", "above"))


def test_odd_names_stay_in_their_students_folder_and_never_collide(course):
    names = [
        "..\\..\\evil",
        "a.py",
        "A.py",
        "é",
        "e\u0301",
        "CON.txt",
        "line\nbreak",
        "dot.",
        "\udcff",
        "x" * 255,
        "Dir",
    ]
    work = {f"hw1/{name}": str(number).encode() for number, name in enumerate([*names, "dir/in"])}
    course.student("one", work, name="=cmd|../../x")
    course.student("two", WORK, name="=cmd|../../x")

    files = course.archive(course.collect())

    assert rows_in(files.pop("students.csv"))["one"]["name"] == "'=cmd|../../x"
    assert files.pop("=cmd_.._.._x (two@example.org)/answer.py") == b"print(42)"
    assert sorted(files.values()) == sorted(work.values())
    assert {path.removeprefix("=cmd_.._.._x (one@example.org)/") for path in files} == {
        *(".._.._evil", "A.py", "a (2).py", "e\u0301", "é (2)", "_CON.txt", "line_nbreak", "dot_", "_xff", "x" * 240),
        *("Dir", "dir (2)/in"),
    }


@embedded
def test_one_huge_folder_costs_neither_its_small_files_nor_anyone_elses(course, settings, monkeypatch):
    settings.COLLECTED_MIB_PER_PERSON = 1
    monkeypatch.setattr(reading, "MAX_LOOKED_AT", 20)
    monkeypatch.setattr(reading, "MAX_FILES", 5)
    course.student("model", {**WORK, "hw1/model.pt": bytes(2 * MIB)})
    course.student("only", {"hw1/model.pt": bytes(2 * MIB)})
    course.student("venv", {**WORK, **{f"hw1/.venv/lib/site/{number}.py": b"" for number in range(30)}})
    course.student("many", {**WORK, **{f"hw1/.cache/{number}": b"" for number in range(10)}})
    course.student("ada", WORK)

    files = course.archive(collection := course.collect())

    partial = dict.fromkeys(["model", "venv", "many"], "partial")
    assert course.outcomes(collection) == partial | {"only": "too_large", "ada": "collected"}
    assert all(files[f"{login}@example.org/answer.py"] == b"print(42)" for login in [*partial, "ada"])
    assert b"model@example.org,model.pt,Too large" in files["left-out.csv"]


@embedded
def test_a_groups_room_is_shared_evenly_and_comes_back_when_a_collection_goes(world, course, settings):
    settings.COLLECTED_MIB_PER_GROUP, api = 2, world.api(course.lead)
    course.student("greedy", {"hw1/a": noise(MIB * 3 // 4), "hw1/b": noise(MIB)})
    course.student("last", {"hw1/a": noise(MIB)})
    collection, order = course.collect(), {"template": course.template.pk, "folder": "hw1"}
    assert course.outcomes(collection) == {"greedy": "partial", "last": "collected"}
    assert api.post("/api/v1/collections", order).json()["error"]["code"] == "limit_reached"

    world.outage(days=settings.COLLECTED_WORK_DAYS)
    api = world.api(course.lead)
    assert api.get(f"/api/v1/collections/{collection.pk}").status_code == 404
    world.run_task("erase_collections")
    assert (Collection.objects.count(), SubmissionPiece.objects.count()) == (0, 0)
    assert api.post("/api/v1/collections", order).status_code == 201


@embedded
def test_a_file_that_changes_while_it_is_read_is_read_again_and_spoils_no_other(course, monkeypatch):
    course.student("ada", {**WORK, "hw1/log": b"half"})
    pread = os.pread
    monkeypatch.setattr(os, "pread", lambda file, size, at: b"" if size == 4 else pread(file, size, at))
    collection = course.collect()
    assert course.outcomes(collection) == {"ada": "waiting"}
    course.sweep(seconds=31)
    files = course.archive(collection)
    assert (course.outcomes(collection), files["ada@example.org/answer.py"]) == ({"ada": "partial"}, b"print(42)")
    assert b"log changed while it was read" in files["left-out.csv"]


@embedded
def test_only_a_folder_of_work_and_a_time_to_come_can_be_asked_for(world, course):
    api, order = world.api(course.lead), {"template": course.template.pk, "folder": "hw1"}
    for folder in ["~", ".", "/etc", "../other", "a/../.ssh", ".ssh", "volumes/data", "a\\b", "a\tb", "a/" * 11]:
        assert "folder" in str(api.post("/api/v1/collections", order | {"folder": folder}).json()["error"]), folder
    for due_at in ["2030-03-09T09:00", "2032-01-01T00:00", "9999-12-31T23:59"]:
        assert api.post("/api/v1/collections", order | {"due_at": due_at}).status_code == 400
    SessionTemplate.objects.update(staff_may_collect=False)
    assert api.post("/api/v1/collections", order).json()["error"]["code"] == "not_collectable"
    assert not Collection.objects.exists()


@embedded
def test_the_api_takes_a_templates_name(world, course):
    answer = world.api(course.lead).post("/api/v1/collections", {"template": "Lab", "folder": "hw1"})
    assert (answer.status_code, answer.data["template"]) == (201, course.template.pk)
