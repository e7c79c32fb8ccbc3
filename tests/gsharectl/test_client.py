"""The Python client, apart from the command line."""

import pkgutil
from importlib import import_module
from types import UnionType
from typing import get_args, get_origin, get_type_hints, is_typeddict

import pytest
from drf_spectacular.generators import SchemaGenerator

import gsharectl.client
from apps.sessions.models import Job, Session
from gsharectl import Client, Exit, Failure, credentials

pytestmark = pytest.mark.embedded

JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array", dict: "object"}


@pytest.fixture
def client(site, token):
    return Client(site.url, token)


def test_a_job_is_run_and_followed_without_a_word_printed(client, site, world, time, capsys):
    def finish():
        world.settle()
        world.lab.pod_of(session := Session.objects.get()).output += "done\n"
        world.lab.finish(session, 3)
        world.advance(seconds=1)

    site.fail("POST", 502)
    job = client.jobs.run(["python", "train.py"], gpu=0.29, model="a100", name="train")
    time.events, seen = [finish], []
    assert "".join(client.jobs.logs(job, follow=True, on_wait=seen.append)) == "done\n"
    assert (client.jobs.wait("train")["exit_code"], seen[0]["phase"]) == (3, "starting")
    assert client.jobs.size(job)["gpu"]["share"] == 0.29
    assert capsys.readouterr() == ("", "")


def test_waiting_on_an_old_answer_looks_afresh(client):
    paused = client.sessions.wait(client.sessions.pause(client.sessions.start("thesis")))
    client.sessions.resume(paused, gpu="1/2")
    assert (paused["state"], client.sessions.wait(paused)["state"]) == ("paused", "running")


def test_a_mistyped_option_is_refused_before_anything_is_sent(client, site):
    with pytest.raises(TypeError, match="no option 'gpus'"):
        client.jobs.run(["true"], gpus=1)
    with pytest.raises(Failure) as failure:
        client.sessions.start("x", gpu=1.5)
    assert (failure.value.status, site.requests, Job.objects.count()) == (Exit.USAGE, [], 0)


def test_unsharing_ends_just_what_is_picked_and_an_empty_list_picks_nothing(client, world, alice):
    session, others = world.start(alice), [world.person(name).email for name in ("bob", "carol")]
    client.shares.add(session.pk, port=8000, emails=others)
    client.shares.add(session.pk, port=8000, whole_group=True)
    with pytest.raises(Failure, match="Give some addresses"):
        client.shares.remove(session.pk, emails=[])
    client.shares.remove(session.pk, emails=others[:1], whole_group=True)
    assert [share["email"] for share in client.shares.list(session.pk)] == others[1:]


def test_a_token_that_was_not_given_goes_only_to_its_own_address(site, token, monkeypatch):
    credentials.save(site.url, token)
    assert Client().account.me()["email"] == Client(site.url).account.me()["email"] == "alice@example.org"
    monkeypatch.setenv("GSHARE_URL", site.url)
    monkeypatch.setenv("GSHARE_TOKEN", token)
    with pytest.raises(Failure, match="stored token is for"):
        Client(f"{site.url}/another")
    with pytest.raises(Failure, match="not a token"):
        Client(site.url, "")


def test_the_types_say_what_the_api_gives():
    schemas = SchemaGenerator().get_schema(public=True)["components"]["schemas"]
    modules = [
        import_module(f"gsharectl.client.{each.name}") for each in pkgutil.iter_modules(gsharectl.client.__path__)
    ]
    kinds = {kind for module in modules for kind in vars(module).values() if is_typeddict(kind) and kind.__total__}
    kinds = {kind for kind in kinds if kind.__name__ in schemas}
    assert {"Session", "Job", "JobSize", "Volume", "Disk", "Capacity"} <= {kind.__name__ for kind in kinds}
    wrong = []
    for kind in kinds:
        for name, hint in get_type_hints(kind).items():
            field = schemas[kind.__name__]["properties"].get(name)
            first, *others = get_args(hint) if isinstance(hint, UnionType) else [hint]
            json_type = JSON_TYPES.get(get_origin(first) or first)
            is_right = (
                field and (others or not field.get("nullable")) and json_type in (None, field.get("type", json_type))
            )
            if not is_right:
                wrong.append(f"{kind.__name__}.{name}: {hint}, but {field}")
    assert wrong == []
