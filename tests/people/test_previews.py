"""Saying how a list is read, and importing it again, on pages, by the API and at the command line."""

import json
from importlib import import_module

import pytest
from django.apps import apps
from django.core import mail
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command

from apps.accounts.models import Role, User
from apps.credits import services as credits
from apps.people.models import Import, Invitation
from apps.people.services import outbox
from tests.pages.reading import Page, visit
from tests.people.previews import choose, preview
from tests.support.world import micros, wallet

pytestmark = [pytest.mark.quick, pytest.mark.embedded]

REGISTRAR = """Student,Campus email,Home email,Credits,Role
Ada One,ada@example.org,a@home.example,3,Hörer
Bob Two,bob@example.org,b@home.example,3,Teacher
"""


@pytest.fixture(autouse=True)
def funded(world):
    credits.grant([credits.wallet_of(world.group)], micros(100), actor=None)


def members(world):
    return dict(world.group.memberships.values_list("user__email", "role"))


def upload(world, admin, text, **fields):
    body = {"file": SimpleUploadedFile("a.csv", text.encode()), "group": world.group.pk, **fields}
    return world.api(admin).post("/api/v1/imports", body, format="multipart").json()


def test_a_lead_maps_columns_and_roles_and_the_next_such_file_is_read_alike(world, lead):
    client = world.signed_in(lead)
    url = preview(client, world.group, REGISTRAR)
    assert "Choose the column that has the people's own" in Page(client.post(url, follow=True))
    assert "ada@example.org · bob@example.org" in visit(client, url)

    page = Page(choose(client, url, column_2="email"))
    assert all(part in page for part in ["Choose what the role “Hörer”", "“Teacher” join as members", "course credits"])
    unseen = Page(choose(client, url, update=False, value_0="member", value_1="group_admin", credits_micros="20"))
    assert all(part in unseen for part in ["nothing is imported yet", "hands out 40.00 credits", "appoints 1 lead"])
    assert len(members(world)) == 1

    choose(client, url, update=False)

    assert members(world) == {lead.email: "group_admin", "ada@example.org": "member", "bob@example.org": "group_admin"}
    assert wallet(User.objects.get(name="Ada One")).balance_micros == micros(20)
    later = "Student,Campus email,Home email,Credits,Role,Quiz\nCy Three,cy@example.org,c@home.example,3,Hörer,7"
    [cy] = client.get(preview(client, world.group, later)).context["report"].results
    assert (cy.email, cy.role, cy.credits_micros, cy.outcome) == ("cy@example.org", "member", 0, "added")
    assert upload(world, world.admin, later)["problems"]  # The choice is the lead's own.


def test_the_api_takes_the_same_choices(world, lead):
    choices = {"columns": json.dumps({"Campus email": "email"}), "roles": json.dumps({"hörer": "guest"})}
    answer = upload(world, lead, REGISTRAR, credits="5", **choices)
    assert [(row["role"], row["credits"]) for row in answer["results"]] == [
        ("guest", "0.000000"),
        ("member", "5.000000"),
    ]
    assert answer["effects"] == ["It hands out 5.00 credits of GPU time, to 1 member."]
    assert [column["meaning"] for column in answer["columns"]] == ["name", "email", "ignore", "ignore", "role"]
    assert "whose values are among" in str(upload(world, lead, REGISTRAR, columns='{"Role": ["owner"]}'))


def test_the_command_asks_and_takes_the_same_choices(world, alice, tmp_path):
    (file := tmp_path / "a.csv").write_text(REGISTRAR)
    with pytest.raises(CommandError, match="--column HEADING=email"):
        call_command("import_users", file)
    options = ["--group", "Vision", "--column", "2=email", "--credits", "7", "--remove-absent"]
    with pytest.raises(CommandError, match="A row with an error may be someone"):
        call_command("import_users", file, *options)
    call_command("import_users", file, *options, "--role", "Hörer=member", "--dry-run")
    assert list(members(world)) == [alice.email]
    call_command("import_users", file, *options, "--role", "Hörer=member")
    assert sorted(members(world)) == ["ada@example.org", "bob@example.org"]
    assert wallet(User.objects.get(name="Bob Two")).balance_micros == micros(7)


def test_the_preview_names_the_groups_that_it_would_make(world, dean):
    client = world.signed_in(dean)
    url = preview(client, world.organization, "Email address,Groups\nada@example.org,Team 1")
    assert "since it would make new groups" in visit(client, url)
    assert "It makes 1 new group: Team 1." in Page(choose(client, url, column_2="group"))


def test_importing_again_removes_only_the_absent_who_are_ticked(world, lead, alice):
    client, outsider = world.signed_in(lead), world.person("outsider", role=None)
    assistant = world.person("assistant", role=Role.GROUP_ADMIN)
    client.post(
        preview(client, world.group, f"email\nada@example.org\nbob@example.org\n{outsider}", credits_micros="9")
    )
    later = "email,status\nada@example.org,Enrolled\nbob@example.org,Dropped"
    client.post(preview(client, world.group, later))
    assert len(members(world)) == 5

    url = preview(client, world.group, later)
    absent = {person.email: person.id for person in client.get(url).context["absent"]}
    assert list(absent) == [alice.email, "bob@example.org", outsider.email]
    assert "The file leaves out 3 people. Nobody is removed unless you tick them below." in visit(client, url)
    assert "Nothing was changed" in Page(client.post(url, {"remove": assistant.memberships.get().pk}, follow=True))
    done = client.post(url, {"remove": [absent["bob@example.org"], absent[outsider.email]]}, follow=True)

    assert "2 removed, 1 skipped" in Page(done)
    assert set(members(world)) == {lead.email, assistant.email, alice.email, "ada@example.org"}
    assert Invitation.objects.get(email=outsider.email).state == "revoked"
    assert credits.wallet_of(world.group).balance_micros == micros(91)

    answer = upload(world, lead, later)
    assert [person["email"] for person in answer["absent"]] == [alice.email]
    world.api(lead).post(f"/api/v1/imports/{answer['id']}/apply", {"remove": [alice.email]})
    assert alice.email not in members(world)
    world.assert_sound()


@pytest.mark.parametrize("has_account", [False, True])
@pytest.mark.parametrize("button", [{}, {"at_once": "1"}])
def test_adding_and_then_importing_someone_sends_one_invitation(world, lead, button, has_account):
    client = world.signed_in(lead)
    person = world.person("ada", role=None, balance=0) if has_account else None
    client.post(f"/manage/{world.group.pk}/people/add/", {"email": "ada@example.org", "role": "member", **button})
    outbox.send_due()
    client.post(preview(client, world.group, "ada@example.org", credits_micros="9"))
    outbox.send_due()

    [sent] = [each for each in mail.outbox if each.to == ["ada@example.org"]]
    visitor = world.signed_in(person) if person else type(client)()
    page = visitor.get(next(word for word in sent.body.split() if "?key=" in word))["Location"]
    visitor.post(page, {"password": "a long new password", "again": "a long new password"})
    assert Invitation.objects.get().state == "accepted"
    assert wallet(User.objects.get(email="ada@example.org")).balance_micros == micros(9)


def test_a_revoked_link_can_be_followed_by_another_but_not_for_an_account_in_use(world, lead, alice):
    client, api = world.signed_in(lead), world.api(lead)
    client.post(preview(client, world.group, "email,role\nada@example.org,guest"))
    api.delete(f"/api/v1/invitations/{Invitation.objects.get().pk}")

    people = f"/manage/{world.group.pk}/people/"
    assert "Send a link to ada@example.org" in visit(client, people)

    client.post(f"{people}add/", {"email": "ada@example.org", "role": "member"})

    assert "Send a link to ada@example.org" not in visit(client, people)
    assert Invitation.objects.usable().values_list("already_added", "role").get() == (True, "guest")
    User.objects.filter(pk=alice.pk).update(last_login=alice.created_at)
    assert "already in" in api.post("/api/v1/invitations", {"email": alice.email, "group": world.group.pk}).text


def test_a_preview_of_the_last_release_can_still_be_read_again(world, lead):
    rows = {
        "rows": [{"number": 2, "email": "a@example.org"}],
        "encoding": "cp1250",
        "file": "bmFtZSxlbWFpbApJ8WlnbyxhQGV4YW1wbGUub3JnCg==",
    }
    url = f"/manage/imports/{Import.objects.create(group=world.group, rows=rows).pk}/"
    import_module("apps.people.migrations.0004_reading_lists").move_files(apps, None)
    assert "a@example.org Iñigo" in Page(choose(world.signed_in(lead), url, encoding="cp1252"))
