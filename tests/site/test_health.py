from django.db import OperationalError, connection


def test_healthz_touches_neither_database_nor_redis(client, redis_is_down):
    """Without the `db` fixture, any query fails the test."""
    client.cookies["gshare8000_session"] = "would-be-looked-up"
    assert client.get("/healthz", headers={"Host": "pod-address:8000"}).status_code == 200


def test_readyz_names_redis_when_it_is_down_and_stays_in_service(db, client, redis_is_down):
    response = client.get("/readyz")
    assert (response.status_code, response.json()) == (200, {"database": "ok", "redis": "unavailable"})


def test_readyz_names_the_database_when_it_is_down(db, client):
    def refuse(*_):
        raise OperationalError

    with connection.execute_wrapper(refuse):
        response = client.get("/readyz")
    assert (response.status_code, response.json()["database"]) == (503, "unavailable")


def test_prometheus_scrapes_with_a_token_of_its_own(db, client, settings):
    assert client.get("/metrics", headers={"Authorization": "Bearer "}).status_code == 401
    settings.METRICS_TOKEN = "for-prometheus"
    assert b"django_http_requests" in client.get("/metrics", headers={"Authorization": "Bearer for-prometheus"}).content
