import re

import pytest
from django.contrib.auth import authenticate
from django.core.management import CommandError, call_command
from rest_framework.test import APIClient

from apps.accounts.models import ApiToken, Group, User
from apps.audit.models import AuditEntry
from tests.support.world import PASSWORD, fresh, state

pytestmark = pytest.mark.quick


@pytest.fixture
def api(world):
    return world.api(world.admin)


def status_with(secret):
    return APIClient().get("/api/v1/users/me", headers={"Authorization": f"Bearer {secret}"}).status_code


def test_a_token_is_shown_once_and_stored_only_as_a_hash(api):
    token = api.post("/api/v1/tokens", {"name": "laptop"}).json()
    stored = [api.get(f"/api/v1/tokens/{token['id']}").json(), *ApiToken.objects.values(), *AuditEntry.objects.values()]
    assert status_with(token["token"]) == 200
    assert token["token"] not in str(stored)


@pytest.mark.parametrize("end", ["expiry", "revocation"])
def test_a_token_stops_working(world, api, end):
    token = api.post("/api/v1/tokens", {"name": "laptop", "days": 1}).json()
    if end == "expiry":
        world.outage(days=1)
    else:
        api.delete(f"/api/v1/tokens/{token['id']}")
    assert status_with(token["token"]) == 401


def test_the_api_does_not_accept_the_consoles_cookie(world, alice):
    response = world.signed_in(alice).get("/api/v1/users/me")
    assert (response.status_code, response["WWW-Authenticate"]) == (401, "Bearer")


def test_create_token_prints_only_the_token(alice, capsys):
    call_command("create_token", "Alice@Example.org")
    out, err = capsys.readouterr()
    assert re.fullmatch(r"gshare_\S+\n", out)
    assert (err, status_with(out.strip())) == ("", 200)
    with pytest.raises(CommandError, match="No active account"):
        call_command("create_token", "nobody@example.org")


def test_an_address_is_one_account_in_any_case(api):
    assert api.post("/api/v1/users", {"email": "New@Example.org"}).json()["email"] == "new@example.org"
    assert "already exists" in api.post("/api/v1/users", {"email": "NEW@example.org"}).json()["error"]["message"]


def test_an_assigned_password_must_be_strong_and_then_replaced(api):
    assert api.post("/api/v1/users", {"email": "new@example.org", "password": "short"}).status_code == 400
    assert api.post("/api/v1/users", {"email": "new@example.org", "password": PASSWORD}).status_code == 201
    user = authenticate(email="new@example.org", password=PASSWORD)
    assert user.must_change_password
    assert user.password not in str(list(AuditEntry.objects.values()))


def test_an_old_address_stops_signing_in(api, alice):
    api.patch(f"/api/v1/users/{alice.pk}", {"email": "renamed@example.org"})
    assert authenticate(email="alice@example.org", password=PASSWORD) is None
    assert authenticate(email="renamed@example.org", password=PASSWORD) == alice


def test_disabling_someone_pauses_their_sessions_and_ends_their_access(world, api, alice):
    sessions = [world.start(alice, count=2), world.create(alice, count=1)]
    their_api, their_browser = world.api(alice), world.signed_in(alice)

    api.patch(f"/api/v1/users/{alice.pk}", {"is_active": False})
    world.settle()

    assert [state(session) for session in sessions] == ["paused", "paused"]
    api.patch(f"/api/v1/users/{alice.pk}", {"is_active": True})
    assert their_browser.get("/").status_code == 302
    assert their_api.get("/api/v1/users/me").status_code == 401


@pytest.mark.parametrize("change", [{"is_active": False}, {"is_super_admin": False}])
def test_the_last_super_admin_stays(world, api, change):
    assert api.patch(f"/api/v1/users/{world.admin.pk}", change).json()["error"]["code"] == "last_super_admin"
    assert User.objects.filter(is_active=True, is_super_admin=True).exists()


@pytest.mark.parametrize("name", ["Vision Lab", "研究室", "__", "a" * 100, "-x_y.z-"])
def test_a_namespace_is_valid_survives_a_rename_and_is_never_reused(api, name):
    first = api.post("/api/v1/groups", {"name": name}).json()
    path = f"/api/v1/groups/{first['id']}"
    assert re.fullmatch(r"[a-z0-9][a-z0-9-]{0,61}[a-z0-9]", first["namespace"])
    assert api.patch(path, {"name": "Other", "namespace": "kube-system"}).json()["namespace"] == first["namespace"]
    api.delete(path)
    assert not Group.objects.filter(pk=first["id"]).exists()
    assert api.post("/api/v1/groups", {"name": name}).json()["namespace"] != first["namespace"]


def test_a_role_must_fit_its_scope(world, api, alice):
    wrong = {"user": alice.pk, "role": "org_admin", "group": world.new_group("Other").pk}
    assert "takes an organization" in api.post("/api/v1/memberships", wrong).json()["error"]["message"]
    assert api.post("/api/v1/memberships", wrong | {"role": "super_admin"}).status_code == 400
    api.post("/api/v1/memberships", {"user": alice.pk, "role": "org_admin", "organization": world.organization.pk})
    assert fresh(alice).role == "org_admin"


def test_djangos_own_createsuperuser_works_and_is_audited(world):
    call_command("createsuperuser", email="second@example.org", interactive=False, verbosity=0)
    assert AuditEntry.objects.get(action="user.create", target="second@example.org").after["is_super_admin"]


def test_changepassword_is_audited(alice, monkeypatch):
    monkeypatch.setattr("apps.people.management.commands.changepassword.getpass", lambda _: "from the operator")
    call_command("changepassword", alice.email)
    assert authenticate(email=alice.email, password="from the operator").must_change_password
    assert AuditEntry.objects.get(action="user.update").after["password"] == "(hidden)"
