import codecs
import json
import subprocess
import sys
import traceback
from contextlib import suppress

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from apps.runtimes.kubernetes.kubeconfig import MAX_KUBECONFIG_BYTES, rebuild
from apps.runtimes.protocol import Rejected
from tests.runtimes.kubernetes.credentials import CLIENT_CERTIFICATE, SERVER, TOKEN, document, encoded

pytestmark = pytest.mark.embedded

PLAIN = yaml.safe_dump(document())
FLATTEN = "kubectl config view --minify --flatten"


def rebuilt(raw, **options):
    return json.loads(rebuild(raw, **options).text)


def refusal(raw, **options):
    with pytest.raises(Rejected) as caught:
        rebuild(raw, **options)
    assert TOKEN not in "".join(traceback.format_exception(caught.value))
    return str(caught.value)


def two_contexts(current):
    lab, prod = document(), document(name="prod", cluster={"server": "https://prod.test"})
    lab["users"][0]["user"] = {"exec": {"command": "login"}}
    merged = {key: lab[key] + prod[key] for key in ("contexts", "clusters", "users")}
    return json.dumps(merged | {"current-context": current})


@pytest.mark.parametrize(
    "raw",
    [
        pytest.param(PLAIN, id="yaml"),
        pytest.param(json.dumps(document(), indent="\t"), id="json with tabs"),
        pytest.param(PLAIN.replace("\n", "\r\n"), id="crlf"),
        pytest.param("\ufeff" + PLAIN, id="bom in text"),
        pytest.param(json.dumps(document()).encode("utf-8-sig"), id="bom in bytes"),
        pytest.param(codecs.BOM_UTF16_LE + PLAIN.replace("\n", "\r\n").encode("utf-16-le"), id="powershell"),
        pytest.param(codecs.BOM_UTF16_BE + PLAIN.encode("utf-16-be"), id="utf-16 big endian"),
        pytest.param(f"# Zürich\n{PLAIN}".encode("cp1252"), id="comment in a windows code page"),
        pytest.param(PLAIN.replace("current-context: lab", "current-context: ''"), id="no current context"),
        pytest.param(PLAIN.replace(" lab", " 2024"), id="names that look like numbers"),
        pytest.param(yaml.safe_dump(document(user={"token": TOKEN, "exec": None})), id="null exec"),
        pytest.param(yaml.safe_dump(document(cluster={"extensions": [{"name": "x"}]})), id="unknown keys"),
    ],
)
def test_the_same_kubeconfig_is_rebuilt_the_same_however_it_was_saved(raw):
    assert rebuilt(raw) == document(name="gshare")


def test_every_allowed_key_is_kept_and_a_second_rebuild_changes_nothing():
    cluster = {
        "server": "https://rancher.test/k8s/clusters/c-m-4x9",
        "tls-server-name": "kubernetes",
        "proxy-url": "http://bastion.test:3128",
    }

    result = rebuild(yaml.safe_dump(document(cluster=cluster, user=CLIENT_CERTIFICATE)))

    assert result.server == "https://rancher.test/k8s/clusters/c-m-4x9"
    assert json.loads(result.text) == document(name="gshare", cluster=cluster, user=CLIENT_CERTIFICATE)
    assert rebuild(result.text) == result


def test_repr_holds_no_credential():
    assert TOKEN not in repr(rebuild(PLAIN))


@pytest.mark.parametrize(("current", "asked_for"), [("prod", ""), ("lab", "prod")])
def test_only_the_chosen_context_is_examined_and_kept(current, asked_for):
    expected = document(name="gshare", cluster={"server": "https://prod.test"})

    assert rebuilt(two_contexts(current), context=asked_for) == expected


@pytest.mark.parametrize(("current", "asked_for"), [("", ""), ("gone", ""), ("prod", "mistyped")])
def test_contexts_are_listed_when_none_is_clearly_chosen(current, asked_for):
    assert "Choose one of: lab, prod." in refusal(two_contexts(current), context=asked_for)


@pytest.mark.parametrize(
    ("user", "advice"),
    [
        ({"exec": {"command": "aws"}}, "kubectl create token"),
        ({"auth-provider": {"name": "gcp"}}, "kubectl create token"),
        ({"tokenFile": "token.txt"}, "kubectl create token"),
        ({"as": "viewer"}, "kubectl create token"),
        ({"client-certificate": "client.crt"}, FLATTEN),
        ({"client-key": "client.key"}, FLATTEN),
    ],
)
def test_user_that_runs_or_reads_something_is_refused_with_the_way_out(user, advice):
    message = refusal(yaml.safe_dump(document(user=user | {"token": TOKEN})))

    assert f"`{next(iter(user))}`" in message
    assert advice in message


@pytest.mark.parametrize(
    ("cluster", "expected"),
    [
        ({"certificate-authority": "ca.crt"}, FLATTEN),
        ({"insecure-skip-tls-verify": True}, "--embed-certs"),
        ({"server": ""}, "has no `server`"),
        ({"server": "http://api.test"}, "must look like https://"),
        ({"server": "api.test:6443"}, "must look like https://"),
        ({"server": "https://api.test:port"}, "must look like https://"),
        ({"server": "https://[::1"}, "must look like https://"),
        ({"server": "https://api.test/?watch=1"}, "must look like https://"),
        ({"server": f"https://me:{TOKEN}@api.test"}, "must not hold a user name"),
        ({"server": ["https://api.test"]}, "`server` must be text"),
        ({"proxy-url": f"socks5://me:{TOKEN}@bastion.test"}, "`proxy-url` must look like"),
        ({"certificate-authority-data": "DATA+OMITTED"}, "masked by kubectl"),
        ({"certificate-authority-data": "not base64!"}, "not base64"),
        ({"certificate-authority-data": encoded("hello")}, "not a PEM certificate"),
    ],
)
def test_unusable_cluster_is_refused(cluster, expected):
    assert expected in refusal(yaml.safe_dump(document(cluster=cluster)))


@pytest.mark.parametrize(
    ("user", "expected"),
    [
        ({}, "neither a token nor a client certificate"),
        ({"username": "admin", "password": TOKEN}, "neither a token nor a client certificate"),
        ({"token": "REDACTED"}, "masked by kubectl"),
        ({"token": f"{TOKEN}\r\nHost: other"}, "line break"),
        (CLIENT_CERTIFICATE | {"client-key-data": ""}, "unencrypted PEM key of its"),
        (CLIENT_CERTIFICATE | {"client-key-data": encoded(SERVER.key)}, "unencrypted PEM key of its"),
    ],
)
def test_unusable_credential_is_refused(user, expected):
    assert expected in refusal(yaml.safe_dump(document(user=user)))


MERGE_BOMB = "a0: &a0 {k: v}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60))


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        pytest.param("", "not a kubeconfig", id="empty"),
        pytest.param("~/.kube/config", "not a kubeconfig", id="a path"),
        pytest.param(b"\x1f\x8b\x08\x00\xff\xfe\x01", "not valid YAML or JSON", id="binary"),
        pytest.param(b"\x00\xff\xfe\x01", "not a kubeconfig", id="binary that looks like UTF-16"),
        pytest.param("\ud800", "not a kubeconfig", id="lone surrogate"),
        pytest.param("[" * 100_000, "not valid YAML or JSON", id="deep json"),
        pytest.param("- " * 100_000, "not valid YAML or JSON", id="deep yaml"),
        pytest.param("9" * 10_000, "not valid YAML or JSON", id="huge number"),
        pytest.param(MERGE_BOMB, "not a kubeconfig", id="aliases"),
        pytest.param("contexts: &loop [*loop]", "not valid YAML or JSON", id="alias of itself"),
        pytest.param(f"users:\n  token: {TOKEN}: x", "(line 2)", id="mistake beside a secret"),
        pytest.param(PLAIN.replace("user: lab", "user: nobody"), "does not define the user", id="no user"),
        pytest.param(PLAIN + "- {name: lab, user: {}}", "two users with the same name", id="two users"),
        pytest.param(PLAIN.ljust(MAX_KUBECONFIG_BYTES + 1), "larger than 1024 KiB", id="too large"),
    ],
)
def test_junk_is_refused_in_a_sentence(raw, expected):
    assert expected in refusal(raw)


def test_kubeconfig_of_exactly_the_size_limit_is_accepted():
    assert rebuild(json.dumps(document()).ljust(MAX_KUBECONFIG_BYTES)).server == "https://api.test:6443"


def slots(tree):
    """Yield every place in a JSON document, as its container and key."""
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from slots(value)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    choices=st.data(),
    junk=st.recursive(
        st.none() | st.booleans() | st.integers() | st.text(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
        max_leaves=3,
    ),
)
def test_junk_in_any_field_never_crashes(choices, junk):
    damaged = document(cluster={"proxy-url": "", "tls-server-name": ""}, user={"token": ""} | CLIENT_CERTIFICATE)
    places = list(slots(damaged))
    container, key = places[choices.draw(st.integers(0, len(places) - 1))]
    container[key] = junk

    with suppress(Rejected):
        assert rebuild(json.dumps(damaged)).server.startswith("https://")


def test_reading_a_kubeconfig_does_not_import_the_slow_client_library():
    code = "import sys; from apps.runtimes.kubernetes import config, kubeconfig; print(*sys.modules)"

    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert "kubernetes" not in modules


def test_server_can_be_replaced_and_the_credential_stays():
    moved = rebuild(PLAIN, server="https://moved.test:6443/")

    assert moved.server == "https://moved.test:6443"
    assert moved.text == rebuild(PLAIN).text.replace("api.test", "moved.test")


@pytest.mark.parametrize("server", ["http://moved.test", "https://me:pw@moved.test", "https://moved .test", " "])
def test_replacement_server_is_checked_like_one_in_a_file(server):
    assert "`server`" in refusal(PLAIN, server=server)
