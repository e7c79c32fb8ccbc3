"""One answer from Prometheus servers that hold different series. A series that several of them hold counts once."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http import HTTPStatus
from typing import Any

from apps.core.http import Reply
from apps.metrics.errors import QueryError, TimedOut, TooMuch, Unreachable
from apps.metrics.promql import QueryRefused, evaluation, parser, printer, tables, tree
from apps.metrics.promql.tables import Json, Table
from apps.metrics.promql.vocabulary import SCALAR
from apps.metrics.requests import BUILD_INFO, FEDERATE, Request

Shard = Callable[[Request], Reply]  # Asks one of its replicas.

PARTIAL = "This answer is partial: one of the cluster's Prometheus servers, which has series of its own, is down."
INEXACT = (
    "The cluster's series lie on several Prometheus servers, and part of this query could not be computed across "
    "them. Each server computed that part from its own series."
)
WARNING_COMMENT = "# WARNING "

_EVERY_STEP = "vector(1)"
_MAX_QUERY_LENGTH = 2**20  # With a tenant's matchers in each selector.


def ask(shards: Sequence[Shard], request: Request) -> Reply:
    """Raise `QueryError`. A shard that is down is a warning for a tenant, and an error for gShare's own queries."""
    asking = _Asking(shards, request)
    try:
        if request.path == FEDERATE:
            return Reply(HTTPStatus.OK, _federated(asking).encode())
        data = _evaluated(asking) if request.path.endswith(("/query", "/query_range")) else _listed(asking)
    except QueryRefused as refusal:
        raise QueryError(str(refusal)) from None
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise Unreachable("A Prometheus gave an answer that cannot be read.") from None
    warnings = {"warnings": list(asking.warnings)} if asking.warnings else {}
    return Reply(HTTPStatus.OK, json.dumps({"status": "success", "data": data, **warnings}).encode())


class _Asking:
    """The requests that one request becomes. They share its time and its bytes."""

    def __init__(self, shards: Sequence[Shard], request: Request) -> None:
        self.request = request
        self.warnings: dict[str, None] = {}
        self._shards = list(shards)
        self._bytes_left = request.max_bytes
        self._deadline = time.monotonic() + request.seconds

    def replies(self, query: str = "", *, is_last: bool = True) -> list[Reply]:
        form = [(name, query or value) if name == "query" else (name, value) for name, value in self.request.form]
        # Unless it is the last, half of the time: a shard that hangs must leave the others some for the rest.
        seconds = self.seconds_left() / (1 if is_last else 2)
        request = replace(self.request, form=form, seconds=seconds, max_bytes=self._bytes_left, may_stay_packed=False)

        def attempt(shard: Shard) -> Reply | Unreachable:
            try:
                return shard(request)
            except Unreachable as failure:
                return failure

        with ThreadPoolExecutor(len(self._shards)) as threads:
            outcomes = list(threads.map(attempt, self._shards))
        replies = [outcome for outcome in outcomes if isinstance(outcome, Reply)]
        if failure := next((outcome for outcome in outcomes if isinstance(outcome, Unreachable)), None):
            if self.request.is_own or not replies:
                raise failure
            self.warnings[PARTIAL] = None
            self._shards = [each for each, got in zip(self._shards, outcomes, strict=True) if isinstance(got, Reply)]
        self._bytes_left -= sum(len(reply.body) for reply in replies)
        if self._bytes_left <= 0:
            raise TooMuch("The series to be merged are too large. Ask for fewer, a shorter range or a longer step.")
        return replies

    def data(self, query: str = "", *, is_last: bool = True) -> list[Any]:
        documents = [json.loads(reply.body) for reply in self.replies(query, is_last=is_last)]
        self.warnings |= dict.fromkeys(warning for each in documents for warning in each.get("warnings") or ())
        return [document["data"] for document in documents]

    def seconds_left(self) -> float:
        if (seconds := self._deadline - time.monotonic()) <= 0:
            raise TimedOut("Merging the answers of the cluster's Prometheus servers took too long.")
        return seconds


def _listed(asking: _Asking) -> object:
    """Series, exemplars, or the names or values of labels."""
    parts = asking.data()
    if asking.request.path == BUILD_INFO:
        return parts[0]
    unique = {json.dumps(each, sort_keys=True): each for part in parts for each in part or ()}
    return [each for _, each in sorted(unique.items())]


def _federated(asking: _Asking) -> str:
    families: dict[str, dict[str, str]] = defaultdict(dict)  # The format wants each name's samples together.
    for reply in asking.replies():
        for line in reply.body.decode(errors="replace").split("\n"):
            if line and not line.startswith("#"):
                series = line.rsplit(" ", 2)[0]  # A value and a time follow it.
                families[series.partition("{")[0]].setdefault(series, line)
    lines = [WARNING_COMMENT + warning for warning in asking.warnings]
    for name, samples in sorted(families.items()):
        lines += [f"# TYPE {name} untyped", *samples.values()]
    return "".join(f"{line}\n" for line in lines)


def _evaluated(asking: _Asking) -> Json:
    text = dict(asking.request.form)["query"]
    root = tree.without_parentheses(parser.parse(text, max_length=_MAX_QUERY_LENGTH))
    plan, is_range = evaluation.Plan(root), asking.request.path.endswith("_range")
    if not plan.is_exact:
        asking.warnings[INEXACT] = None
    if plan.parts in ([], [root]) and not evaluation.is_absence(root):
        return _united(asking.data())

    # This one is cheap, and so it is the one to find out which shards are down.
    [times] = _table_of(asking.data(_EVERY_STEP, is_last=False)[0]).values()
    vectors: dict[float, dict[tree.Node, evaluation.Vector]] = {at: defaultdict(dict) for at in times}
    for part in plan.parts:
        answers = asking.data(printer.write(part, lambda selector: printer.write_matchers(selector.matchers)))
        for labels, at, value in _samples_of(part, [*map(_table_of, answers)]):
            vectors[at][part].setdefault(labels, value)
    table: Table = defaultdict(dict)
    for at, parts in vectors.items():
        asking.seconds_left()
        for labels, value in plan.step(parts).items():
            table[labels][at] = value
    result = tables.result_of(table, is_range=is_range)
    if is_range:
        return {"resultType": "matrix", "result": sorted(result, key=_labels_in)}
    return {"resultType": root.type, "result": result[0]["value"] if root.type == SCALAR else result}


def _samples_of(part: tree.Node, answers: Sequence[Table]) -> Iterable[tuple[tables.Labels, float, float]]:
    for table in answers:
        for labels, values in table.items():
            for at, value in values.items():
                if not evaluation.is_absence(part) or all(at in other.get(labels, ()) for other in answers):
                    yield labels, at, value


def _table_of(data: Json) -> Table:
    result = [{"metric": {}, "value": data["result"]}] if data["resultType"] == SCALAR else data["result"]
    if tables.has_histograms(result):
        raise QueryError("Native histograms cannot be combined across a cluster's Prometheus servers.")
    return tables.table_of(result)


def _united(parts: Sequence[Json]) -> Json:
    """Two servers scrape at different moments, so a second adds only what lies before or after the first's samples."""
    kind = parts[0]["resultType"]
    if kind not in ("vector", "matrix"):
        return parts[0]
    united: dict[object, Json] = {}
    for series in (series for part in parts for series in part["result"]):
        kept = united.setdefault(_labels_in(series), series)
        if kept is not series and (own := kept.get("values")) and (more := series.get("values")):
            before, after = (p for p in more if p[0] < own[0][0]), (p for p in more if p[0] > own[-1][0])
            kept["values"] = [*before, *own, *after]
    return {"resultType": kind, "result": sorted(united.values(), key=_labels_in)}


def _labels_in(series: Json) -> tuple[tuple[str, str], ...]:
    return tuple(sorted(series["metric"].items()))
