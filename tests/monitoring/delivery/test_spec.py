import json
import re

import pytest
import yaml
from django.core.exceptions import ValidationError
from hypothesis import given, settings
from hypothesis import strategies as st

from apps.monitoring.delivery import documents
from apps.monitoring.delivery.spec import parse
from tests.monitoring.delivery.definition import FOLDER, SPEC_SCHEMA, paths_in, paths_of
from tests.monitoring.delivery.scene import SERVICE, spec

pytestmark = [pytest.mark.embedded, pytest.mark.quick]

RULES = [
    {"sourceLabels": ["a"], "separator": "-", "regex": "(.+)", "targetLabel": "b", "replacement": "$1"},
    {"action": "HashMod", "sourceLabels": ["a"], "targetLabel": "shard", "modulus": 4},
]
TO_REPLICAS = {
    "source": "vision",
    "labelSelectors": {"job": "train"},
    "metricIsolation": True,
    **spec(
        *("up", "gpu_.*", '{job="x"}'),
        enabled=True,
        interval="1m30s",
        extraLabels={"team": "é"},
        honorLabels=True,
        target={"type": "prometheus"},
        prometheus=SERVICE | {"servicePort": 80, "targetNamespace": "ours"},
        metricRelabelings=RULES,
    ),
}
LOGIN = {"username": "vision", "passwordSecret": {"name": "login", "key": "word"}}
TO_URL = spec("up", remoteWrite={"url": "https://x.test/a", "basicAuth": LOGIN, "headers": {"X-Key": "(hidden)"}})
EXAMPLE = (FOLDER / "tenant-prometheus.yaml").read_text()


def rule(**fields):
    return spec("up", metricRelabelings=[fields])


def to_url(url="https://x.test", **fields):
    return spec("up", remoteWrite={"url": url, **fields})


def test_every_field_of_the_definition_is_read():
    assert [parse(each).document for each in (TO_REPLICAS, TO_URL)] == [TO_REPLICAS, TO_URL]
    defined = {re.sub(r"\.target(?=\.\w+\.)", "", path) for path in paths_of(SPEC_SCHEMA)}
    assert {path for path in defined if "pushgateway" not in path} == paths_in([TO_REPLICAS, TO_URL])


@pytest.mark.parametrize(
    ("document", "words"),
    [
        ({"metircs": []}, "spec.metircs: There is no such field. Did you mean metrics?"),
        ({"metrics": []}, "spec.metrics: List at least one"),
        ({"metrics": "up"}, "spec.metrics: Give a list"),
        (spec(*["up"] * 201), "spec.metrics: Give a list of at most 200"),
        (spec(*[f'{{a="{number}"}}' for number in range(31)]), "at most 30 selectors"),
        (spec("up", {'job="x"': ""}), "spec.metrics[1]: Give text. In YAML, put it in quotes."),
        (spec(*[rf"\pL{{{count}}}" for count in range(1, 20)]), "metrics: The regular expressions are too large"),
        (spec("up", metricRelabelings=[{"action": "drop", "regex": r"\pL\pN"}] * 50), "too large together"),
        (spec("a\x00"), "spec.metrics[0]: Give at most 1000 characters of valid text"),
        *[(spec(regex), "not a regular expression") for regex in ("*", "a)|(b", r"(a)\1", "(?=a)", r"\Qa", "a{9999}")],
        *[(spec(query), "not a plain selector") for query in ('up{a="b"} or up', 'up{a="b"}[5m]', "up{a=b}", 'a{b="')],
        *[(spec("up", interval=each), "interval: Give") for each in ("1s", "2h", "30", "", "999999999h", 30)],
        (spec("up", enabled="maybe"), "spec.remoteWrite.enabled: Give true or false"),
        ({"remoteWrite": {}}, "Give exactly one block"),
        (spec("up", prometheus=SERVICE, target={"prometheus": SERVICE}), "Give exactly one block"),
        (spec("up", prometheus=SERVICE, target={"type": "remote_write"}), "needs the block remoteWrite"),
        (spec("up", prometheus={"serviceName": "../secrets"}), "serviceName: Give a Kubernetes name"),
        (spec("up", prometheus=SERVICE | {"replicas": True}), "replicas: Give a whole number from 1 to 10"),
        (spec("up", prometheus={}), "spec.remoteWrite.prometheus.serviceName: Give a Kubernetes name"),
        (to_url(headers={"Bearer hunter22": None}), "spec.remoteWrite.remoteWrite.headers: Give a mapping"),
        (spec("up", extraLabels={"__name__": "x"}), "does not begin with __"),
        (spec("up") | {"labelSelectors": {'a="b"} or up{c': "d"}}, "is not a label's name"),
        *[(to_url(url), "url: Give") for url in ("ftp://x.test", "http://a:b@x.test", "http://x.test/?a", "")],
        *[(to_url(f"http://x.test{path}"), "Give a plain path") for path in ("/../a", "/%2e%2e/a", "//a")],
        *[(to_url(headers={name: "x"}), "cannot be set") for name in ("Host", "Impersonate-User", "content-type")],
        (to_url(headers={"x-prometheus-remote-write-version": "2"}), "cannot be set"),
        (to_url(headers={"X": "a\r\nHost: b"}), "one line"),
        (to_url(basicAuth={"username": "a"}), "either a passwordSecret or a password"),
        (rule(action="rename"), "metricRelabelings[0].action: Give one of"),
        (rule(sourceLabels=["a"]), "targetLabel: The action replace needs it"),
        (rule(action="labeldrop", regex="a", sourceLabels=["a"]), "sourceLabels: The action labeldrop does not use"),
        (rule(targetLabel="a-b"), "targetLabel: Give a label's name"),
        (rule(source_labels=["a"]), "Did you mean sourceLabels?"),
    ],
)
def test_a_mistake_is_named(document, words):
    with pytest.raises(ValidationError) as refusal:
        parse(document)
    assert words in refusal.value.messages[0]


_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


@settings(max_examples=60)
@given(st.data(), st.sampled_from([TO_REPLICAS, TO_URL]), _VALUES)
def test_any_value_anywhere_is_refused_or_can_be_stored_and_read_again(data, original, value):
    parent = document = json.loads(json.dumps(original))
    while True:
        key = data.draw(st.sampled_from(list(parent) if isinstance(parent, dict) else range(len(parent))))
        if not isinstance(parent[key], dict | list) or data.draw(st.integers(0, 4)) == 0:
            break
        parent = parent[key]
    parent[key] = value
    try:
        stored = parse(document).document
    except ValidationError:
        return
    assert parse(documents.read(documents.write(stored))[1]).document == stored


@pytest.mark.parametrize(
    "written",
    [
        EXAMPLE,
        EXAMPLE.replace("\n", "\r\n").encode("utf-8-sig"),
        EXAMPLE.encode("utf-16"),
        json.dumps(next(yaml.safe_load_all(EXAMPLE)), indent="\t"),
        f"```yaml\n{EXAMPLE}```\n",
    ],
    ids=["as shipped", "Notepad", "PowerShell", "JSON", "Markdown"],
)
def test_the_shipped_example_is_read_however_it_was_saved(written):
    name, document = documents.read(written)
    assert (name, parse(document).target.count) == ("team-prometheus", 2)


def test_a_label_that_yaml_would_take_for_something_else_stays_text():
    _name, document = documents.read("labelSelectors: {gpu: 010, country: no, version: 1.10}\nsource:")
    assert parse(document).document == {"labelSelectors": {"gpu": "010", "country": "no", "version": "1.10"}}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "exactly one"),
        (f"{EXAMPLE}\n---\n{EXAMPLE}", "exactly one"),
        ("metrics: [a]\nmetrics: [b]", "Line 2 repeats the key 'metrics'"),
        ("spec:\n  source: a\nmetrics: [b]", "'metrics' is outside the spec"),
        ("a:\n\tpassword: hunter22", r"not valid YAML \(line 2\)"),
        ("[" * 5000, "not valid YAML"),
        ("#" * 300_000, "larger than 256 KiB"),
        ("source: é".encode("latin-1"), "UTF-8"),
    ],
    ids=range(8),
)
def test_a_file_that_cannot_be_read_is_refused_without_being_quoted(text, words):
    with pytest.raises(ValidationError, match=words) as refusal:
        documents.read(text)
    assert "hunter22" not in str(refusal.value)
