"""What all endpoints share."""

import pytest
import requests
import schemathesis
from drf_spectacular.drainage import GENERATOR_STATS
from drf_spectacular.validation import validate_schema

from apps.accounts.models import ApiToken, Organization
from apps.core.api.schema_view import document
from apps.core.models import IdempotencyKey
from apps.sessions.models import Session
from tests.support.world import micros, wallet

pytestmark = pytest.mark.quick

KEY = {"Idempotency-Key": "first try"}


@pytest.fixture
def api(world):
    return world.api(world.admin)


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "code"),
    [
        ("GET", "/api/v1/nothing", "", 404, "not_found"),
        ("GET", "/api/v1/sessions/", "", 404, "not_found"),
        ("GET", "/api/v1/sessions/%00", "", 404, "not_found"),
        ("GET", f"/api/v1/sessions/ses_{'0' * 26}", "", 404, "not_found"),
        ("GET", "/api/v1/sessions?state=asleep", "", 400, "invalid"),
        ("GET", "/api/v1/sessions?owner=%00", "", 400, "invalid"),
        ("GET", "/api/v1/users?is_active=no", "", 400, "invalid"),
        ("GET", "/api/v1/nodes?present=null", "", 400, "invalid"),
        ("GET", "/api/v1/sessions?limit=201", "", 400, "invalid"),
        ("GET", "/api/v1/sessions?after=7", "", 400, "invalid"),
        ("PUT", "/api/v1/sessions", "{}", 405, "method_not_allowed"),
        ("POST", "/api/v1/sessions", "{", 400, "parse_error"),
        ("POST", "/api/v1/sessions", "[]", 400, "parse_error"),
        ("POST", "/api/v1/sessions", '{"name": NaN}', 400, "parse_error"),
        ("POST", "/api/v1/sessions", '{"name": "\\ud800", "\\ud800": 1}', 400, "invalid"),
        pytest.param("POST", "/api/v1/sessions", "[" * 100_000, 400, "parse_error", id="deep"),
    ],
)
def test_every_error_has_one_shape(api, method, path, body, status, code):
    response = api.generic(method, path, body, content_type="application/json")
    error = response.json()["error"]
    assert (response.status_code, error["code"]) == (status, code)
    assert set(error) == {"code", "message", "details", "request_id"}
    assert error["request_id"] == response["X-Request-Id"]


def test_following_next_gives_each_row_once_although_rows_are_added(world, alice):
    expected = [world.create(alice).pk for _ in range(5)][::-1]
    api, url, seen = world.api(alice), "/api/v1/sessions?limit=2", []
    while url:
        page = api.get(url).json()
        url, seen = page["next"], seen + [row["id"] for row in page["results"]]
        world.create(alice)
    assert seen == expected


def test_a_repeated_grant_pays_once(api, alice):
    path = f"/api/v1/wallets/{wallet(alice).pk}/grant"
    first, second = (api.post(path, {"amount": "5"}, headers=KEY) for _ in range(2))
    assert first.json() == second.json()
    assert wallet(alice).balance_micros == micros(105)
    assert api.post(path, {"amount": "6"}, headers=KEY).json()["error"]["code"] == "idempotency_key_reused"


def test_a_key_belongs_to_its_caller_and_lasts_a_day(world, api, alice):
    for client in (api, world.api(alice)):
        client.post("/api/v1/sessions", {"name": "x"}, headers=KEY)
    world.outage(hours=24, seconds=1)
    world.run_task("apply_retention")
    api.post("/api/v1/sessions", {"name": "x"}, headers=KEY)
    assert Session.objects.count() == 3


def test_a_refused_request_can_be_sent_again_with_its_key(world):
    carol = world.person("carol", balance=0)
    api, body = world.api(carol), {"name": "x", "gpu": {"offering": world.a100.pk, "count": 1}}
    assert api.post("/api/v1/sessions", body, headers=KEY).status_code == 402
    world.grant(carol, 5)
    assert api.post("/api/v1/sessions", body, headers=KEY).status_code == 201


def test_a_kept_answer_does_not_hold_a_token_in_plain_text(api):
    first, second = (api.post("/api/v1/tokens", {"name": "ci"}, headers=KEY).json() for _ in range(2))
    assert first == second
    assert ApiToken.objects.filter(name="ci").count() == 1
    assert first["token"] not in str(list(IdempotencyKey.objects.values()))


def test_an_overlong_key_is_refused(api):
    assert api.post("/api/v1/organizations", {"name": "x"}, headers={"Idempotency-Key": "k" * 201}).status_code == 400
    assert not Organization.objects.filter(name="x").exists()


def test_the_schema_is_valid_and_needs_no_guessing(client, db):
    GENERATOR_STATS.reset()
    document.cache_clear()
    schema = client.get("/api/v1/schema?format=json").json()
    validate_schema(schema)
    assert not GENERATOR_STATS
    operations = [operation for path in schema["paths"].values() for operation in path.values()]
    assert [each["operationId"] for each in operations if not each.get("description")] == []
    assert "Idempotency-Key" in [each["name"] for each in schema["paths"]["/api/v1/sessions"]["post"]["parameters"]]


@pytest.mark.embedded
def test_blank_values_in_answers_are_as_the_schema_says(api):
    schema = schemathesis.openapi.from_dict(api.get("/api/v1/schema?format=json").json())
    for path, blank in (("/api/v1/clusters", "prometheus_matcher"), ("/api/v1/nodes", "drain_mode")):
        answer = api.get(path)
        assert answer.json()["results"][0][blank] == ""
        headers = {"content-type": ["application/json"]}
        request = requests.Request("GET", f"http://testserver{path}").prepare()
        schema[path]["GET"].validate_response(schemathesis.Response(200, headers, answer.content, request, 0, False))
