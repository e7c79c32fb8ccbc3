import pytest

from apps.accounts.models import User
from apps.audit.models import AuditEntry
from apps.catalog.models import Offering, Preset
from apps.core.errors import Refusal
from apps.credits.models import SYSTEM_WALLET_ID, Wallet
from apps.fleet.models import Cluster
from apps.operations.services.bootstrap import bootstrap, ways_to_sign_in
from apps.people.services.credentials import change_own_password
from tests.pages.reading import submit, visit
from tests.support.world import micros, wallet


@pytest.fixture(autouse=True)
def empty_installation(db):
    Wallet.objects.get_or_create(pk=SYSTEM_WALLET_ID)


def test_the_first_admin_is_funded_and_told_a_password_until_they_replace_it():
    bootstrap()
    admin = User.objects.get(is_super_admin=True, must_change_password=True)
    [sign_in] = ways_to_sign_in()
    assert admin.check_password(sign_in.hint.removeprefix("password "))
    assert wallet(admin).balance_micros == micros(100)

    change_own_password(admin, "chosen by the admin")
    assert "the password you chose" in ways_to_sign_in()[0].hint


def test_a_password_from_the_environment_is_not_printed(settings):
    settings.BOOTSTRAP_ADMIN_EMAIL, settings.BOOTSTRAP_ADMIN_PASSWORD = "root@example.org", "from the environment"
    bootstrap()
    assert User.objects.get(email="root@example.org").check_password("from the environment")
    assert "from the environment" not in str(ways_to_sign_in())


def test_starting_again_restores_nothing_that_an_admin_removed():
    bootstrap()
    Preset.objects.filter(name="Large").delete()
    entries = AuditEntry.objects.count()
    bootstrap()
    assert (Preset.objects.count(), AuditEntry.objects.count()) == (2, entries)


def test_the_demo_has_two_funded_people_in_the_leads_group_and_simulated_cards():
    bootstrap(demo=True)
    people = User.objects.filter(email__in=["user1@example.org", "user2@example.org"])
    assert [wallet(user).balance_micros for user in people] == [micros(100)] * 2
    assert {user.working_groups().get().name for user in people} == {"Language lab"}
    assert User.objects.get(email="user3@example.org").working_groups().get().name == "Vision lab"
    assert set(Offering.objects.values_list("gpu_model", "simulated")) == {
        ("Simulated A100 40GB", True),
        ("Simulated T4 16GB", True),
    }


def test_the_demo_names_a_lead_and_an_org_admin_who_have_credit_to_hand_out(client):
    bootstrap(demo=True)
    named = {sign_in.role: sign_in for sign_in in ways_to_sign_in()}
    for role, funds in [("group_admin of Language lab", "1,000.00"), ("org_admin of Demo University", "10,000.00")]:
        client.logout()
        submit(client, "/accounts/login/", login=named[role].email, password=named[role].hint.removeprefix("password "))
        assert f"To hand out {funds}" in visit(client, client.get("/manage/").url.replace("people", "credits"))


def test_the_demo_refuses_to_move_in_with_real_data():
    bootstrap()
    with pytest.raises(Refusal, match="not a demo's"):
        bootstrap(demo=True)


def test_with_the_local_runtime_off_this_machine_is_no_cluster(settings):
    settings.LOCAL_RUNTIME = "off"
    bootstrap()
    assert not Cluster.objects.exists()
