"""Fuzzes the rewriter with atheris, and has a real Prometheus judge every input. Takes libFuzzer's flags."""

import os
import random
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris
import django

with atheris.instrument_imports(include=["apps.metrics.promql"]):
    from apps.metrics.promql import QueryRefused, confine, vocabulary

from tests.metrics.promql import generator, tenants
from tests.metrics.promql.oracle import MATCHER, Oracle

_ODDMENTS = r"""
    ( ) { } [ ] , : . @ = =~ !~ " ' ` \ # x e _ 5m 0s 1y 1ms [5m] [5m:] () (a) "" "a" ".*" __name__
    cluster info start() @1 on() by(a) \ud800 \xff \b \Q (?i) �
"""
_TOKENS = sorted(
    {*vocabulary.KEYWORDS, *vocabulary.PRECEDENCE, *generator.NUMBERS, *generator.GAPS, *_ODDMENTS.split()}
)


def mutate(data, max_size, seed):
    """Changed bytes seldom give a valid query, so most changes are of whole tokens."""
    chance = random.Random(seed)
    if chance.random() < 0.3:
        return atheris.Mutate(data, max_size)
    pieces = re.findall(rb"\w+|.", data, re.S)
    at = chance.randint(0, len(pieces))
    new = chance.choice([b"", chance.choice(pieces or [b""]), *[chance.choice(_TOKENS).encode()] * 4])
    pieces[at : at + chance.choice([0, 1, 1, 2])] = [new, chance.choice([b"", b" "])]
    return b"".join(pieces)[:max_size]


def fuzz(url, flags):
    oracle = Oracle(url)

    def try_one(data):
        query = data.decode(errors="ignore")
        oracle.check(query)
        with suppress(QueryRefused):
            confined = confine(query, MATCHER).on_cluster("lab", MATCHER)
            assert confined.reach(0, 60).earliest <= 0
            assert confined.selectors or not confined.is_per_series
            assert confined.text.count(MATCHER) >= len(confined.selectors)

    atheris.Setup([sys.argv[0], *flags], try_one, custom_mutator=mutate)
    atheris.Fuzz()


def main(flags):
    """libFuzzer never returns, so it gets a process of its own, and this one stops Prometheus afterwards."""
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "tests.settings")
    django.setup()
    from tests.support.prometheus import running_prometheus

    seeds = [*tenants.CASES, *generator.queries(0, 300, now=1_700_000_000)]
    with running_prometheus() as url, tempfile.TemporaryDirectory() as corpus:
        for index, query in enumerate(seeds):
            Path(corpus, str(index)).write_text(query)
        command = [sys.executable, "-m", __spec__.name, url, corpus, "-max_len=300", "-mutate_depth=2", "-timeout=10"]
        return subprocess.call([*command, "-print_final_stats=1", *flags])


if __name__ == "__main__":
    if sys.argv[1:] and sys.argv[1].startswith("http://"):
        fuzz(sys.argv[1], sys.argv[2:])
    sys.exit(main(sys.argv[1:]))
