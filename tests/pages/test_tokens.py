import re
from datetime import timedelta

import pytest

from apps.accounts import services
from apps.accounts.models import ApiToken
from apps.core import secret_store
from apps.core.models import IdempotencyKey
from tests.pages.reading import Page, count_queries, submit, visit
from tests.support.world import START

pytestmark = pytest.mark.embedded

TOKENS = "/tokens/"


def secret_in(response):
    return re.search(r"gshare_[\w-]{43}", response.text)[0]


def use(client, secret):
    return client.get("/api/v1/users/me", headers={"Authorization": f"Bearer {secret}"}).status_code


def test_a_new_token_works_for_as_long_as_was_asked(client):
    response = submit(client, TOKENS, name="laptop", days="7")
    secret = secret_in(response)
    assert f'curl -H "Authorization: Bearer {secret}" http://127.0.0.1:8000/api/v1/sessions' in Page(response)
    assert use(client, secret) == 200
    assert ApiToken.objects.get().expires_at == START + timedelta(days=7)
    assert "laptop Active Last used 10 Mar 2030, 09:00:00 UTC" in visit(client, TOKENS)


def test_a_token_is_shown_once_and_kept_nowhere(client):
    response = submit(client, TOKENS, name="laptop")
    secret = secret_in(response)
    assert "no-store" in response["Cache-Control"]
    assert "messages" not in response.cookies
    assert secret not in str(dict(client.session))
    assert secret not in secret_store.decrypt(IdempotencyKey.objects.get().encrypted_answer)
    assert secret not in client.get(TOKENS).text


def test_a_reload_neither_mints_another_nor_shows_it_again(client):
    answers = visit(client, TOKENS).answers | {"name": "laptop"}
    secret = secret_in(client.post(TOKENS, answers))
    page = Page(client.post(TOKENS, answers, follow=True))
    assert "already created" in page
    assert secret not in page
    assert ApiToken.objects.count() == 1


def test_the_form_beside_a_new_token_makes_a_second(client):
    page = Page(submit(client, TOKENS, name="laptop"))
    client.post(TOKENS, page.answers | {"name": "laptop"})
    assert ApiToken.objects.count() == 2


@pytest.mark.parametrize(
    ("answers", "complaint"), [({"name": ""}, "required"), ({"name": "ci", "days": "9999"}, "Select a valid choice")]
)
def test_bad_answers_make_no_token(client, answers, complaint):
    assert complaint in Page(submit(client, TOKENS, **answers))
    assert not ApiToken.objects.exists()


def test_the_limit_on_tokens_is_explained_and_the_name_kept(client, monkeypatch):
    monkeypatch.setattr(services, "MAX_TOKENS_PER_PERSON", 1)
    submit(client, TOKENS, name="first")
    page = Page(submit(client, TOKENS, name="second"))
    assert "Revoke one first." in page
    assert page.answers["name"] == "second"


def test_revoking_asks_first_and_then_stops_the_token(alice, client):
    token, secret = services.issue_token(alice, name="laptop", actor=alice)
    path = f"{TOKENS}{token.pk}/revoke/"
    assert "Revoke “laptop”?" in visit(client, path)
    assert use(client, secret) == 200
    assert "laptop Revoked" in Page(client.post(path, follow=True))
    assert use(client, secret) == 401


def test_an_expired_token_says_so(world, alice, client):
    services.issue_token(alice, name="laptop", days=1, actor=alice)
    world.outage(days=2)
    assert "laptop Expired Never used" in visit(client, TOKENS)


def test_a_super_admin_lists_only_their_own(world, alice):
    services.issue_token(alice, name="laptop", actor=alice)
    assert "No tokens yet" in visit(world.signed_in(world.admin), TOKENS)


def test_more_tokens_take_no_more_queries(alice, client):
    services.issue_token(alice, name="first", actor=alice)
    few = count_queries(client, TOKENS)
    services.issue_token(alice, name="second", actor=alice)
    assert count_queries(client, TOKENS) == few
