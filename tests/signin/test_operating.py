"""What an operator relies on: an upgrade that signs nobody out, and a way back in."""

from importlib import import_module

import pytest
from django.apps import apps
from django.core.management import CommandError, call_command
from django.test import Client

from apps.accounts.models import User
from apps.accounts.services import update_user
from apps.signin.management.commands import restore_emergency_admin
from apps.signin.services.identities import check_emergency_admin
from tests.pages.reading import visit
from tests.signin.steps import is_signed_in, sign_in
from tests.support.world import PASSWORD, fresh

pytestmark = pytest.mark.embedded


@pytest.fixture
def restore(world, settings, monkeypatch):
    def restore(*typed):
        answers = iter(typed)
        monkeypatch.setattr(restore_emergency_admin, "getpass", lambda prompt: next(answers))
        settings.SSO_ONLY = True
        call_command("restore_emergency_admin")

    return restore


def test_a_sign_in_from_before_the_upgrade_lasts(alice):
    browser = Client()
    browser.force_login(alice, backend="allauth.account.auth_backends.AuthenticationBackend")
    assert not is_signed_in(browser)
    import_module("apps.signin.migrations.0002_keep_sign_ins").Migration.operations[0].code(apps, None)
    assert is_signed_in(browser)


MISHAPS = [{"is_active": False}, {"is_super_admin": False}, {"email": "moved@example.org"}]


@pytest.mark.parametrize("mishap", MISHAPS)
def test_with_only_single_sign_on_nobody_can_take_the_emergency_admin_away(world, settings, mishap):
    api = world.api(User.objects.create_superuser("other@example.org"))
    settings.SSO_ONLY = True
    answer = api.patch(f"/api/v1/users/{world.admin.pk}", mishap)
    assert "GSHARE_EMERGENCY_ADMIN_EMAIL" in answer.json()["error"]["message"]
    assert User.objects.filter(email="admin@example.org", is_super_admin=True, is_active=True).exists()


@pytest.mark.parametrize("mishap", MISHAPS)
def test_an_operator_restores_the_emergency_admin(world, restore, mishap):
    other = User.objects.create_superuser("other@example.org")
    update_user(world.admin, mishap, actor=other)
    restore(PASSWORD, PASSWORD)
    check_emergency_admin()
    assert "Choose your own password" in visit(sign_in(world.admin), "/admin/", follow=True)


@pytest.mark.parametrize("typed", [("", ""), (PASSWORD, "another"), ("short", "short")])
def test_a_password_that_will_not_do_restores_nothing(world, restore, typed):
    User.objects.filter(pk=world.admin.pk).update(is_super_admin=False)
    with pytest.raises(CommandError, match="password"):
        restore(*typed)
    assert not fresh(world.admin).is_super_admin
