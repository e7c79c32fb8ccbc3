import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from apps.monitoring.delivery import relabelling
from apps.monitoring.delivery.relabelling import Relabeller, RelabellingFailed
from apps.monitoring.delivery.spec import parse
from tests.monitoring.delivery.scene import spec
from tests.support import needs
from tests.support.waiting import wait_for

pytestmark = pytest.mark.embedded

LABELS = {"__name__": "util", "pod": "train-7", "node": "Nœud.a", "twin": "train-7", "label_team": "vision"}
CHAINS = [
    [{"sourceLabels": ["pod", "none", "node"], "targetLabel": "out"}],
    [{"sourceLabels": ["pod", "node"], "separator": "/", "regex": "(.*)-(?P<n>.)/.*", "targetLabel": "out_$1"}],
    *[
        [{"sourceLabels": ["pod"], "regex": "(x)?(?P<kind>.*)-(.)", "targetLabel": "out", "replacement": each}]
        for each in ("$2x", "${2}x", "$kind.$3", "$$3 $ ${ $0 $1 $9", "${kind", "$03")
    ],
    [{"sourceLabels": ["pod"], "regex": "train", "targetLabel": "out", "replacement": "unanchored"}],
    [{"sourceLabels": ["pod"], "regex": "x|train", "targetLabel": "out", "replacement": "unanchored"}],
    [{"sourceLabels": ["pod"], "targetLabel": "$1"}],
    [{"targetLabel": "pod", "replacement": ""}],
    [{"sourceLabels": ["__name__"], "targetLabel": "__name__", "replacement": "team:$1"}],
    *[
        [{"action": action, "sourceLabels": ["pod"], "regex": regex}]
        for action in ("keep", "drop")
        for regex in ("(?i)TRAIN-\\d", "train")
    ],
    *[
        [{"action": action, "sourceLabels": ["pod"], "targetLabel": label}]
        for action in ("keepequal", "dropequal")
        for label in ("twin", "node")
    ],
    *[[{"action": action, "sourceLabels": ["node"], "targetLabel": "out"}] for action in ("lowercase", "uppercase")],
    [{"action": "hashmod", "sourceLabels": ["node"], "targetLabel": "out", "modulus": 1000}],
    [{"action": "labelmap", "regex": "label_(.+)"}, {"action": "labeldrop", "regex": "label_.*|twin"}],
    [{"action": "labelmap", "regex": "pod|node|label_team", "replacement": "out"}],
    [{"action": "labelkeep", "regex": "__.*|pod"}],
]


def relabel(labels, rules=(), **fields):
    wanted = parse(spec("up", metricRelabelings=list(rules), **fields))
    result = Relabeller(wanted.extra_labels, wanted.rules, honor_labels=wanted.honor_labels).apply(labels)
    return result and dict(result)


def test_rules_do_what_they_do_in_prometheus(tmp_path):
    def as_prometheus_spells(rule):
        return {re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", name): value for name, value in rule.items()}

    # Each chain gets a copy of the series, as a target that is discovered and never scraped.
    def job(number, chain):
        targets = [{"targets": ["127.0.0.1:1"], "labels": LABELS}]
        rules = list(map(as_prometheus_spells, chain))
        return {"job_name": str(number), "static_configs": targets, "relabel_configs": rules}

    config = tmp_path / "prometheus.yml"
    config.write_text(json.dumps({"scrape_configs": [job(*each) for each in enumerate(CHAINS)]}))
    command = [needs.program("promtool"), "check", "service-discovery", "--timeout=1s", config]

    def targets_of(number):
        """It lists what it has discovered when its second is up, which on a busy machine can be nothing yet."""
        return wait_for(lambda: json.loads(subprocess.check_output([*command, str(number)])), what="a discovery")

    with ThreadPoolExecutor(len(CHAINS)) as pool:
        found = list(pool.map(targets_of, range(len(CHAINS))))
    for chain, [target] in zip(CHAINS, found, strict=True):
        theirs = {name: value for name, value in target["labels"].items() if not re.match("job|instance|__[^n]", name)}
        assert relabel(LABELS, chain) == (theirs or None), chain


def test_an_extra_label_wins_a_clash_unless_labels_are_honoured():
    labels, extra = {"__name__": "util", "job": "own"}, {"job": "extra", "team": "vision"}
    assert relabel(labels, extraLabels=extra) == {**labels, **extra, "exported_job": "own"}
    assert relabel(labels, extraLabels=extra, honorLabels=True) == {**extra, **labels}


def test_labels_come_out_sorted():
    assert list(relabel({"b": "1", "__name__": "util", "Z": "1"}, extraLabels={"a": "1"})) == [
        "Z",
        "__name__",
        "a",
        "b",
    ]


def test_a_regular_expression_that_would_backtrack_for_ever_does_not():
    assert (
        relabel(LABELS | {"pod": "a" * 500}, [{"action": "keep", "sourceLabels": ["pod"], "regex": "(a+)+b"}]) is None
    )


def test_rules_that_blow_a_series_up_or_take_its_name_are_stopped(monkeypatch):
    with pytest.raises(RelabellingFailed, match="more than 200 labels or 16384 characters"):
        relabel(LABELS, [{"sourceLabels": ["pod"], "targetLabel": "pod", "replacement": "$1" * 10}] * 50)
    with pytest.raises(RelabellingFailed, match="leaves util without a valid name"):
        relabel(LABELS, [{"action": "labelkeep", "regex": "pod"}])
    monkeypatch.setattr(relabelling, "MAX_CPU_SECONDS", -1)
    with pytest.raises(RelabellingFailed, match="Simplify the rules"):
        relabel(LABELS, CHAINS[0])
