"""Answers that real providers give, and that the one in the other tests cannot."""

import pytest

from apps.signin import claims

pytestmark = [pytest.mark.embedded, pytest.mark.quick]

TOKEN = {"iss": "https://id.example.org", "sub": "1"}


@pytest.mark.parametrize(
    ("name", "said", "groups"),
    [
        ("groups", {"groups": "only"}, {"only"}),
        ("groups", {"groups": ["a", 7, None, {"id": 1}, "nul\0", "x" * 256]}, {"a", "7"}),
        ("groups", {"groups": {"a": True}}, None),
        ("groups", {"groups": [{"name": "a"}]}, None),
        ("groups", {"groups": []}, set()),
        ("groups", {"hasgroups": True}, None),
        ("realm_access.roles", {"realm_access": {"roles": ["a"]}}, {"a"}),
        ("https://example.org/groups", {"https://example.org/groups": ["a"]}, {"a"}),
    ],
)
def test_groups_are_read_from_either_document_in_any_usual_shape(settings, name, said, groups):
    settings.OIDC_GROUPS_CLAIM = name
    assert claims.read(TOKEN | said, {"sub": "1"}).groups == claims.read(TOKEN, said).groups == groups


def test_an_address_is_vouched_for_only_by_a_document_that_names_it():
    token = TOKEN | {"email": "a@example.org", "email_verified": "true"}
    assert claims.read(token, {"email": "A@example.org"}).is_vouched_for
    assert not claims.read(token, {"email": "b@example.org"}).is_vouched_for


def test_what_does_not_fit_is_dropped_or_cut():
    read = claims.read(TOKEN, {"email": "DOMAIN\\login", "name": "n" * 200})
    assert (read.email, read.name) == ("", "n" * 100)


def test_user_info_about_someone_else_is_refused():
    with pytest.raises(ValueError, match="subject"):
        claims.read(TOKEN, {"sub": "2"})


def test_a_null_in_the_user_info_does_not_hide_the_groups_in_the_token():
    assert claims.read(TOKEN | {"groups": ["a"]}, {"sub": "1", "groups": None}).groups == {"a"}


@pytest.mark.parametrize("email", ["\N{KELVIN SIGN}im@example.org", "kim@\N{KELVIN SIGN}.example.org"])
def test_an_address_that_only_looks_like_another_is_not_taken_for_it(email):
    assert claims.read(TOKEN, {"email": email, "email_verified": True}).email == ""


def test_text_that_no_database_can_store_is_dropped():
    read = claims.read(TOKEN, {"email": "a@\ud83d.example.org", "name": "Cut \ud83d", "groups": ["a", "\ud83d"]})
    assert (read.email, read.name, read.groups) == ("", "", {"a"})
