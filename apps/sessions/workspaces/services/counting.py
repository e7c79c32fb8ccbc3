"""Counting what workspaces and volumes hold where their storage does not enforce sizes, and stopping who overfills one.

On the local runtime a run's warden does both, even while gShare is down, and this only fetches its counts.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from apps.core.parallel import ask_each
from apps.runtimes import folder_sizes
from apps.runtimes.breaches import GIB, MIB
from apps.runtimes.folder_sizes import ALLOWANCE_BYTES, WORKSPACE, Count
from apps.runtimes.protocol import Runtime
from apps.runtimes.volumes import DiskUsage
from apps.sessions.models import Run
from apps.sessions.services import runs, timeline
from apps.sessions.states import StopCause
from apps.sessions.workspaces.models import WorkspaceDisk, is_larger_than

COUNTING_SECONDS = 10
# Counting takes a pod's CPU, which would pass for work. So a session that writes less than this is not counted again.
WORTH_COUNTING_BYTES = 8 * MIB


@dataclass(frozen=True)
class Tally:
    """What one run found at its last count, and what it has added beyond each folder's size."""

    run_id: str
    written_bytes: int | None = 0
    free_bytes: int = 0  # On its workspace's disk.
    used: dict[str, int] = field(default_factory=dict)
    charged: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Counted:
    folders: list[str]  # Those whose storage does not enforce their size.
    used: dict[str, int] = field(default_factory=dict)  # Of those that were counted this time.
    tally: Tally | None = None
    reason_to_stop: str = ""


def count(
    answers: Mapping[Run, DiskUsage], sizes_gib: Mapping[str, Mapping[str, int]], runtime: Runtime, *, is_local: bool
) -> dict[Run, Counted]:
    """`sizes_gib` has, for each run's id, the size of each folder that it can write to."""
    found = {run: Counted(_unenforced(usage, sizes_gib[run.pk], is_local)) for run, usage in answers.items()}
    if not (concerned := [run for run in found if found[run].folders]):
        return found
    disks = WorkspaceDisk.objects.in_bulk([run.session_id for run in concerned])
    tallies = {run: _last_tally(run, disks.get(run.session_id)) for run in concerned}
    due = [run for run in concerned if is_local or _is_due(tallies[run], answers[run], sizes_gib[run.pk])]
    counts, _ = ask_each(lambda run: runtime.folder_sizes(run.ref, found[run].folders), due, seconds=COUNTING_SECONDS)
    for run, answer in counts.items():
        if is_local or not answer:
            found[run] = replace(found[run], used={name: each.used_bytes for name, each in answer.items()})
        else:
            earlier = disk.counted_bytes if (disk := disks.get(run.session_id)) else None
            found[run] = _judge(found[run].folders, tallies[run], answers[run], answer, sizes_gib[run.pk], earlier)
    return found


def stop_overfillers(counted: Mapping[Run, Counted]) -> None:
    for run, each in counted.items():
        if each.reason_to_stop:
            with timeline.locked_run(run) as locked:
                runs.interrupt(locked, StopCause.OVER_LIMIT, each.reason_to_stop)


def _unenforced(usage: DiskUsage, sizes_gib: Mapping[str, int], is_local: bool) -> list[str]:
    uses = {WORKSPACE: usage.workspace, **usage.volumes}
    capacities = {name: use.used_bytes + use.free_bytes for name, use in uses.items() if name in sizes_gib}
    return [name for name, capacity in capacities.items() if is_local or is_larger_than(capacity, sizes_gib[name])]


def _last_tally(run: Run, disk: WorkspaceDisk | None) -> Tally:
    return Tally(**disk.tally) if disk and disk.tally and disk.tally["run_id"] == run.pk else Tally(run.pk)


def _is_due(last: Tally, usage: DiskUsage, sizes_gib: Mapping[str, int]) -> bool:
    if not last.free_bytes or usage.written_bytes is None or last.written_bytes is None:
        return True
    is_over = any(used > sizes_gib.get(name, 0) * GIB for name, used in last.used.items())
    may_have_made_room = is_over and usage.workspace.free_bytes - last.free_bytes > ALLOWANCE_BYTES
    return may_have_made_room or abs(usage.written_bytes - last.written_bytes) >= WORTH_COUNTING_BYTES


def _judge(
    folders: list[str],
    last: Tally,
    usage: DiskUsage,
    counts: Mapping[str, Count],
    sizes_gib: Mapping[str, int],
    workspace_before_run: int | None,
) -> Counted:
    used, charged, reason = dict(last.used), dict(last.charged), ""
    is_known = usage.written_bytes is not None and last.written_bytes is not None
    own = max((usage.written_bytes or 0) - (last.written_bytes or 0), 0) if is_known else None
    for name, found in sorted(counts.items()):  # The workspace first: what went into it went into no volume.
        after, size = found.used_bytes, sizes_gib[name] * GIB
        before = last.used.get(name)
        if not found.is_whole and after <= (before or size):
            continue  # It holds at least that much, which is no news.
        if before is None:  # What was there before the run began is not held against it.
            known = workspace_before_run if name == WORKSPACE else None
            before = max(known or 0, after - (own or 0))
        most = None if name == WORKSPACE and found.is_whole else own
        charged[name] = folder_sizes.charge(charged.get(name, 0), before=before, after=after, size=size, own=most)
        used[name] = after
        if own is not None and name == WORKSPACE:
            own = max(own - max(after - before, 0), 0)
        if charged[name] > ALLOWANCE_BYTES:
            reason = reason or folder_sizes.why_stopped(name, used=after, size=size)
    tally = Tally(last.run_id, usage.written_bytes, max(usage.workspace.free_bytes, 1), used, charged)
    return Counted(folders, {name: used[name] for name in counts if name in used}, tally, reason)
