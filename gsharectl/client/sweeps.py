import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import TypedDict, Unpack, cast

from gsharectl.client import lookup, orders
from gsharectl.client.jobs import UNFINISHED, Job, Outputs
from gsharectl.client.lookup import Ref
from gsharectl.client.orders import JobOrder, Setting, Workdir
from gsharectl.client.sessions import Sessions
from gsharectl.client.subject import Subject, given
from gsharectl.client.watching import OnWait, Timeout, Watcher
from gsharectl.errors import Exit, Failure


class SweepCounts(TypedDict):
    queued: int
    running: int
    succeeded: int
    failed: int
    cancelled: int
    interrupted: int


class Sweep(TypedDict):
    id: str
    name: str
    is_named: bool
    owner: str
    session: str | None
    state: str
    reason: str
    total: int
    counts: SweepCounts
    cost: str
    setting_names: list[str]
    max_parallel: int | None
    created_at: str
    ended_at: str | None
    project: str | None
    setup: str
    setup_job: str | None
    outputs: Outputs | None


class SweepRow(TypedDict):
    index: int
    job: str
    state: str
    exit_code: int | None
    running_seconds: float
    cost: str
    settings: dict[str, str]
    results: dict[str, str | float | bool | None]
    results_problem: str


class SweepTable(TypedDict):
    setting_names: list[str]
    result_names: list[str]
    rows: list[SweepRow]


class Sweeps(Subject[Sweep]):
    path, prefix, noun = "/sweeps", "swp", "sweep"

    def run(
        self,
        command: str | Sequence[str],
        *,
        array: str | None = None,
        grid: Mapping[str, Sequence[Setting]] | None = None,
        max_parallel: int | None = None,
        **order: Unpack[JobOrder],
    ) -> Sweep:
        """Run a command for each index of an `array` such as "1-12%4", or for each combination of a `grid`."""
        orders.check_keys(order, JobOrder)
        _check_words(command, [*(grid or ()), "GSHARE_ARRAY_INDEX", "GSHARE_OUTPUT"])
        axes = grid and {name: _values(values) for name, values in grid.items()}
        shape = given(array=array, grid=axes, max_parallel=max_parallel)
        return self._create(orders.job(self._api, command, order) | shape)

    def get(self, ref: Ref) -> Sweep:
        """Read one afresh. Of several with a name, it is the newest."""
        return cast(Sweep, lookup.sweep(self._api, lookup.id_or_name(ref), to_read=True))

    def cancel(self, sweep: Ref) -> Sweep:
        """Stop its running jobs, and cancel the rest."""
        return self._act(sweep, "cancel")

    def retry(self, sweep: Ref, *, cancelled: bool = False, workdir: Workdir | None = None) -> Sweep:
        """Run its failed and interrupted jobs again and, with `cancelled`, those too. A `workdir` replaces its own."""
        sweep = self.id_of(sweep)  # First, so that nothing is sent for a mistyped name.
        return self._act(sweep, "retry", {"cancelled": cancelled} | orders.project(self._api, workdir))

    def wait(self, sweep: Ref, *, timeout: Timeout = None, on_wait: OnWait = None) -> Sweep:
        """Wait until all its jobs have ended. Its `state` and `counts` say how."""
        return cast(
            Sweep, Watcher(self._api, timeout, on_wait).outlast(f"{self.path}/{self._id_to_read(sweep)}", UNFINISHED)
        )

    def results(self, sweep: Ref, *, sort: str | None = None, descending: bool = False) -> SweepTable:
        """Give each job's settings and results, by index or by the column that `sort` names."""
        query = given(sort=sort, descending="true" if descending else None)
        return cast(SweepTable, self._api.get(f"{self.path}/{self._id_to_read(sweep)}/table", **query))

    def jobs(self, sweep: Ref, *, state: str | None = None, index: int | None = None) -> list[Job]:
        """List its jobs, by index."""
        rows = self._api.rows("/jobs", sweep=self._id_to_read(sweep), **given(state=state, array_index=index))
        return cast(list[Job], sorted(rows, key=lambda job: job["array_index"]))

    def _id_to_read(self, sweep: Ref) -> str:
        return lookup.as_id(self.prefix, lookup.id_or_name(sweep)) or self.get(sweep)["id"]

    def _called(self, name: str) -> Sweep:
        return cast(Sweep, lookup.sweep(self._api, name))

    def list(self, *, session: Ref | None = None, state: str | None = None) -> list[Sweep]:
        """List your own, or one session's, oldest first."""
        whose = {"owner": self._api.me["id"]} if session is None else {"session": Sessions(self._api).id_of(session)}
        return sorted(self._rows(state=state, **whose), key=lambda sweep: sweep["id"])


def _check_words(command: str | Sequence[str], names: list[str]) -> None:
    """No shell reads a list of words, so every job would get the same `$lr`. What follows `-c` is a shell's own."""
    words, either = [] if isinstance(command, str) else list(command), "|".join(map(re.escape, names))
    for before, word in pairwise(words):
        if re.fullmatch(r"-[a-z]*c", str(before)):
            return
        if found := re.fullmatch(rf"[\w./=-]*(\$({either})\b|\$\{{({either})\}})[\w./-]*", str(word)):
            raise Failure(
                Exit.USAGE,
                f"No shell reads a command of several words, so {found[1]} would stay as it is. "
                f"Give it as one, in single quotes: '{' '.join(map(str, words))}'.",
            )


def _values(values: Sequence[Setting] | Setting) -> list[str]:
    """One value where a list of them is expected is that value, and not its letters."""
    return [str(values)] if isinstance(values, str | int | float) else list(map(str, values))
