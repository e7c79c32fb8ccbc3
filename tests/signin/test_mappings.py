import pytest

from apps.accounts.models import Organization, Role
from apps.accounts.services import personal_group
from apps.audit.models import AuditEntry
from apps.signin.models import MAX_MAPPINGS_PER_SCOPE, ClaimMapping
from tests.pages.reading import Page, count_queries, submit, visit

pytestmark = pytest.mark.embedded

API = "/api/v1/claim-mappings"


@pytest.fixture
def dean(world):
    return world.person("dean", role=Role.ORG_ADMIN)


@pytest.fixture
def path(world):
    return f"/manage/{world.organization.pk}/sso/"


def test_an_org_admin_adds_and_deletes_a_mapping_and_a_second_click_adds_none(world, dean, path):
    browser = world.signed_in(dean)
    page = visit(browser, path)
    assert "No mappings yet" in page
    for _ in range(2):
        added = Page(browser.post(path, page.answers | {"value": "<b>cs-101", "group": world.group.pk}, follow=True))
    assert "<b>cs-101 Member of Vision" in added

    link = next(link for link in added.values_of("href") if "/delete/" in link)
    assert "only through it leave" in visit(browser, link)
    assert browser.post(link).url == path
    entries = AuditEntry.objects.filter(group_id=world.group.pk, actor_id=dean.pk)
    assert sorted(entries.values_list("action", flat=True)) == ["claimmapping.create", "claimmapping.delete"]


def test_a_mistake_is_explained_and_the_answers_kept(world, dean, path):
    browser = world.signed_in(dean)
    submit(browser, path, value="deans", role="org_admin")
    for answers, words in [
        ({"role": "org_admin"}, "already mapped"),
        ({"role": "member"}, "every other role takes one"),
        ({"role": "org_admin", "group": world.group.pk}, "takes no group"),
        ({"role": "super_admin"}, "Select a valid choice"),
        ({"group": world.new_group("Sales").pk}, "Select a valid choice"),
    ]:
        page = Page(submit(browser, path, value="deans", **answers))
        assert (words in page, page.answers["value"]) == (True, "deans")
    assert ClaimMapping.objects.get().organization == world.organization


def test_the_page_shows_only_its_scope_at_a_cost_that_does_not_grow(world, dean, path):
    browser = world.signed_in(world.admin)
    ClaimMapping.objects.create(value="theirs", group=world.new_group("Sales"))
    ClaimMapping.objects.create(value="ours", group=world.group)
    cost = count_queries(browser, path)
    ClaimMapping.objects.bulk_create(ClaimMapping(value=f"z{number}", group=world.group) for number in range(30))
    page = visit(browser, path)
    assert ("ours" in page, "theirs" in page, count_queries(browser, path)) == (True, False, cost)


def test_the_api_creates_once_changes_and_deletes(world, dean):
    api, body = world.api(dean), {"value": "cs-101", "group": world.group.pk}
    first, second = (api.post(API, body, headers={"Idempotency-Key": "key"}).json() for _ in range(2))
    assert (first, first["role"]) == (second, "member")
    assert api.patch(f"{API}/{first['id']}", {"role": "guest"}).json()["role"] == "guest"
    assert api.patch(f"{API}/{first['id']}", {"group": world.new_group("Sales").pk}).status_code == 400
    assert api.delete(f"{API}/{first['id']}").status_code == 204


def test_the_api_refuses_what_makes_no_sense_or_reaches_too_far(world, dean, alice):
    other = Organization.objects.create(name="Company")
    for body in [
        {},
        {"group": world.group.pk, "role": "super_admin"},
        {"group": world.group.pk, "role": "org_admin"},
        {"group": world.group.pk, "value": "x" * 256},
        {"organization": world.organization.pk},
        {"organization": other.pk, "role": "org_admin"},
    ]:
        assert world.api(dean).post(API, {"value": "x"} | body).status_code == 400, body
    assert world.api(world.admin).post(API, {"value": "x", "group": personal_group(alice).pk}).status_code == 400


def test_a_group_without_an_organization_is_mapped_by_a_super_admin_only(world):
    lead = world.person("lead", role=Role.GROUP_ADMIN, group=(group := world.new_group("Sales")))
    answers = [world.api(user).post(API, {"value": "x", "group": group.pk}) for user in (lead, world.admin)]
    assert [answer.status_code for answer in answers] == [403, 201]


def test_a_group_has_a_limited_number_of_mappings(world, dean):
    full = (ClaimMapping(value=str(number), group=world.group) for number in range(MAX_MAPPINGS_PER_SCOPE))
    ClaimMapping.objects.bulk_create(full)
    answer = world.api(dean).post(API, {"value": "more", "group": world.group.pk})
    assert answer.json()["error"]["code"] == "limit_reached"
