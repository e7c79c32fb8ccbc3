import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.accounts.models import User
from apps.credits import services as credits
from apps.onboarding.models import Invitation
from tests.pages.reading import Page
from tests.support.world import micros, wallet


def roster(count, prefix="s"):
    lines = "".join(f"{prefix}{number}@example.org,10\n" for number in range(count))
    return SimpleUploadedFile("roster.csv", f"email,credits\n{lines}".encode())


def fund(world, amount):
    credits.grant([credits.wallet_of(world.group)], micros(amount), actor=None)


def run(world, api, file):
    upload = api.post("/api/v1/imports", {"file": file, "group": world.group.pk}, format="multipart").json()
    return api.post(f"/api/v1/imports/{upload['id']}/apply")


def test_a_second_upload_changes_nothing_even_after_spending(world, lead):
    fund(world, 100)
    api = world.api(lead)
    assert [row["outcome"] for row in run(world, api, roster(2)).json()["results"]] == ["added"] * 2
    student = User.objects.get(email="s0@example.org")
    credits.deduct([wallet(student)], micros(4), actor=None)
    assert [row["outcome"] for row in run(world, api, roster(2)).json()["results"]] == ["unchanged"] * 2
    assert (wallet(student).balance_micros, credits.wallet_of(world.group).balance_micros) == (micros(6), micros(80))
    assert Invitation.objects.count() == 2
    world.assert_sound()


def test_the_preview_says_when_the_group_has_too_little(world, lead):
    client = world.signed_in(lead)
    preview = client.post(f"/manage/{world.group.pk}/people/import/", {"file": roster(2)}, follow=True)
    assert "takes 20.00 credits from Vision, whose wallet has 0.00" in Page(preview)
    client.post(preview.request["PATH_INFO"])
    assert world.group.memberships.count() == 1
    fund(world, 20)
    assert "2 added" in Page(client.post(preview.request["PATH_INFO"], follow=True))


def test_a_preview_does_not_tell_who_has_an_account(world, lead):
    world.person("s0", group=world.new_group("Other"))
    User.objects.update(name="Stored")
    body = {"file": roster(2), "group": world.group.pk}
    known, unknown = world.api(lead).post("/api/v1/imports", body, format="multipart").json()["results"]
    assert known | {"row": 3, "email": "s1@example.org"} == unknown


def test_queries_do_not_grow_with_the_rows(world, lead):
    fund(world, 1000)
    api, counts = world.api(lead), []
    for prefix, rows in [("a", 1), ("b", 2), ("c", 20)]:
        with CaptureQueriesContext(connection) as queries:
            assert run(world, api, roster(rows, prefix)).status_code == 200
        counts.append(len(queries))
    assert counts[1] == counts[2]


def test_the_command_previews_then_imports_the_good_rows(world, tmp_path):
    (file := tmp_path / "people.csv").write_text("email,group,credits\na@example.org,New lab,5\nnonsense,,\n")
    for options, count in [(["--dry-run"], 0), ([], 1), ([], 1)]:
        with pytest.raises(CommandError, match="1 row cannot"):
            call_command("import_users", file, *options)
        assert (
            User.objects.filter(memberships__group__name="New lab", wallet__balance_micros=micros(5)).count() == count
        )
