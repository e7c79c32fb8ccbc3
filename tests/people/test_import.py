from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.accounts.models import User
from apps.credits import services as credits
from apps.people.imports.plan import Target
from apps.people.imports.rows import Choices, Roster, Row
from apps.people.models import Import, Invitation
from apps.people.services import imports, uploads
from tests.pages.reading import Page
from tests.people.previews import choose
from tests.support.world import START, fresh, micros, wallet

pytestmark = pytest.mark.quick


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
    period = {"start": START, "end": START + timedelta(days=1)}
    credits.charge_rent(wallet(student).pk, "vol_data", micros(4), group_id=world.group.pk, note="", **period)
    assert [row["outcome"] for row in run(world, api, roster(2)).json()["results"]] == ["unchanged"] * 2
    assert (wallet(student).balance_micros, credits.wallet_of(world.group).balance_micros) == (micros(6), micros(80))
    assert Invitation.objects.count() == 2
    world.assert_sound()


def test_someone_whose_credit_went_back_is_funded_again(world, lead):
    fund(world, 100)
    run(world, api := world.api(lead), roster(2))
    student = User.objects.get(email="s0@example.org")
    api.delete(f"/api/v1/memberships/{student.memberships.get().pk}")

    again = run(world, api, roster(2)).json()["results"][0]

    assert (again["outcome"], again["waiting_credits"], wallet(student).balance_micros) == ("invited", "10.000000", 0)


def test_the_preview_says_when_the_group_has_too_little(world, lead):
    client = world.signed_in(lead)
    preview = client.post(f"/manage/{world.group.pk}/people/import/", {"file": roster(2)}, follow=True)
    assert "takes 20.00 credits from Vision, whose wallet has 0.00" in Page(preview)
    client.post(preview.request["PATH_INFO"])
    assert world.group.memberships.count() == 1
    fund(world, 20)
    assert "2 added" in Page(client.post(preview.request["PATH_INFO"], follow=True))


AMBIGUOUS = "email,name,passport\na@example.org,Iñigo Núñez,X1\n".encode("cp1252")


def test_another_encoding_is_chosen_in_the_preview_without_a_second_upload(world, lead):
    client, last_day = world.signed_in(lead), (START + timedelta(days=30)).date()
    form = {"file": SimpleUploadedFile("a.csv", AMBIGUOUS), "last_day": last_day}
    preview = client.post(f"/manage/{world.group.pk}/people/import/", form, follow=True)
    url, expires_at = preview.request["PATH_INFO"], Import.objects.get().membership_expires_at
    assert "which is a guess" in Page(preview)
    assert "Western European: Iñigo Núñez" in preview.text
    assert "rot13 is not one of the available" in Page(choose(client, url, encoding="rot13"))
    for encoding, name in [("cp1250", "Ińigo Núńez"), ("cp1252", "Iñigo Núñez")]:
        preview = choose(client, url, encoding=encoding)
        assert [result.name for result in preview.context["report"].results] == [name]
        assert "which is a guess" not in Page(preview)
    assert not User.objects.filter(email="a@example.org").exists()

    client.post(url)

    assert expires_at
    assert world.group.memberships.get(user__name="Iñigo Núñez").expires_at == expires_at
    kept = Import.objects.values().get()
    assert (kept["source"], "X1" in str(kept)) == (None, False)  # The file and its other columns are gone.
    assert "imported already" in Page(client.post(url, {"reading": "1", "update": "1"}, follow=True))


def test_the_api_names_its_guess_and_takes_another_encoding(world, lead):
    def upload(**fields):
        body = {"file": SimpleUploadedFile("a.csv", AMBIGUOUS), "group": world.group.pk, **fields}
        return world.api(lead).post("/api/v1/imports", body, format="multipart").json()

    assert "which is a guess" in upload()["notes"][0]
    applied = world.api(lead).post(f"/api/v1/imports/{upload(encoding='cp1252')['id']}/apply").json()
    assert (applied["results"][0]["name"], "guess" in str(applied["notes"])) == ("Iñigo Núñez", False)


def test_the_command_writes_no_names_that_it_guessed(world, tmp_path):
    (file := tmp_path / "a.csv").write_bytes(AMBIGUOUS)
    call_command("import_users", file, "--dry-run")
    with pytest.raises(CommandError, match=r"(?s)Nothing was changed.*--encoding cp1252 +'Iñigo Núñez'"):
        call_command("import_users", file)
    assert not User.objects.filter(email="a@example.org").exists()
    call_command("import_users", file, "--encoding", "cp1252")
    assert User.objects.get(email="a@example.org").name == "Iñigo Núñez"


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


@pytest.mark.embedded
def test_credits_go_only_to_those_whom_a_grant_could_reach_and_they_are_told(world, lead, alice):
    fund(world, 100)
    User.objects.filter(pk=world.person("away").pk).update(is_active=False)
    file = b"email,role,credits\nalice@example.org,,5\naway@example.org,,5\nvisitor@example.org,guest,5\n"
    results = run(world, world.api(lead), SimpleUploadedFile("a.csv", file)).json()["results"]
    assert [(row["outcome"], row["message"]) for row in results] == [
        ("updated", ""),
        ("unchanged", "A disabled person is given no credits."),
        ("added", "A guest is given no credits."),
    ]
    assert credits.wallet_of(world.group).balance_micros == micros(95)
    assert alice.notifications.get().title == "Vision granted 5.00 credits"


@pytest.mark.embedded
def test_a_last_day_reaches_those_who_are_in_the_group_already_but_not_its_leads(world, lead, alice):
    rows, end = [Row(2, alice.email), Row(3, lead.email)], START + timedelta(days=30)
    alice.memberships.update(expires_at=START + timedelta(days=1), warned_of_expiry=True)
    for expires_at, updated in [(end, 1), (end, 0), (None, 0)]:
        assert imports.run(rows, Target(world.group, lead, expires_at)).counts["updated"] == updated
        assert alice.memberships.values_list("expires_at", "warned_of_expiry").get() == (end, False)
    assert lead.memberships.get().expires_at is None


@pytest.mark.embedded
def test_a_group_that_does_not_exist_yet_has_to_be_made_before_it_can_pay(world, dean):
    with pytest.raises(imports.CannotImport, match="Make and fund the group"):
        imports.run([Row(2, "a@example.org", group="New", credits_micros=1)], Target(world.organization, dean))


@pytest.mark.embedded
def test_the_result_of_a_double_click_has_what_both_requests_did(world, lead, monkeypatch):
    fund(world, 100)
    rows = [Row(number, f"s{number}@example.org", credits_micros=micros(10)) for number in range(2)]
    upload = uploads.keep("a.csv", uploads.Reading(b"", Choices(), Roster(rows)), Target(world.group, lead))

    def second_click(_seconds):
        uploads.apply(fresh(upload), actor=lead)

    monkeypatch.setattr(imports, "BATCH_SIZE", 1)
    monkeypatch.setattr(imports, "time", SimpleNamespace(sleep=second_click))  # Between the first request's batches.
    uploads.apply(upload, actor=lead)
    report = uploads.report_of(fresh(upload), lead)
    assert (report.counts, report.credits_micros) == ({"added": 2}, micros(20))
