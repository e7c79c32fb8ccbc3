"""Against a real provider. One module, so that as few processes as possible start one."""

import re
import socket
from importlib import import_module
from urllib.parse import parse_qs, urlsplit

import jwt
import pytest
from allauth.account.models import EmailAddress
from allauth.socialaccount.models import SocialAccount, SocialToken
from allauth.socialaccount.providers.oauth2.client import OAuth2Client
from django.apps import apps
from django.contrib.sessions.models import Session as BrowserSession
from django.test import Client

from apps.accounts.models import Membership, Role, User
from apps.audit.models import AuditEntry
from apps.notifications.models import Notification
from apps.people.services import memberships
from apps.people.services.credentials import assign_password
from apps.signin.models import ClaimMapping, Identity
from tests.pages.reading import Page, submit, visit
from tests.signin.steps import ENROL, LOGIN, enrol, enter, is_signed_in, sign_in, with_password
from tests.support.world import PASSWORD, fresh, state, wallet

pytestmark = pytest.mark.embedded

OFFERS = "/accounts/sso/groups/"
RESET = "/accounts/password/reset/"


def student():
    return User.objects.get(email="student@example.org")


def roles():
    return {str(membership.scope): membership.role for membership in student().memberships.all()}


@pytest.fixture
def down(provider, settings):
    """An issuer whose port is ours, and refuses connections."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{closed.getsockname()[1]}"


# Accounts


def test_the_first_sign_in_makes_an_account_and_leads_to_the_page_that_was_asked_for(provider, browser):
    assert "Continue with Campus ID" in visit(browser, LOGIN)
    response = provider.sign_in(browser, email="Student@Example.org", name="A Student", path=f"{LOGIN}?next=/tokens/")

    user = student()
    assert "API tokens" in Page(response)
    assert (user.name, user.has_usable_password(), wallet(user).balance_micros) == ("A Student", False, 0)
    actions = AuditEntry.objects.filter(actor_id=user.pk).values_list("action", flat=True)
    assert set(actions) == {"identity.create", "user.sign_in"}


def test_adding_an_address_does_not_tell_a_lead_the_name_that_its_owner_signs_in_with(world, provider):
    api = world.api(world.person("lead", role=Role.GROUP_ADMIN))
    added = api.post("/api/v1/memberships", {"email": "student@example.org", "group": world.group.pk}).json()

    def name_after_a_sign_in():
        provider.sign_in(Client(), email="student@example.org", name="A Student")
        return api.get(f"/api/v1/users/{added['user']}").json()["name"]

    assert name_after_a_sign_in() == ""
    memberships.confirm(student().memberships.get())
    assert name_after_a_sign_in() == "A Student"


def test_the_request_uses_pkce_and_names_the_documented_callback(provider, browser):
    query = parse_qs(urlsplit(provider.leave(browser).url).query)
    assert query["code_challenge_method"] == ["S256"]
    assert query["redirect_uri"] == ["http://testserver/accounts/sso/callback/"]
    assert set(query["scope"][0].split()) == {"openid", "email", "profile"}


def test_an_existing_account_is_linked_by_its_address_and_keeps_its_password(provider, browser, alice):
    provider.sign_in(browser, email=alice.email)
    assert Identity.objects.get().user == alice
    assert is_signed_in(browser)
    assert is_signed_in(sign_in(alice))


@pytest.mark.parametrize("email", ["alice@example.org", "new@example.org"])
@pytest.mark.parametrize(("verified", "trusted"), [(False, False), (None, False), (False, True)])
def test_an_address_that_is_not_vouched_for_gets_no_account(
    provider, browser, settings, alice, email, verified, trusted
):
    settings.OIDC_TRUST_EMAIL = trusted
    assert "does not confirm" in Page(provider.sign_in(browser, email=email, email_verified=verified), 403)
    assert (Identity.objects.count(), User.objects.count(), is_signed_in(browser)) == (0, 2, False)


def test_a_provider_that_never_says_whether_an_address_is_verified_can_be_trusted(provider, browser, settings, alice):
    settings.OIDC_TRUST_EMAIL = True
    provider.sign_in(browser, email=alice.email, email_verified=None)
    assert Identity.objects.get().user == alice


def test_a_person_is_known_by_their_subject_whatever_becomes_of_their_address(provider, browser, alice):
    provider.sign_in(browser)
    user = student()
    for claims, address in [
        ({"email": "renamed@example.org"}, "renamed@example.org"),
        ({"email": alice.email}, "renamed@example.org"),
        ({"email": "unproven@example.org", "email_verified": False}, "renamed@example.org"),
        ({"email": None}, "renamed@example.org"),
    ]:
        provider.sign_in(browser, **claims)
        assert (browser.session["_auth_user_id"], fresh(user).email) == (user.pk, address)


def test_an_address_that_has_changed_hands_opens_nothing_until_the_account_is_unlinked(world, provider, browser):
    provider.sign_in(browser, "first")
    assert "linked to another account" in Page(provider.sign_in(browser, "second"), 403)

    world.signed_in(world.admin).post(f"/admin/signin/identity/{Identity.objects.get().pk}/delete/", {"post": "yes"})
    provider.sign_in(browser, "second")
    assert is_signed_in(browser)


def test_linking_ends_a_password_that_someone_else_may_know(world, provider, browser, alice):
    EmailAddress.objects.filter(user=alice).update(verified=False)  # As after signing up.
    assign_password(bob := world.person("bob"), PASSWORD, actor=world.admin)
    for user in (alice, bob):
        provider.sign_in(browser, user.email, email=user.email)
        assert (is_signed_in(browser), fresh(user).has_usable_password()) == (True, False)


@pytest.mark.parametrize("is_linked", [True, False])
def test_a_disabled_person_stays_out_and_joins_nothing(world, provider, browser, alice, is_linked):
    ClaimMapping.objects.create(value="staff", group=world.new_group("Robotics"))
    if is_linked:
        provider.sign_in(browser, email=alice.email)
    User.objects.filter(pk=alice.pk).update(is_active=False)
    assert "This account is disabled" in Page(provider.sign_in(browser, email=alice.email, groups=["staff"]))
    assert (is_signed_in(browser), alice.memberships.count(), alice.identities.exists()) == (False, 1, is_linked)


def test_only_the_allowed_domains_get_in(provider, browser, settings):
    settings.OIDC_EMAIL_DOMAINS = ["example.org"]
    assert "Use an address at example.org" in Page(provider.sign_in(browser, email="x@notexample.org"), 403)
    provider.sign_in(browser)
    assert is_signed_in(browser)
    assert "cannot sign in here" in Page(provider.sign_in(browser, email="moved@example.net"), 403)


def test_a_sign_in_lasts_a_day(world, provider, browser):
    provider.sign_in(browser)
    world.outage(hours=23)
    assert is_signed_in(browser)
    world.outage(hours=2)
    assert not is_signed_in(browser)


def test_a_class_behind_one_address_gets_in_while_redis_is_away(provider, browser, settings, down):
    settings.REDIS_URL = url = down.replace("http", "redis")
    settings.CACHES = {"default": {"BACKEND": "django.core.cache.backends.redis.RedisCache", "LOCATION": url}}
    for number in range(35):
        provider.sign_in(browser, f"s-{number}", email=f"s{number}@example.org", jti=f"token-{number}")
        assert is_signed_in(browser)


# Failures


@pytest.mark.parametrize("claim", [{"aud": "another client"}, {"iss": "https://other.example.org"}, {"exp": 1}])
def test_an_id_token_for_someone_else_or_another_time_is_refused(provider, browser, monkeypatch, claim):
    fetch = OAuth2Client.get_access_token

    def altered(*arguments, **options):
        tokens = fetch(*arguments, **options)
        said = jwt.decode(tokens["id_token"], options={"verify_signature": False})
        return tokens | {"id_token": jwt.encode(said | claim, "k" * 32)}

    monkeypatch.setattr(OAuth2Client, "get_access_token", altered)
    assert "cannot be used" in Page(provider.sign_in(browser), 502)


def test_a_provider_that_gives_no_address_is_explained(provider, browser):
    assert "gave no email address" in Page(provider.sign_in(browser, email=None), 403)


def test_a_refusal_at_the_provider_is_explained(provider, browser):
    back = provider.answer(provider.leave(browser).url, action="deny")
    assert "It was cancelled" in visit(browser, back, 403)


def test_a_provider_that_is_down_before_or_during_a_sign_in_is_explained(provider, browser, settings, down):
    back = provider.answer(provider.leave(browser).url, sub="s-1")
    settings.OIDC_ISSUER = down
    assert "is not answering" in visit(browser, back, 502)
    assert "is not answering" in Page(provider.leave(browser), 502)


def test_a_provider_that_hangs_is_given_up_on(provider, browser, settings):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        settings.OIDC_ISSUER = f"http://127.0.0.1:{silent.getsockname()[1]}"
        settings.SOCIALACCOUNT_REQUESTS_TIMEOUT = 0.01
        assert "is not answering" in Page(provider.leave(browser), 502)


def test_a_code_that_the_provider_refuses_is_explained_and_logged(provider, browser, caplog):
    back = provider.answer(provider.leave(browser).url, sub="s-1")
    assert "The provider refused" in visit(browser, re.sub("code=[^&]+", "code=other", back), 502)
    assert "invalid_grant" in caplog.text


def test_the_way_back_works_only_in_the_browser_that_left_and_going_back_to_it_is_harmless(provider, browser):
    provider.sign_in(browser)
    browser.cookies.clear()
    back = provider.answer(provider.leave(browser).url, sub="s-1")
    assert "begun in another browser" in visit(Client(), back, 400)
    assert [browser.get(back).url for _ in range(2)] == ["/", "/"]


# Groups


def test_memberships_follow_the_claims(world, provider, browser):
    robotics = world.new_group("Robotics")
    ClaimMapping.objects.create(value="students", group=world.group)
    ClaimMapping.objects.create(value="tutors", group=world.group, role=Role.GROUP_ADMIN)
    ClaimMapping.objects.create(value="tutors", group=robotics, role=Role.GUEST)
    ClaimMapping.objects.create(value="deans", organization=world.organization, role=Role.ORG_ADMIN)
    for groups, expected in [
        (["students", "unmapped", "Tutors"], {"Vision": "member"}),
        (["students", "tutors"], {"Vision": "group_admin", "Robotics": "guest"}),
        (["students", "deans"], {"Vision": "member", "University": "org_admin"}),
        ([], {}),
    ]:
        provider.sign_in(browser, groups=groups)
        assert roles() == expected
    actions = AuditEntry.objects.filter(group_id=world.group.pk, action__startswith="membership.")
    assert sorted(entry.action.partition(".")[2] for entry in actions) == ["create", "delete", "update", "update"]


def test_a_removal_pauses_their_sessions_in_that_group(world, provider, browser):
    ClaimMapping.objects.create(value="students", group=world.group)
    provider.sign_in(browser, groups=["students"])
    world.grant(student(), 10)
    session = world.start(student())
    provider.sign_in(browser, groups=[])
    world.advance(minutes=10)
    assert state(session) == "paused"


def test_claims_never_touch_a_membership_that_an_admin_made(world, provider, browser):
    world.person("student", role=Role.GUEST)
    ClaimMapping.objects.create(value="students", group=world.group)
    for groups in (["students"], []):
        provider.sign_in(browser, groups=groups)
        assert roles() == {"Vision": "guest"}


def test_a_role_that_an_admin_gave_lasts_as_long_as_the_claim(world, provider, browser):
    ClaimMapping.objects.create(value="students", group=world.group)
    provider.sign_in(browser, groups=["students"])
    memberships.change_member(Membership.objects.get(), {"role": Role.GROUP_ADMIN}, actor=world.admin)
    for groups, expected in [(["students"], {"Vision": "group_admin"}), ([], {})]:
        provider.sign_in(browser, groups=groups)
        assert roles() == expected


def test_a_list_too_long_to_send_changes_nothing_and_one_left_out_is_empty(world, provider, browser):
    ClaimMapping.objects.create(value="students", group=world.group)
    provider.sign_in(browser, groups=["students"])
    provider.sign_in(browser, _claim_names={"groups": "src1"})
    assert roles() == {"Vision": "member"}
    provider.sign_in(browser)
    assert roles() == {}


@pytest.fixture
def dean(world, provider):
    """An org_admin who has mapped everyone at the provider into `world.group`."""
    api = world.api(world.person("dean", role=Role.ORG_ADMIN))
    assert api.post("/api/v1/claim-mappings", {"value": "everyone", "group": world.group.pk}).status_code == 201
    return api


def take_the_offer(browser):
    [path] = re.findall(r'action="(\S+/join/)"', browser.get(OFFERS).text)
    return Page(browser.post(path, follow=True))


@pytest.mark.parametrize("has_group", [True, False])
def test_an_org_admins_mapping_only_asks_an_outsider(world, provider, browser, dean, has_group):
    elsewhere = world.new_group("Elsewhere")
    outsider = world.person("student", role=Role.MEMBER if has_group else None, group=elsewhere)
    usual, before = world.start(outsider).group, roles()
    for _ in range(2):
        provider.sign_in(browser, groups=["everyone"])
    assert roles() == before
    assert outsider.email not in dean.get("/api/v1/users").text + dean.get("/api/v1/audit-log").text
    assert Notification.objects.filter(user=outsider, title="You can join Vision", path=OFFERS).count() == 1

    assert "Welcome to Vision" in take_the_offer(browser)
    assert roles() == before | {"Vision": "member"}
    assert world.api(outsider).post("/api/v1/sessions", {"name": "next"}).json()["group"] == usual.pk
    provider.sign_in(browser, groups=[])
    assert roles() == before


def test_a_newcomer_is_asked_on_their_first_page(provider, browser, dean):
    assert "Groups that you can join" in Page(provider.sign_in(browser, groups=["everyone"]))
    assert roles() == {}
    take_the_offer(browser)
    assert roles() == {"Vision": "member"}


def test_it_adds_someone_in_the_organization_at_once_and_their_work_stays_where_it_was(world, provider, browser, dean):
    insider = world.person("student", group=(robotics := world.new_group("Robotics", world.organization)))
    world.start(insider)
    provider.sign_in(browser, groups=["everyone"])
    assert roles() == {"Robotics": "member", "Vision": "member"}
    assert world.api(insider).post("/api/v1/sessions", {"name": "next"}).json()["group"] == robotics.pk


def test_an_org_admin_cannot_borrow_a_super_admins_mapping(world, provider, browser, dean):
    body = {"value": "few", "group": world.new_group("Robotics", world.organization).pk}
    mapping = world.api(world.admin).post("/api/v1/claim-mappings", body).json()
    provider.sign_in(browser, "first", email="first@example.org", groups=["few"])
    assert Membership.objects.filter(user__email="first@example.org").exists()
    dean.patch(f"/api/v1/claim-mappings/{mapping['id']}", {"value": "all"})
    provider.sign_in(browser, groups=["all"])
    assert roles() == {}


def test_an_offer_ends_with_its_claim_its_mapping_or_its_day(world, provider, browser, dean):
    with_password(world.person("student", role=None))
    provider.sign_in(browser, groups=["everyone"])
    world.outage(hours=25)
    assert "Sign in with Campus ID again" in take_the_offer(sign_in(student()))
    provider.sign_in(browser, groups=[])
    assert "None just now" in visit(browser, OFFERS)
    provider.sign_in(browser, groups=["everyone"])
    ClaimMapping.objects.all().delete()
    assert "no longer open" in Page(browser.post(f"{OFFERS}{student().claimed_roles.get().pk}/join/", follow=True))
    assert roles() == {}


def test_whoever_left_stays_out_until_they_choose_to_come_back(world, provider, browser):
    ClaimMapping.objects.create(value="students", group=world.group)
    provider.sign_in(browser, groups=["students"])
    memberships.leave(Membership.objects.get())
    for groups in (["students"], [], ["students"]):
        provider.sign_in(browser, groups=groups)
        assert roles() == {}
    take_the_offer(browser)
    assert roles() == {"Vision": "member"}


def test_whoever_was_removed_stays_out_until_the_claim_gives_the_group_anew(world, provider, browser):
    ClaimMapping.objects.create(value="students", group=world.group)
    provider.sign_in(browser, groups=["students"])
    memberships.remove_member(Membership.objects.get(), actor=world.admin)
    provider.sign_in(browser, groups=["students"])
    assert "no longer open" in Page(browser.post(f"{OFFERS}{student().claimed_roles.get().pk}/join/", follow=True))
    assert roles() == {}
    for groups in ([], ["students"]):
        provider.sign_in(browser, groups=groups)
    assert roles() == {"Vision": "member"}


def test_the_upgrade_knows_whose_mappings_are_whose_and_who_has_joined(world, provider, browser, dean):
    world.api(world.admin).post("/api/v1/claim-mappings", {"value": "students", "group": world.group.pk})
    provider.sign_in(browser, groups=["students"])
    ClaimMapping.objects.update(needs_consent=False)
    student().claimed_roles.all().delete()
    import_module("apps.signin.migrations.0006_fill_in_claimed_roles").fill_in(apps, None)
    assert dict(ClaimMapping.objects.values_list("value", "needs_consent")) == {"everyone": True, "students": False}
    memberships.remove_member(student().memberships.get(), actor=world.admin)
    provider.sign_in(browser, groups=["students"])
    assert roles() == {}


def test_a_password_does_not_keep_a_group_that_the_claim_has_taken_away(world, provider, browser, settings, alice):
    ClaimMapping.objects.create(value="students", group=world.new_group("Robotics", world.organization))
    earlier = sign_in(alice)
    provider.sign_in(browser, email=alice.email, groups=["students"])

    by_password = Client()
    assert "come from Campus ID" in Page(submit(by_password, LOGIN, login=alice.email, password=PASSWORD))
    assert "Campus ID, so" not in Page(submit(by_password, LOGIN, login=alice.email, password="a guess"))
    assert not is_signed_in(by_password)
    world.outage(hours=25)
    assert not is_signed_in(earlier)

    provider.sign_in(browser, email=alice.email, groups=[])
    assert is_signed_in(sign_in(alice))


def test_a_password_works_for_the_emergency_admin_and_once_the_provider_is_gone(world, provider, browser, settings):
    ClaimMapping.objects.create(value="students", group=world.group)
    provider.sign_in(browser, groups=["students"])
    assert "come from Campus ID" in visit(browser, "/accounts/password/set/", 403)
    with_password(world.admin)
    provider.sign_in(browser, "admin", email=world.admin.email, groups=["students"])
    assert (world.admin.memberships.count(), is_signed_in(sign_in(world.admin))) == (1, True)
    settings.OIDC_ISSUER = ""
    assert is_signed_in(sign_in(with_password(student())))


def test_a_token_does_not_keep_a_group_that_the_provider_no_longer_confirms(world, provider, browser, alice):
    ClaimMapping.objects.create(value="students", group=world.group)
    provider.sign_in(browser, groups=["students"])
    provider.sign_in(browser, "alice", email=alice.email)
    api, unmapped = world.api(student()), world.api(alice)
    world.outage(days=30)
    assert api.get("/api/v1/groups").status_code == 200
    world.outage(days=1)
    assert api.get("/api/v1/groups").json()["error"]["code"] == "sign_in_required"
    assert unmapped.get("/api/v1/groups").status_code == 200
    provider.sign_in(browser, groups=[])
    assert api.get("/api/v1/groups").json()["results"] == []


# With an authenticator app


def test_a_person_without_a_password_enrols_and_no_token_is_kept_at_any_step(world, provider, browser):
    def assert_no_token():
        kept = str([row.get_decoded() for row in BrowserSession.objects.all()])
        assert not re.search(r"token'|eyJ[\w-]+\.eyJ", kept)
        assert not SocialToken.objects.exists()
        assert not SocialAccount.objects.exists()

    provider.sign_in(browser)
    phone = enrol(world, browser)
    assert "Enter your code" in Page(provider.sign_in(browser, path=f"{LOGIN}?next=/tokens/"))
    assert not is_signed_in(browser)
    assert_no_token()
    assert "API tokens" in Page(enter(browser, phone.code()))
    assert_no_token()


def test_an_admin_made_by_claims_must_enrol(world, provider, browser, settings):
    settings.REQUIRE_ADMIN_TOTP = True
    ClaimMapping.objects.create(value="tutors", group=world.group, role=Role.GROUP_ADMIN)
    assert provider.sign_in(browser, groups=["tutors"]).redirect_chain[-1][0] == ENROL


# Single sign-on only


def test_a_person_without_a_password_can_set_one_unless_passwords_are_off(provider, browser, settings):
    provider.sign_in(browser)
    assert "Set a password" in visit(browser, "/accounts/password/change/", follow=True)
    settings.SSO_ONLY = True
    assert "password" not in visit(browser, "/tokens/")
    for path in ("/accounts/password/change/", "/accounts/password/set/"):
        answer = browser.post(path, {"password1": PASSWORD, "password2": PASSWORD})
        assert "everyone signs in with Campus ID" in Page(answer, 403)
    assert not student().has_usable_password()


def test_setting_a_first_password_takes_a_recent_sign_in(world, provider, browser):
    answers = {"password1": PASSWORD, "password2": PASSWORD}
    provider.sign_in(browser)
    world.outage(minutes=16)
    assert "Sign in again" in Page(browser.post("/accounts/password/set/", answers))
    assert not is_signed_in(sign_in(student()))
    provider.sign_in(browser)
    browser.post("/accounts/password/set/", answers)
    assert is_signed_in(sign_in(student()))


def test_only_the_emergency_admin_has_a_password_and_it_works_with_the_provider_down(world, settings, down, alice):
    settings.SSO_ONLY, settings.OIDC_ISSUER = True, down
    root = world.person("root")
    User.objects.filter(pk=root.pk).update(is_super_admin=True)
    assert [is_signed_in(sign_in(user)) for user in (alice, root)] == [False, False]

    browser = sign_in(with_password(world.admin))
    assert browser.get("/admin/").status_code == 200
    assert "Change password" in visit(browser, "/accounts/password/change/")
    settings.EMERGENCY_ADMIN_EMAIL = alice.email  # Who is no super_admin.
    assert not is_signed_in(sign_in(alice))


def test_resets_and_sign_up_are_off_too(world, provider, browser, settings, alice, mailoutbox):
    submit(browser, RESET, email=alice.email)
    earlier_link = re.search(r"http://testserver(\S+)", mailoutbox.pop().body)[1]
    settings.SSO_ONLY = True
    assert "That link no longer works" in visit(browser, earlier_link, follow=True)
    assert "first sign in with Campus ID" in visit(browser, "/accounts/signup/")
    for user in (alice, world.admin):
        submit(browser, RESET, email=user.email)
    assert [mail.to for mail in mailoutbox] == [[world.admin.email]]


def test_the_provider_cannot_take_away_the_emergency_admins_address(world, provider, browser, settings):
    settings.SSO_ONLY = True
    with_password(world.admin)
    for email in (world.admin.email, "renamed@example.org"):
        provider.sign_in(browser, email=email)
    assert is_signed_in(sign_in(world.admin))


def test_someone_held_on_the_password_page_is_let_go_when_passwords_are_turned_off(world, provider, settings, alice):
    assign_password(alice, PASSWORD, actor=world.admin)
    browser = sign_in(alice)
    settings.SSO_ONLY = True
    assert "Continue with Campus ID" in visit(browser, "/", follow=True)
